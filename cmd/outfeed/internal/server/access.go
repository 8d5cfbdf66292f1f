package server

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/internal/problem"
)

// access decides who may call, on both listeners.
type access struct {
	authorizer api.Authorizer
	// localOnly says that HTTP's only protection is that it listens on loopback, at boundHost.
	localOnly bool
	boundHost string
}

func newAccess(file *config.File) (*access, error) {
	if len(file.Tokens) == 0 {
		host, _, _ := net.SplitHostPort(file.HTTP.Bind)
		anyone := func(context.Context, string) (api.Scope, error) { return api.Scope{Admin: true}, nil }
		return &access{authorizer: anyone, localOnly: !file.AllowUnauthenticated && file.HTTP.TLS == nil, boundHost: host}, nil
	}
	tokens := make([]api.Token, len(file.Tokens))
	for i, t := range file.Tokens {
		tokens[i] = api.Token{Secret: t.Token, Scope: api.Scope{Name: t.Name, Types: t.Types, Tenants: t.Tenants, Admin: t.Admin}}
	}
	authorizer, err := api.Tokens(tokens...)
	return &access{authorizer: authorizer}, err
}

// liveAccess is the access in force, which a reload replaces.
type liveAccess struct{ atomic.Pointer[access] }

// options make a transport ask the access in force, before each message of a stream too.
func (l *liveAccess) options() []api.Option {
	authorize := func(ctx context.Context, token string) (api.Scope, error) { return l.Load().authorizer(ctx, token) }
	return []api.Option{api.WithAuthorizer(authorize), api.WithRecheck(0)}
}

// guardHost protects a server whose only protection is that it listens on loopback. A web page can point
// its own name at 127.0.0.1 and read the answers, but its requests then carry that name.
func (l *liveAccess) guardHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		host = strings.TrimSuffix(strings.ToLower(host), ".")
		a := l.Load()
		if a.localOnly && !a.isLocal(host) {
			problem.New(http.StatusForbidden, "HOST_NOT_ALLOWED",
				"with no tokens, this server answers only to localhost and IP addresses, not to %.100q; behind a proxy, set tokens or allow_unauthenticated", host).Write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (a *access) isLocal(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") || strings.EqualFold(host, a.boundHost)
}
