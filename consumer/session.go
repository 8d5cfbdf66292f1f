package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/shard"
)

// session delivers events from one loaded checkpoint, for as long as nobody else moves it.
type session struct {
	*loop
	// replay keeps the checkpoint in memory only.
	replay   bool
	replayID string
	// lanes are held around each Apply with events: one for each partition, or one in all.
	lanes []sync.Mutex

	// transactions is used only by a sink without partitions.
	transactions transactions

	// mu is held around each Load and each Apply but a partition's, and guards what follows.
	mu       sync.Mutex
	stored   Checkpoint
	storedAt time.Time
	marks    marks
}

// run returns nil when r has reached the end of its range and everything is handled.
func (s *session) run(ctx context.Context, r *reader) error {
	s.lanes = make([]sync.Mutex, max(1, s.traits.Partitions))
	ctx, cancel := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel(nil)
	if !s.replay {
		helpers.Go(func() { cancel(s.watch(ctx)) })
	}
	if !s.replay && s.purposes() != nil {
		helpers.Go(func() { cancel(s.defend(ctx)) })
	}
	if !s.replay && s.traits.Copier != nil {
		if err := s.copyRows(ctx, r); !errors.Is(err, errWantsEvents) {
			return err
		}
	}

	helpers.Go(func() { r.run(ctx) })
	deliver, in := s.inOrder, r.out
	switch {
	case s.traits.Partitions > 0:
		deliver = s.inPartitions
	case s.traits.MaxBatch > responseEvents:
		in = make(chan *response)
		helpers.Go(func() { joinResponses(ctx, r.out, in, s.traits.MaxBatch) })
	}
	err := deliver(ctx, in)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case r.err != nil:
		return r.err
	}
	return s.deliverHeld(ctx)
}

// inOrder gives the sink each response with its checkpoint.
func (s *session) inOrder(ctx context.Context, in <-chan *response) error {
	for resp := range in {
		var err error
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !s.gather(ctx, resp):
		case len(resp.events) > 0:
			err = s.deliver(ctx, 0, resp.events, &resp.span, nil)
		case s.worthStoring(resp.end()):
			err = s.retry(ctx, func() error {
				return s.apply(ctx, Batch{To: resp.end(), CaughtUp: resp.caughtUp, Opening: resp.opening})
			})
		case s.traits.Resync:
			// The reader may be ahead of the checkpoint, and a resync must see the position that it acts on.
			to := s.checkpoint()
			if resp.position > to.ID {
				to = resp.end()
			}
			err = s.retry(ctx, func() error { return s.apply(ctx, Batch{To: to, CaughtUp: resp.caughtUp, Opening: resp.opening}) })
		}
		if err != nil {
			return err
		}
		responses.Put(resp)
	}
	return nil
}

// worthStoring says whether to write a checkpoint that no event led to. A start is stored at once, and
// progress past other consumers' events once a heartbeat. An idle feed causes no writes.
func (s *session) worthStoring(to Checkpoint) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := !s.stored.Valid || s.stored.Cursor == "" && to.Cursor != "" && !s.traits.BareID
	return start || to.ID > s.stored.ID && (s.replay || time.Since(s.storedAt) >= s.cfg.Heartbeat)
}

func (s *session) checkpoint() Checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored
}

// apply is one call of the sink. It fills in b.From.
func (s *session) apply(ctx context.Context, b Batch) error {
	b.Consumer, b.Replay, b.purpose = s.cfg.Name, s.replayID, s.purpose
	b.skips = s.skips.Load()
	b.shard = s.cfg.shard
	if s.traits.Store != nil {
		b.lease = s.lease
	}
	if s.lease != nil && s.lease.Stale() {
		return ErrMoved
	}
	if len(b.Events) > 0 {
		var done func()
		ctx, done = s.lingering(ctx)
		defer done()
		var err error
		b.Events, err = s.heedErasures(ctx, b.Events)
		if err != nil || len(b.Events) == 0 && !b.To.Valid && b.retried == nil {
			return err
		}
	}
	call := func() error { return s.telemetry.apply(ctx, s.sink, b) }
	to := b.To
	if to.Valid || s.traits.Partitions == 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	if !to.Valid {
		return recovering(call)
	}
	if s.traits.BareID {
		to.Cursor = ""
	}
	to = s.marks.onto(to)
	b.From, b.To = s.stored, to
	if s.replay {
		b.From, b.To, b.CaughtUp = Checkpoint{}, Checkpoint{}, false
	}
	if !s.replay || len(b.Events) > 0 {
		if err := recovering(call); err != nil {
			// A handler often fails just because another copy has applied the same events.
			if !s.replay && !final(ctx, err) && errors.Is(s.unmoved(ctx), ErrMoved) {
				return ErrMoved
			}
			return err
		}
	}
	if to != s.stored {
		s.stored, s.storedAt = to, time.Now()
		maps.DeleteFunc(s.marks, func(_ shard.Shard, id int64) bool { return id <= to.ID })
		s.update(func(status *Status) { status.Checkpoint = to.ID })
	}
	return nil
}

// unmoved returns ErrMoved if the sink's checkpoint is not the session's. The caller holds mu.
func (s *session) unmoved(ctx context.Context) error {
	return recovering(func() error {
		loaded, err := s.load(ctx)
		if err == nil && loaded != s.stored {
			return ErrMoved
		}
		return err
	})
}

// watch looks for what operators do from outside: a reset checkpoint, and dead letters marked for retry.
func (s *session) watch(ctx context.Context) error {
	for {
		if err := pace.Sleep(ctx, min(s.cfg.Heartbeat, time.Second)); err != nil {
			return err
		}
		if stored, ok := s.undisturbed(ctx); ok && stored == s.checkpoint() {
			continue
		}
		err := s.retry(ctx, func() error {
			s.mu.Lock()
			err := s.unmoved(ctx)
			s.mu.Unlock()
			if err != nil || s.cfg.DeadLetters == nil {
				return err
			}
			return s.retryLetters(ctx)
		})
		if err != nil {
			return err
		}
	}
}

// deliver gets events through the sink, however many attempts that takes. With a span, the checkpoint
// moves with them. Without one they are a partition's, and done is told how many more are handled.
func (s *session) deliver(ctx context.Context, lane int, events []Event, within *span, done func(n int)) error {
	attempts := retrier{reporter: s.reporter}
	defer attempts.reset()
	most := cmp.Or(s.traits.MaxBatch, len(events))
	size := most
	// suspect is the event that was last blamed, and strikes how often.
	var suspect int64
	var strikes int
	// strike counts a failure, and reports whether the event is due to become a dead letter.
	strike := func(id int64) bool {
		if id != suspect {
			suspect, strikes = id, 0
		}
		strikes++
		return s.cfg.DeadLetterAfter > 0 && strikes >= s.cfg.DeadLetterAfter
	}
	advance := func(n int) {
		if events = events[n:]; done != nil {
			done(n)
		}
		attempts.reset()
	}

	for len(events) > 0 {
		n := min(size, len(events))
		if i := indexOf(events[:n], suspect); i >= 0 {
			// Those before the suspect go without it, and then it goes alone, or with its transaction.
			n = max(i, 1)
		}
		b := Batch{Events: slices.Clip(events[:s.cut(ctx, events, n)])}
		if within != nil {
			b.To = within.at(b.Events[len(b.Events)-1].ID)
			b.Opening = within.opening
			b.CaughtUp = within.caughtUp && len(b.Events) == len(events)
		}
		err := s.applyInLane(ctx, lane, b)
		if err == nil {
			advance(len(b.Events))
			size = min(2*size, most)
			continue
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if final(ctx, err) {
			return err
		}

		blamed, i := culprit(b.Events, err)
		switch {
		case blamed == nil:
			size = 1
			if errors.Is(err, ErrRefused) && s.oneTransaction(b.Events) && strike(events[0].ID) {
				s.transactions.split = events[0].TransactionID
			}
			err = fmt.Errorf("%s: %w", nameEvents(b.Events), err)
		case s.oneTransaction(b.Events[:i+1]):
			err = blamed
			if strike(blamed.Event.ID) { // Only a dead letter is worth a part of a transaction.
				s.transactions.split = blamed.Event.TransactionID
			}
		case i > 0 && within != nil:
			strike(blamed.Event.ID)
			s.cfg.Logger.WarnContext(ctx, "an event failed; applying those before it again", describe(blamed)...)
			continue
		default:
			err = blamed
			if i > 0 {
				advance(i)
			}
			if strike(blamed.Event.ID) {
				err = s.storeLetter(ctx, blamed, strikes, within, len(events) == 1)
			}
			if err == nil {
				advance(1)
				continue
			}
		}
		if err := attempts.failed(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) applyInLane(ctx context.Context, lane int, b Batch) error {
	s.lanes[lane].Lock()
	defer s.lanes[lane].Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.apply(ctx, b)
}

// culprit returns the event that err is blamed on, if any, and its index.
func culprit(events []Event, err error) (*EventError, int) {
	if blamed, ok := errors.AsType[*EventError](err); ok {
		if i := indexOf(events, blamed.Event.ID); i >= 0 {
			return &EventError{Event: events[i], Err: blamed.Err}, i
		}
	}
	if _, panicked := errors.AsType[*panicError](err); panicked && len(events) == 1 {
		return &EventError{Event: events[0], Err: err}, 0
	}
	return nil, 0
}

func indexOf(events []Event, id int64) int {
	if i, ok := slices.BinarySearchFunc(events, id, func(e Event, id int64) int { return cmp.Compare(e.ID, id) }); ok {
		return i
	}
	return -1
}

func nameEvents(events []Event) string {
	if len(events) == 1 {
		return fmt.Sprintf("event %d", events[0].ID)
	}
	return fmt.Sprintf("events %d to %d", events[0].ID, events[len(events)-1].ID)
}
