package api_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestAStreamEndsWithItsCallersAccess(t *testing.T) {
	for name, later := range map[string]*api.Scope{"revoked": nil, "narrowed": {Types: []string{"order"}}} {
		t.Run(name, func(t *testing.T) {
			f, db, _ := httpFeed(t, feedkit.Events("salary", 1)...)
			var scope atomic.Pointer[api.Scope]
			scope.Store(&api.Scope{Types: []string{"salary"}})
			s := serveHTTP(t, api.Handler(f, api.WithRecheck(0), api.WithAuthorizer(func(context.Context, string) (api.Scope, error) {
				now := scope.Load()
				if now == nil {
					return api.Scope{}, api.ErrUnauthenticated
				}
				return *now, nil
			}))).stream("")
			s.event()

			scope.Store(&api.Scope{Types: []string{"order", "salary"}})
			feedkit.Must(t, f.Append(db, feedkit.Events("salary", 1)...))
			s.event()

			scope.Store(later)
			feedkit.Must(t, f.Append(db, feedkit.Events("salary", 1)...))
			last := s.message()
			if last["event"] != "problem" || !strings.Contains(last["data"], "UNAVAILABLE") || s.frame() != nil {
				t.Errorf("the stream went on with %q", last)
			}
		})
	}
}
