package api

import (
	"net/http"

	"github.com/outfeed/outfeed/internal/fault"
)

// WithMetrics makes [Handler] serve h, such as a Prometheus handler, at /metrics. Metrics count and name
// things of every type and tenant, so a caller whose scope lists types or tenants is refused.
func WithMetrics(h http.Handler) Option { return func(o *options) { o.metrics = h } }

func (o options) getMetrics(w http.ResponseWriter, r *http.Request, a access) error {
	if !a.seesAll() {
		return fault.ErrPermissionDenied.New("metrics cover every entity type and tenant; use a token that lists neither")
	}
	o.metrics.ServeHTTP(w, r)
	return nil
}
