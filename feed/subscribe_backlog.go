package feed

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/internal/fault"
)

// firstView returns the view that a subscription starts from. During a long pass that is of the events
// which have ids already, so that history need not wait; the reader then owes the wait for the rest.
func (r *reader) firstView(ctx context.Context) (*view, error) {
	enough := needView
	fromNow := r.sub.Start.Now
	for _, start := range r.sub.TypeStarts {
		fromNow = fromNow || start.Now
	}
	if fromNow {
		enough = needPass
	}
	want := r.feed.tail.next()
	v, passed, err := r.feed.tail.await(ctx, want, enough)
	if !passed {
		r.owed = want
	}
	return v, err
}

// awaitBacklog waits until what had committed at the start has ids, or until a heartbeat is due.
func (r *reader) awaitBacklog(ctx context.Context) error {
	beat, cancel := context.WithTimeout(ctx, r.sub.Heartbeat-time.Since(r.sent))
	defer cancel()
	v, passed, err := r.feed.tail.await(beat, r.owed, needPass)
	if err != nil && beat.Err() != nil && ctx.Err() == nil {
		v, err = r.feed.tail.recent(ctx)
	}
	if err != nil {
		return fault.Wrap(ctx, err)
	}
	if err := r.observe(v.tip); err != nil {
		return err
	}
	if passed {
		r.owed = 0
		if r.sub.UntilHead {
			r.until = min(r.until, r.tip.Head)
		}
	}
	return r.send(Batch{Head: r.tip.Head})
}
