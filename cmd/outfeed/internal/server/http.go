package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/problem"
)

// httpListener serves the probes from the first moment and to anyone, and the rest once it is opened.
type httpListener struct {
	listener net.Listener
	server   *http.Server
	probes   chi.Router
	routes   atomic.Pointer[chi.Mux]
}

func listenHTTP(settings config.Listener, ready *readiness, log *slog.Logger) (_ *httpListener, err error) {
	l := &httpListener{probes: probes(ready)}
	l.server = &http.Server{
		Handler:           l,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	if settings.TLS != nil {
		l.server.TLSConfig, err = settings.TLS.Config(log)
		if err != nil {
			return nil, fmt.Errorf("http.tls: %w", err)
		}
	}
	l.listener, err = net.Listen("tcp", settings.Bind)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --http or http.bind", err)
	}
	return l, nil
}

// open gives handler every path but the probes'.
func (l *httpListener) open(handler http.Handler, a *liveAccess) {
	routes := chi.NewRouter()
	routes.Use(a.guardHost)
	routes.Mount("/", handler)
	l.routes.Store(routes)
}

func (l *httpListener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	routes := l.routes.Load()
	switch {
	case l.probes.Match(chi.NewRouteContext(), http.MethodGet, r.URL.Path):
		l.probes.ServeHTTP(w, r)
	case routes != nil:
		routes.ServeHTTP(w, r)
	default:
		problem.Of(fault.ErrUnavailable.New("the server is starting")).Answer(w, r)
	}
}

func (l *httpListener) serve() (err error) {
	if l.server.TLSConfig != nil {
		err = l.server.ServeTLS(l.listener, "", "")
	} else {
		err = l.server.Serve(l.listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// stop cuts off a client that has stopped reading, which would hold a graceful stop up for ever.
func (l *httpListener) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), stopListenersWithin)
	defer cancel()
	if l.server.Shutdown(ctx) != nil {
		_ = l.server.Close()
	}
}

func probes(ready *readiness) chi.Router {
	// healthz leaves the database out, since restarting the process would not bring that back.
	healthz := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }
	readyz := func(w http.ResponseWriter, r *http.Request) {
		if err := ready.check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
	routes := chi.NewRouter()
	for path, probe := range map[string]http.HandlerFunc{"/healthz": healthz, "/readyz": readyz} {
		routes.Get(path, probe)
		routes.Head(path, probe)
	}
	return routes
}
