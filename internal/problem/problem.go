// Package problem says how Outfeed's errors cross HTTP: as problem+json (RFC 9457).
package problem

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"

	"github.com/outfeed/outfeed/internal/fault"
)

// Details is an error as an HTTP client gets it.
type Details struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	// Reason is for programs. It is the one that gRPC gives, wherever both have the error.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
	// Parameter names the parameter or header at fault.
	Parameter string `json:"parameter,omitempty"`
	// Cause stays in this process.
	Cause error `json:"-"`
}

func (d *Details) Error() string { return d.Detail }

// New returns an error that only HTTP has.
func New(status int, reason, format string, args ...any) *Details {
	return &Details{Title: http.StatusText(status), Status: status, Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

var statuses = map[codes.Code]int{
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.FailedPrecondition: http.StatusConflict,
	codes.OutOfRange:         http.StatusGone,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unavailable:        http.StatusServiceUnavailable,
}

// Of describes any error, by the rules of [fault.Of].
func Of(err error) *Details {
	if d, ok := errors.AsType[*Details](err); ok {
		return d
	}
	e := fault.Of(err)
	d := New(cmp.Or(statuses[e.Kind.Code], http.StatusInternalServerError), e.Kind.Reason, "%s", e.Message)
	d.Cause = e.Cause
	return d
}

// passes says that the same request may succeed later.
func (d *Details) passes() bool {
	return d.Status == http.StatusTooManyRequests || d.Status == http.StatusServiceUnavailable
}

// Write sends the problem as the whole response.
func (d *Details) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch {
	case d.Status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case d.passes():
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(d.Status)
	_ = json.NewEncoder(w).Encode(d) // fails only if the client has gone
}

// NoRoute answers a request for a path that nothing serves.
func NoRoute(w http.ResponseWriter, r *http.Request) {
	New(http.StatusNotFound, "NO_SUCH_ROUTE", "nothing is served at %.200q", r.URL.Path).Write(w)
}
