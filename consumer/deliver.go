package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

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
	advance := func(n int) {
		if events = events[n:]; done != nil {
			done(n)
		}
		attempts.reset()
	}

	for len(events) > 0 {
		b := Batch{Events: slices.Clip(events[:min(size, len(events))])}
		if i := indexOf(b.Events, suspect); i >= 0 {
			// Those before the suspect go without it, and then it goes alone.
			b.Events = slices.Clip(b.Events[:max(i, 1)])
		}
		if within != nil {
			b.To = within.at(b.Events[len(b.Events)-1].ID)
			b.Opening = within.opening
			b.CaughtUp = within.caughtUp && len(b.Events) == len(events)
		}
		err := s.applyInLane(ctx, lane, b)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			advance(len(b.Events))
			size = min(2*size, most)
			continue
		}
		if final(ctx, err) {
			return err
		}

		blamed, i := culprit(b.Events, err)
		if blamed == nil {
			size = 1
			err = fmt.Errorf("%s: %w", nameEvents(b.Events), err)
		} else {
			err = blamed
			if blamed.Event.ID != suspect {
				suspect, strikes = blamed.Event.ID, 0
			}
			strikes++
			if i > 0 && within != nil {
				s.cfg.Logger.WarnContext(ctx, "an event failed; applying those before it again", describe(err)...)
				continue
			} else if i > 0 {
				advance(i)
			}
			if s.cfg.DeadLetterAfter > 0 && strikes >= s.cfg.DeadLetterAfter {
				if err = s.storeLetter(ctx, blamed, strikes, within, len(events) == 1); err == nil {
					advance(1)
					continue
				}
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
