package feed

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/store"
)

const (
	briskPoll = time.Millisecond // from the start of one pass to the next
	busyPoll  = 25 * time.Millisecond
	idlePoll  = 50 * time.Millisecond
	retryPoll = 250 * time.Millisecond
	// A view older than this is not taken as proof that the database answers.
	freshFor   = time.Second
	sweepEvery = time.Minute
	// publishTimeout gets the reads that follow a pass off a dead connection.
	publishTimeout = 10 * time.Second
	// recentEpoch covers the time that opening a feed takes, and clocks that differ.
	recentEpoch = 10 * time.Second
)

// view is what this process knows of the feed after a pass. It never changes.
type view struct {
	tip    store.Tip
	epochs []store.Epoch
	skips  store.Skips
	recent buffer
	taken  time.Time
	// changed is closed when a later view has another tip.
	changed chan struct{}
}

// tail runs the passes of one process and shares what they find with all of its subscribers.
type tail struct {
	store       *store.Store
	life        context.Context // the feed's, so that no caller's leaving ends a pass
	log         *slog.Logger
	metrics     *metrics
	opened      time.Time
	view        atomic.Pointer[view]
	subscribers atomic.Int64

	mu       sync.Mutex
	progress progress

	// Only the step that is running uses these.
	guard   passRunner
	swept   time.Time
	failure string // as last logged
}

func newTail(ctx, life context.Context, s *store.Store, db sqldb.DB, log *slog.Logger, m *metrics) (t *tail, err error) {
	t = &tail{store: s, life: life, log: log, metrics: m, opened: time.Now(), progress: progress{news: make(chan struct{})}}
	t.view.Store(&view{changed: make(chan struct{})})
	t.guard, err = dialects[db.Name()].passRunner(ctx, t, db)
	return t, err
}

// run polls until ctx ends: often while events trickle, less so while they pour, and ever less often after
// the last one.
func (t *tail) run(ctx context.Context) {
	var head int64
	lastEvent := time.Now()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		began := time.Now()
		v, err := t.sync(ctx)
		if err != nil {
			timer.Reset(retryPoll)
			continue
		}
		gather := gatherAfter(v.skips.Count(head, v.tip.Head))
		if t.subscribers.Load() == 0 {
			gather = busyPoll
		}
		if v.tip.Head != head {
			head, lastEvent = v.tip.Head, v.taken
		}
		timer.Reset(min(max(time.Since(lastEvent)/10, gather, briskPoll-time.Since(began)), idlePoll))
	}
}

// gatherAfter is how long to let events gather after some have come together. A pass costs much the same for
// one event as for many, and under load that cost is the writers'.
func gatherAfter(events int64) time.Duration {
	return min(time.Duration(min(events, 100)-2)*briskPoll, busyPoll)
}

// logOutcome logs when passes begin to fail, fail for another reason, or work again.
func (t *tail) logOutcome(err error) {
	failure := sqldb.Gist(err)
	switch {
	case failure == t.failure:
	case err != nil:
		t.log.Error("cannot number events; retrying", "error", err)
	default:
		t.log.Info("numbering events again")
	}
	t.failure = failure
}

// step runs one pass and publishes its view.
func (t *tail) step(ctx context.Context) error {
	last, sweep := t.view.Load().tip, time.Since(t.swept) > sweepEvery
	if sweep {
		last = last.Sweeping()
	}
	var tip store.Tip
	var peeked []store.Event
	wanted, afterOutage := t.subscribers.Load() > 0, t.failure != ""
	pass := func(ctx context.Context) (err error) {
		// A backlog and a new server are both likeliest at the start and after an outage.
		if last.Epoch == 0 || afterOutage {
			if err := t.store.EnsureEpoch(ctx, last); err != nil {
				return err
			}
		}
		if wanted {
			tip, peeked, err = t.store.PassAndPeek(ctx, last)
		} else {
			tip, err = t.store.Pass(ctx, last)
		}
		return err
	}
	if err := t.guard.run(ctx, pass); err != nil {
		return err
	}
	if sweep {
		t.swept = time.Now()
	}
	shown := t.view.Load().tip
	if shown.Epoch == tip.Epoch && shown.Head > max(tip.Head, last.Head) {
		return nil // the guard has published a later tip, while the answer was on its way
	}
	return t.publish(ctx, tip, fromStore(peeked), wanted)
}

// logSkip explains an epoch's jump in the ids, unless that was old news when this process began.
func (t *tail) logSkip(ctx context.Context, epoch store.Epoch, first bool) error {
	if epoch.FirstID == epoch.After+1 {
		return nil
	}
	if first {
		recent, err := t.store.BeganSince(ctx, epoch, t.opened.Add(-recentEpoch))
		if err != nil || !recent {
			return err
		}
	}
	t.log.Info("ids skip ahead, as they do after a restart of PostgreSQL or a restore", "after", epoch.After, "next", epoch.FirstID)
	return nil
}

// publish makes the view of a tip. wanted says that subscribers have a use for the newest events.
func (t *tail) publish(ctx context.Context, tip store.Tip, peeked []Event, wanted bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	old := t.view.Load()
	next := *old
	next.tip, next.taken = tip, time.Now()
	newEpoch := next.tip.Epoch != old.tip.Epoch
	if newEpoch {
		if next.epochs, err = t.store.Epochs(ctx); err != nil {
			return err
		}
		if n := len(next.epochs); n == 0 || next.epochs[n-1].Token != next.tip.Epoch {
			return errors.New("the epoch changed twice in a moment")
		}
		next.skips = store.SkipsOf(next.epochs)
		if err := t.logSkip(ctx, next.epochs[len(next.epochs)-1], old.tip.Epoch == 0); err != nil {
			return err
		}
	}
	outdated := newEpoch || next.tip.Erasures != old.tip.Erasures
	if outdated || next.tip.Prunes != old.tip.Prunes { // what was erased or has expired must not be served from memory
		next.recent = buffer{after: old.tip.Head}
	}
	if newEpoch || !next.recent.fill(ctx, t.store, next.tip, next.skips, peeked, wanted) {
		next.recent = buffer{after: next.tip.Head}
	}
	if outdated || next.tip.Head != old.tip.Head || next.tip.Tracks != old.tip.Tracks {
		next.changed = make(chan struct{})
		defer close(old.changed)
	}
	t.view.Store(&next)
	return nil
}
