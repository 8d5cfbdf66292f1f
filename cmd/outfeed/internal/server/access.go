package server

import (
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/internal/problem"
)

// mountAPI gives the feed's routes every path.
func (s *server) mountAPI() {
	s.router.Mount("/", api.Handler(s.feed, api.WithAuthorizer(s.authorizer), api.WithMetrics(s.telemetry.scrape), api.WithConnectors(s.runner)))
}

// guardHost protects a server whose only protection is that it listens on loopback. A web page can point
// its own name at 127.0.0.1 and read the answers, but its requests then carry that name.
func (s *server) guardHost(next http.Handler) http.Handler {
	if s.authorizer != nil || s.config.AllowUnauthenticated || s.config.HTTP.TLS != nil {
		return next
	}
	bound, _, _ := net.SplitHostPort(s.config.HTTP.Bind)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		host = strings.TrimSuffix(strings.ToLower(host), ".")
		if _, err := netip.ParseAddr(host); err != nil && host != "" && host != "localhost" && !strings.HasSuffix(host, ".localhost") && !strings.EqualFold(host, bound) {
			problem.New(http.StatusForbidden, "HOST_NOT_ALLOWED",
				"with no tokens, this server answers only to localhost and IP addresses, not to %.100q; behind a proxy, set tokens or allow_unauthenticated", host).Write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}
