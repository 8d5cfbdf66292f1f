package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
)

// session delivers events from one loaded checkpoint, for as long as nobody else moves it.
type session struct {
	*loop
	// replay keeps the checkpoint in memory only.
	replay   bool
	replayID string
	// lanes are held around each Apply with events: one for each partition, or one in all.
	lanes []sync.Mutex

	// mu is held around each Load and each Apply but a partition's, and guards what follows.
	mu       sync.Mutex
	stored   Checkpoint
	storedAt time.Time
}

// run returns nil when r has reached the end of its range and everything is handled.
func (s *session) run(ctx context.Context, r *reader) error {
	s.lanes = make([]sync.Mutex, max(1, s.traits.Partitions))
	ctx, cancel := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel(nil)
	helpers.Go(func() { r.run(ctx) })
	if !s.replay {
		helpers.Go(func() { cancel(s.watch(ctx)) })
	}
	if !s.replay && s.purposes() != nil {
		helpers.Go(func() { cancel(s.defend(ctx)) })
	}

	deliver := s.inOrder
	if s.traits.Partitions > 0 {
		deliver = s.inPartitions
	}
	err := deliver(ctx, r.out)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	}
	return r.err
}

// inOrder gives the sink each response with its checkpoint.
func (s *session) inOrder(ctx context.Context, in <-chan *response) error {
	for resp := range in {
		var err error
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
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
		s.update(func(status *Status) { status.Checkpoint = to.ID })
	}
	return nil
}

// unmoved returns ErrMoved if the sink's checkpoint is not the session's. The caller holds mu.
func (s *session) unmoved(ctx context.Context) error {
	return recovering(func() error {
		loaded, err := s.sink.Load(ctx, s.cfg.Name)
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
