package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// lettersCommitWithSink says whether the sink's own transaction can add and remove dead letters.
func (s *session) lettersCommitWithSink() bool {
	return !s.replay && s.traits.Partitions == 0 && s.traits.Store != nil && s.traits.Store.db == s.cfg.DeadLetters.db
}

// storeLetter stores a dead letter and, with a span, moves the checkpoint past its event.
func (s *session) storeLetter(ctx context.Context, blamed *EventError, attempts int, within *span, last bool) error {
	letter := &DeadLetter{Consumer: s.cfg.Name, Event: blamed.Event, Error: blamed.Err.Error(), Attempts: attempts, FailedAt: time.Now()}
	var b Batch
	var err error
	if s.lettersCommitWithSink() {
		b.failed = letter
	} else {
		err = s.cfg.DeadLetters.Save(ctx, Batch{failed: letter})
	}
	if err == nil && within != nil {
		b.To, b.CaughtUp = within.at(blamed.Event.ID), within.caughtUp && last
		err = s.applyInLane(ctx, 0, b)
	}
	if err != nil {
		return fmt.Errorf("%w; storing it as a dead letter: %w", blamed, err)
	}
	s.cfg.Logger.ErrorContext(ctx, "stored a dead letter and passed over its event", append(describe(blamed), "attempts", attempts)...)
	return nil
}

// retryLetters gives each dead letter that is marked for retry one more attempt. An outage is none: it is
// returned, and the letters stay as they are.
func (s *session) retryLetters(ctx context.Context) error {
	store := s.cfg.DeadLetters
	for after := int64(0); ; {
		letters, err := store.marked(ctx, s.cfg.Name, after)
		if err != nil || len(letters) == 0 {
			return err
		}
		for _, letter := range letters {
			after = letter.Event.ID
			if !s.cfg.shard.Has(letter.Event.EntityType, letter.Event.EntityID) {
				continue
			}
			err := s.retryLetter(ctx, &letter)
			blamed, _ := culprit([]Event{letter.Event}, err)
			switch {
			case err == nil:
				s.cfg.Logger.InfoContext(ctx, "handled a dead letter", "event", letter.Event.ID)
			case errors.Is(err, ErrMoved): // Another copy took it, or an operator dropped it.
			case final(ctx, err):
				return err
			case blamed == nil && !errors.Is(err, ErrRefused):
				return fmt.Errorf("retrying the dead letter of event %d: %w", letter.Event.ID, err)
			default:
				s.cfg.Logger.ErrorContext(ctx, "a dead letter failed again", describe(err)...)
				if blamed != nil {
					err = blamed.Err
				}
				if err := store.failedAgain(ctx, &letter, err); err != nil {
					return err
				}
			}
		}
	}
}

func (s *session) retryLetter(ctx context.Context, letter *DeadLetter) error {
	e := letter.Event
	if s.cfg.State && s.traits.Copier == nil { // which reads it while it holds the checkpoint
		var err error
		if e.State, err = s.currentState(ctx, e); err != nil {
			return err
		}
	}
	b := Batch{Events: []Event{e}}
	if s.lettersCommitWithSink() {
		b.retried = letter
	}
	err := s.applyInLane(ctx, partitionOf(&e, s.cfg.shard, len(s.lanes)), b)
	if err != nil || b.retried != nil {
		return err
	}
	return s.cfg.DeadLetters.Save(ctx, Batch{retried: letter})
}

// currentState reads an event again for its state. The state of the first attempt may be older than
// one that the sink has applied since. It blames the event unless the producer is away.
func (s *session) currentState(ctx context.Context, e Event) (State, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*s.cfg.patience(), errors.New("the producer did not answer"))
	defer cancel()
	state, err := s.stateIn(ctx, e, Range{After: e.ID - 1, Until: e.ID})
	if err == nil && state.Status == 0 || errors.Is(err, ErrExpired) || errors.Is(err, ErrRewound) {
		// Compaction has left a newer event in its place, a restore has lost it, or it lies below a floor, where
		// no read may begin but at 0.
		state, err = s.stateIn(ctx, e, Range{})
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return state, fmt.Errorf("reading its current state: %w", context.Cause(ctx))
	case err != nil:
		// Not wrapped: that this event has expired says nothing about the checkpoint.
		return state, Blame(e, fmt.Errorf("reading its current state: %s", err.Error()))
	case state.Status == 0:
		return state, Blame(e, errors.New("the feed no longer has this event or a later one of its entity, so its current state cannot be read"))
	}
	return state, nil
}

// stateIn returns the state that comes with e in a range, or else with the last of its entity's later events.
func (s *session) stateIn(ctx context.Context, e Event, bounds Range) (state State, _ error) {
	cfg := *s.cfg
	cfg.Types, cfg.Entities, cfg.EventTypes, cfg.Observe = []string{e.EntityType}, []string{e.EntityID}, nil, nil
	cfg.Changed = nil
	r := newReader(&reporter{cfg: &cfg}, s.conn, Checkpoint{ID: bounds.After, Valid: true}, bounds)
	go r.run(ctx)
	exact := false
	for resp := range r.out {
		for _, now := range resp.events {
			if !exact && now.ID >= e.ID && now.TenantID == e.TenantID {
				state, exact = now.State, now.ID == e.ID
			}
		}
	}
	return state, r.err
}
