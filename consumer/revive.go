package consumer

import (
	"context"
	"errors"
	"fmt"
)

// retryLetters gives each dead letter that is marked for retry one more attempt.
func (s *session) retryLetters(ctx context.Context) error {
	store := s.cfg.DeadLetters
	for after := int64(0); ; {
		letters, err := store.marked(ctx, s.cfg.Name, after)
		if err != nil || len(letters) == 0 {
			return err
		}
		for _, letter := range letters {
			after = letter.Event.ID
			err := s.revive(ctx, &letter)
			switch {
			case err == nil:
				s.cfg.Logger.InfoContext(ctx, "handled a dead letter", "event", letter.Event.ID)
			case errors.Is(err, ErrMoved): // Another copy took it, or an operator dropped it.
			case final(ctx, err):
				return err
			default:
				s.cfg.Logger.ErrorContext(ctx, "a dead letter failed again", describe(err)...)
				if blamed, ok := errors.AsType[*EventError](err); ok {
					err = blamed.Err
				}
				if err := store.failedAgain(ctx, &letter, err); err != nil {
					return err
				}
			}
		}
	}
}

func (s *session) revive(ctx context.Context, letter *DeadLetter) error {
	e := letter.Event
	if s.cfg.State {
		var err error
		if e.State, err = s.currentState(ctx, e); err != nil {
			return Blame(e, err)
		}
	}
	b := Batch{Events: []Event{e}}
	if s.lettersCommitWithSink() {
		b.revive = letter
	}
	err := s.applyInLane(ctx, partitionOf(&e, len(s.lanes)), b)
	if err != nil || b.revive != nil {
		return err
	}
	return s.cfg.DeadLetters.Save(ctx, Batch{revive: letter})
}

// currentState reads an event again for its state. The state of the first attempt may be older than
// one that the sink has applied since.
func (s *session) currentState(ctx context.Context, e Event) (State, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*s.cfg.patience(), errors.New("the producer did not answer"))
	defer cancel()
	cfg := *s.cfg
	cfg.Observe = nil
	r := newReader(&reporter{cfg: &cfg}, s.conn, Checkpoint{ID: e.ID - 1, Valid: true}, Range{Until: e.ID})
	go r.run(ctx)
	var state State
	for resp := range r.out {
		for _, now := range resp.events {
			// After a restore, the id may be another event's.
			if now.ID == e.ID && now.EntityType == e.EntityType && now.EntityID == e.EntityID && now.TenantID == e.TenantID {
				state = now.State
			}
		}
	}
	switch {
	case r.err != nil:
		// Not wrapped: that this event has expired says nothing about the checkpoint.
		return state, fmt.Errorf("reading its current state: %s", r.err.Error())
	case state.Status == 0:
		return state, errors.New("the feed no longer has this event, so its current state cannot be read")
	}
	return state, nil
}
