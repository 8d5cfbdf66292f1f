package api

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/problem"
)

// Handler serves the feed over HTTP, with the scopes of the gRPC services, and the operator's dashboard
// at its root. Mount it under any prefix, with chi's Mount or behind [http.StripPrefix].
//
// Event streams end when the feed's Run does, so end that before the server's Shutdown.
func Handler(f *feed.Feed, opts ...Option) http.Handler {
	o := collect(opts)
	g := gate{feed: f, authorize: o.authorize, recheck: o.recheck, connectors: o.connectors}
	r := chi.NewRouter()
	r.Use(headAsGet)
	r.NotFound(problem.NoRoute)
	r.MethodNotAllowed(wrongMethod(r))

	// Every route is also in openapi.yaml, and in the table of the server's access test (cmd/outfeed/internal/server).
	r.Get("/v1/events", g.route(listEvents))
	r.Get("/v1/events/{id}/state", g.route(getState))
	r.Get("/v1/openapi.yaml", g.route(getOpenAPI))
	if o.metrics != nil {
		r.Get("/metrics", g.route(o.getMetrics))
	}
	mountOperator(r, g)
	return r
}

// headAsGet gives every GET route to HEAD too. The server leaves the body out.
func headAsGet(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			chi.RouteContext(r.Context()).RouteMethod = http.MethodGet
		}
		next.ServeHTTP(w, r)
	})
}

// route runs serve with the caller's access. serve returns an error only if it has written nothing; the
// error is answered as problem+json.
func (g gate) route(serve func(http.ResponseWriter, *http.Request, access) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		a, err := g.enter(r.Context(), r.Header.Get("Authorization"))
		if err == nil {
			err = serve(w, r, a)
		}
		if err != nil {
			a.feed = g.feed
			a.problem(r, err).Answer(w, r)
		}
	}
}

// problem returns what the caller may know of err, and logs the rest.
func (a access) problem(r *http.Request, err error) *problem.Details {
	p := problem.Of(err)
	if p.Cause != nil && r.Context().Err() == nil {
		host.Logger(a.feed).WarnContext(r.Context(), "a request failed", "path", r.URL.Path, "error", err)
	}
	return p
}

// wrongMethod answers with the methods that the path does have.
func wrongMethod(routes chi.Routes) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		path := chi.RouteContext(r.Context()).RoutePath
		if path == "" {
			path = r.URL.Path
		}
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			if routes.Match(chi.NewRouteContext(), method, path) {
				allowed = append(allowed, method)
			}
		}
		if slices.Contains(allowed, http.MethodGet) {
			allowed = append(allowed, http.MethodHead)
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		problem.New(http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "this route takes %s", w.Header().Get("Allow")).Write(w)
	}
}

// writeJSON answers with 200 and a value.
func writeJSON(w http.ResponseWriter, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	writeBody(w, append(body, '\n'))
	return nil
}

// writeBody answers with 200 and JSON text. A failure means that the client has gone or stalled.
func writeBody(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	_ = send(w, body)
}
