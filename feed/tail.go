package feed

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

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
	// A step's first deadline. It only gets the feed off a dead connection: it doubles whenever it
	// expires, so that a backlog of any size is numbered in the end.
	stepTimeout = 10 * time.Second
	pingTimeout = 5 * time.Second
)

// view is what this process knows of the feed after a pass. It never changes.
type view struct {
	tip    store.Tip
	epochs []store.Epoch
	recent buffer
	taken  time.Time
	// changed is closed when a later view has another tip.
	changed chan struct{}
}

// tail runs the passes of one process and shares what they find with all of its subscribers.
type tail struct {
	store       *store.Store
	pool        *sql.DB
	log         *slog.Logger
	metrics     *metrics
	view        atomic.Pointer[view]
	subscribers atomic.Int64
	started     atomic.Uint64 // steps begun

	turn     chan struct{} // held during a step; guards the fields below
	finished uint64        // the last step that ran to its end
	err      error         // how it ended
	timeout  time.Duration
	swept    time.Time
}

func newTail(s *store.Store, pool *sql.DB, log *slog.Logger, m *metrics) *tail {
	t := &tail{store: s, pool: pool, log: log, metrics: m, turn: make(chan struct{}, 1), timeout: stepTimeout}
	t.view.Store(&view{changed: make(chan struct{})})
	return t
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
		// A pass costs much the same for one event as for many, and under load that cost is the writers'.
		gather := time.Duration(min(v.tip.Head-head, 100)-2) * briskPoll
		if t.subscribers.Load() == 0 {
			gather = busyPoll
		}
		if v.tip.Head != head {
			head, lastEvent = v.tip.Head, v.taken
		}
		timer.Reset(min(max(time.Since(lastEvent)/10, min(gather, busyPoll), briskPoll-time.Since(began)), idlePoll))
	}
}

// sync returns a view that includes everything committed before the call. Callers that wait together
// share one pass.
func (t *tail) sync(ctx context.Context) (*view, error) {
	want := t.started.Load() + 1
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if t.finished < want {
		n, began, before := t.started.Add(1), time.Now(), t.view.Load()
		err := t.patientStep(ctx)
		if err != nil && ctx.Err() != nil {
			return nil, err // says nothing about the database
		}
		t.logChange(err)
		t.metrics.passed(ctx, began, before, t.view.Load(), err)
		t.finished, t.err = n, err
	}
	return t.view.Load(), t.err
}

// recent is sync for callers that need only to know that the database still answers.
func (t *tail) recent(ctx context.Context) (*view, error) {
	if v := t.view.Load(); time.Since(v.taken) < freshFor {
		return v, nil
	}
	return t.sync(ctx)
}

func (t *tail) logChange(err error) {
	switch {
	case err != nil && t.err == nil:
		t.log.Error("cannot number events; retrying", "error", err)
	case err == nil && t.err != nil:
		t.log.Info("numbering events again")
	}
}

func (t *tail) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return t.pool.PingContext(ctx)
}

// patientStep repeats a step that outlasted its deadline, for as long as the database answers.
func (t *tail) patientStep(ctx context.Context) error {
	for {
		timeout := t.timeout
		if err := t.step(ctx); err == nil || t.timeout == timeout || t.ping(ctx) != nil {
			return err
		}
		t.log.WarnContext(ctx, "numbering is taking long, as with a large backlog; trying again", "deadline", t.timeout)
	}
}

// step runs one pass and publishes its view.
func (t *tail) step(caller context.Context) (err error) {
	// Where one connection was dead, the pool's others may be too. Each must not cost a longer deadline.
	if t.err != nil {
		if err := t.ping(caller); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(caller, t.timeout)
	defer cancel()
	defer func() {
		if err == nil {
			t.timeout = stepTimeout
		} else if ctx.Err() != nil && caller.Err() == nil {
			t.timeout = min(2*t.timeout, 24*time.Hour)
		}
	}()

	old := t.view.Load()
	next := *old
	last, sweep := old.tip, time.Since(t.swept) > sweepEvery
	if sweep {
		last = last.Sweeping()
	}
	var peeked []Event
	wanted := t.subscribers.Load() > 0
	if wanted {
		next.tip, peeked, err = t.store.PassAndPeek(ctx, last)
	} else {
		next.tip, err = t.store.Pass(ctx, last)
	}
	if err != nil {
		return err
	}
	next.taken = time.Now()
	if sweep {
		t.swept = next.taken
	}
	newEpoch := next.tip.Epoch != old.tip.Epoch
	if newEpoch {
		if next.epochs, err = t.store.Epochs(ctx); err != nil {
			return err
		}
		if n := len(next.epochs); n == 0 || next.epochs[n-1].Token != next.tip.Epoch {
			return errors.New("the epoch changed twice in a moment")
		}
	}
	outdated := newEpoch || next.tip.Erasures != old.tip.Erasures
	if outdated || next.tip.Prunes != old.tip.Prunes { // what was erased or has expired must not be served from memory
		next.recent = buffer{after: old.tip.Head}
	}
	if newEpoch || !next.recent.fill(ctx, t.store, next.tip, peeked, wanted) {
		if caller.Err() != nil { // one subscriber's leaving must not cost the others their buffer
			return caller.Err()
		}
		next.recent = buffer{after: next.tip.Head}
	}
	if outdated || next.tip.Head != old.tip.Head {
		next.changed = make(chan struct{})
		defer close(old.changed)
	}
	t.view.Store(&next)
	return nil
}
