package testkit

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
)

// Gateway is an HTTP/2 reverse proxy on loopback, like those that stand before gRPC servers.
type Gateway struct {
	Addr string

	mu     sync.Mutex
	answer http.HandlerFunc
	left   int
	// open ends the calls in flight when it is cancelled.
	open  context.Context
	reset context.CancelFunc
}

// GatewayFaults are the ways in which a proxy answers in its server's place.
var GatewayFaults = map[string]http.HandlerFunc{
	"404":        http.NotFound,
	"403":        func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
	"500":        func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "oops", http.StatusInternalServerError) },
	"a web page": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Back soon</html>") },
	"a reset":    func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
}

// NoRoute answers as Envoy does to a gRPC call for which it has no route.
func NoRoute(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", "12")
}

// NewGateway forwards to target, without TLS, until the test ends.
func NewGateway(t testing.TB, target string) *Gateway {
	g := &Gateway{}
	g.open, g.reset = context.WithCancel(context.Background())
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: &protocols}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target})
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = transport, -1, log.New(io.Discard, "", 0)

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, open := g.next()
		if answer != nil {
			answer(w, r)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		proxy.ServeHTTP(w, r.WithContext(ctx))
	}))
	server.Config.Protocols = &protocols
	server.Start()
	t.Cleanup(func() {
		g.Fail(0, nil)
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	g.Addr = server.Listener.Addr().String()
	return g
}

// Fail resets the streams in flight, and gives answer to the next n calls.
func (g *Gateway) Fail(n int, answer http.HandlerFunc) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reset()
	g.open, g.reset = context.WithCancel(context.Background())
	g.answer, g.left = answer, n
}

func (g *Gateway) next() (http.HandlerFunc, context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.left == 0 {
		return nil, g.open
	}
	g.left--
	return g.answer, nil
}
