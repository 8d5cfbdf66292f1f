package feed

import (
	"context"
	"math"
	"time"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/store"
)

// Subscribe calls handle with the matching events in id order: first those in the table, then new ones
// as Run finds them. Calls do not overlap. A slow handler slows only its own subscription, and holds no
// connection.
//
// Subscribe blocks. It returns nil at a bound, the handler's error, ctx's error, or one of this
// package's errors. It never skips an event.
func (f *Feed) Subscribe(ctx context.Context, s Subscription, handle func(Batch) error) error {
	s, err := s.withDefaults()
	if err != nil {
		return err
	}
	leave, err := f.admit()
	if err != nil {
		return err
	}
	defer leave()
	ctx, cancel := context.WithCancelCause(ctx)
	r := &reader{feed: f, sub: s, handle: handle, pages: pager{feed: f}, stateChunk: firstStateChunk}
	defer r.pages.wait()
	defer cancel(nil)
	defer context.AfterFunc(f.life, func() { cancel(context.Cause(f.life)) })()

	if err := f.checkChanged(ctx, s.Filter); err != nil {
		return err
	}
	if err := r.start(ctx); err != nil {
		return err
	}
	heartbeat := time.NewTimer(s.Heartbeat)
	defer heartbeat.Stop()
	for r.at.position < r.until {
		if err := r.step(ctx, heartbeat); err != nil {
			return err
		}
	}
	return nil
}

// admit counts a subscriber until leave is called, or refuses it.
func (f *Feed) admit() (leave func(), err error) {
	leave = func() { f.tail.subscribers.Add(-1) }
	open := f.tail.subscribers.Add(1)
	switch {
	case open > int64(f.config.MaxSubscribers):
		leave()
		return nil, fault.ErrTooManySubscribers.New("the limit is %d", f.config.MaxSubscribers)
	case f.life.Err() != nil:
		leave()
		return nil, context.Cause(f.life)
	}
	return leave, nil
}

// reader is one subscription. It owns one position, and takes what follows from the buffer or, when it
// is behind that, from the table. So there is no handover between replaying and following.
type reader struct {
	feed   *Feed
	sub    Subscription
	handle func(Batch) error

	origins origins
	until   int64
	first   *view     // the view at the start, without its events: its epochs hold for the whole subscription
	tip     store.Tip // the furthest seen
	at      cursor
	pages   pager
	// Tip.Prunes when the reader began, and when it last looked whether retention had overtaken it.
	prunesAtStart, prunesChecked int64
	// owed is the pass that a reader which started during a long one has yet to wait for, or 0.
	owed ticket

	stateChunk int
	sent       time.Time
	caughtUp   bool // as last told to the handler
	// between says that the last event delivered is known to be the last of its transaction.
	between bool
}

// start fixes the position against the database's own head, and announces it.
func (r *reader) start(ctx context.Context) error {
	var resumed cursor
	var err error
	if r.sub.Start.Cursor != "" {
		if resumed, err = parseCursor(r.sub.Start.Cursor); err != nil {
			return err
		}
	}
	v, err := r.firstView(ctx)
	if err != nil {
		return fault.Wrap(ctx, err)
	}
	r.first, r.tip = &view{tip: v.tip, epochs: v.epochs, skips: v.skips}, v.tip
	if r.origins, err = fixOrigins(r.sub, v); err != nil {
		return err
	}
	r.at = cursor{feed: v.tip.Feed, began: v.tip.Head, prunes: v.tip.Prunes}
	if r.sub.Start.Cursor != "" {
		if resumed, err = r.feed.checkCursor(ctx, v, resumed); err != nil {
			return err
		}
		r.origins.other = origin{after: resumed.position, oldest: resumed.began > 0}
		if resumed.position > 0 { // a replay that has read nothing may as well begin now
			r.at = resumed
		}
	}
	r.at.position = r.origins.next(-1)
	r.prunesAtStart = r.at.prunes

	r.until = math.MaxInt64
	if r.sub.Until > 0 {
		r.until = v.skips.Settle(r.sub.Until)
	}
	if r.sub.UntilHead && r.sub.FirstHead > 0 {
		r.owed = 0 // the read began before this pass
	}
	if r.sub.UntilHead && r.owed == 0 {
		r.until = min(r.until, v.skips.Settle(endingHead(r.sub, resumed, v.tip)))
	}
	// Dropped events look older than any time, so the floors are checked after this search and before its jump.
	var skipTo int64
	if !r.sub.Since.IsZero() {
		skipTo, err = shared(ctx, r.feed.reads, func(ctx context.Context) (int64, error) {
			return r.feed.store.Before(ctx, r.sub.Since, min(r.until, v.tip.Head))
		})
		if err != nil {
			return err
		}
	}
	if (v.tip.Prunes > 0 || skipTo > 0) && r.at.position < min(r.until, v.tip.Head) {
		floors := store.Query{After: r.at.position, Until: r.at.position, Filter: store.Filter(r.sub.Filter), MaxEvents: 1}
		page, err := r.pages.read(ctx, floors)
		if err := r.accept(ctx, page, err); err != nil {
			return err
		}
	}
	r.at.position = max(r.at.position, skipTo)
	r.between = r.at.position == 0
	// Not a later head: a client that started from now resumes from this one.
	return r.send(Batch{Head: v.tip.Head, Skips: v.skips})
}

// step moves the position on, or waits until that is possible or a heartbeat is due.
func (r *reader) step(ctx context.Context, heartbeat *time.Timer) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.owed != 0 && r.at.position >= r.first.tip.Head {
		return r.awaitBacklog(ctx)
	}
	v := r.feed.tail.view.Load()
	if err := r.observe(v.tip); err != nil {
		return err
	}
	switch position := r.at.position; {
	case v.recent.after <= position && position < v.tip.Head:
		r.pages.rest()
		events, through := v.recent.read(position, r.until, r.origins.match, r.sub.MaxBatchEvents, r.sub.MaxBatchBytes)
		if !r.sub.State { // else they are needed until the states are read
			r.omitPayloads(events)
		}
		err := r.deliver(ctx, events, through, v.tip.Erasures)
		if err == nil && r.sub.State && through == v.tip.Head && through < r.until {
			// Reading states takes a pass, which finds more events at once.
			_ = pace.Sleep(ctx, gatherAfter(int64(len(events)))) // the next step sees that ctx has ended
		}
		return err
	case position < r.tip.Head:
		page, err := r.pages.next(ctx, r, v.recent.after)
		if err := r.accept(ctx, page, err); err != nil {
			return err
		}
		// The page lacks events that later ones have superseded. A restore could bring back only the former.
		r.at.vouched = max(r.at.vouched, page.PrunedAt)
		return r.deliver(ctx, fromStore(page.Events), page.Through, page.Tip.Erasures)
	}
	heartbeat.Reset(r.sub.Heartbeat - time.Since(r.sent))
	select {
	case <-ctx.Done():
	case <-v.changed:
	case <-heartbeat.C:
		// A heartbeat claims that nothing is being missed, so it needs a database that answers.
		latest, err := r.feed.tail.recent(ctx)
		if err != nil {
			return fault.Wrap(ctx, err)
		}
		if err := r.observe(latest.tip); err != nil {
			return err
		}
		return r.send(Batch{Head: r.tip.Head})
	}
	return nil
}

// observe takes note of a tip, and fails if it may be of another history.
func (r *reader) observe(tip store.Tip) error {
	if tip.Epoch != r.first.tip.Epoch {
		return errReplaced
	}
	if tip.Head > r.tip.Head {
		r.tip = tip
	}
	return nil
}

// accept fails unless the page continues this reader's history without a loss.
func (r *reader) accept(ctx context.Context, page store.Page, err error) error {
	if err != nil {
		return err
	}
	// Observing the page's head also matters after compaction: an event that it removed has a successor
	// up to that head, and the reader must not be told that it has caught up before then.
	if err := r.observe(page.Tip); err != nil {
		return err
	}
	if r.at.position == 0 && r.at.began > 0 { // a replay begins with its first page
		r.at.began, r.at.prunes = page.Tip.Head, page.Tip.Prunes
	}
	if err := r.origins.checkFloors(page.Floors, r.at); err != nil {
		return err
	}
	return r.checkOvertaken(ctx, page)
}
