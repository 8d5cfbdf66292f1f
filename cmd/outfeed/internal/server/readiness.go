package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/outfeed/outfeed/feed"
)

// readiness is what /readyz and gRPC's health service tell.
type readiness struct {
	// feed is nil until it is served.
	feed     atomic.Pointer[feed.Feed]
	stopping atomic.Bool
}

// check returns nil if every listener is up and the database answers.
func (r *readiness) check(ctx context.Context) error {
	served := r.feed.Load()
	switch {
	case r.stopping.Load():
		return errors.New("stopping")
	case served == nil:
		return errors.New("starting")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if served.Ready(ctx) != nil {
		// The cause is in the log. Those who ask here have shown no token.
		return errors.New("the database does not answer")
	}
	return nil
}
