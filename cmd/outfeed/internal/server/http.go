package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/problem"
)

// probes are the routes that answer from the first moment, and to anyone.
func (s *server) probes() chi.Router {
	root := chi.NewRouter()
	for path, probe := range map[string]http.HandlerFunc{"/healthz": healthz, "/readyz": s.readyz} {
		root.Get(path, probe)
		root.Head(path, probe)
	}
	return root
}

func (s *server) serveHTTP() (err error) {
	root, routes := s.probes(), s.guardHost(s.router)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case root.Match(chi.NewRouteContext(), http.MethodGet, r.URL.Path):
				root.ServeHTTP(w, r)
			case s.open.Load():
				routes.ServeHTTP(w, r)
			default:
				problem.Of(fault.ErrUnavailable.New("the server is starting")).Answer(w, r)
			}
		}),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	serve := server.Serve
	if files := s.config.HTTP.TLS; files != nil {
		if server.TLSConfig, err = files.Config(s.log); err != nil {
			return fmt.Errorf("http.tls: %w", err)
		}
		serve = func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	listener, err := net.Listen("tcp", s.config.HTTP.Bind)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --http or http.bind", err)
	}
	s.http, s.httpAddr = server, listener.Addr()
	s.spawn("HTTP", func() error {
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return nil
}

// healthz says that the process runs. It leaves the database out, since
// restarting the process would not bring that back.
func healthz(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (s *server) readyz(w http.ResponseWriter, r *http.Request) {
	if err := s.ready(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
