package store

import (
	"context"
	"fmt"
	"time"
)

// timeColumn scans a timestamp on PostgreSQL and Unix microseconds on SQLite.
type timeColumn struct{ *time.Time }

func (c timeColumn) Scan(value any) error {
	switch v := value.(type) {
	case time.Time:
		*c.Time = v.UTC()
	case int64:
		*c.Time = time.UnixMicro(v).UTC()
	default:
		return fmt.Errorf("an event's time is a %T", value)
	}
	return nil
}

// Stamp returns the latest time of any kept event up to id, in Unix microseconds, or 0 if there is none.
func (s *Store) Stamp(ctx context.Context, id int64) (int64, error) {
	times, err := readAll(ctx, s, func(t *time.Time) []any { return []any{timeColumn{t}} },
		`select high_time from outfeed.events where id <= $1 order by id desc limit 1`, id)
	if err != nil || len(times) == 0 {
		return 0, err
	}
	return times[0].UnixMicro(), nil
}

// Before returns the highest position, up to head, at or below which every event is older than t.
// Times follow ids only roughly, so later events can be older than t too.
func (s *Store) Before(ctx context.Context, t time.Time, head int64) (int64, error) {
	return s.bisect(ctx, head, func(id int64) (bool, error) {
		stamp, err := s.Stamp(ctx, id)
		return time.UnixMicro(stamp).Before(t), err
	})
}

// Beyond returns a position, up to head, above which no event is as old as t, unless its transaction
// stayed open while half of SurveyRows later events were numbered.
func (s *Store) Beyond(ctx context.Context, t time.Time, head int64) (int64, error) {
	position, err := s.Before(ctx, t.Add(time.Microsecond), head)
	if err != nil {
		return 0, err
	}
	skips, err := s.Skips(ctx)
	return skips.At(min(skips.Rank(position)+SurveyRows/2, skips.Rank(head))), err
}

// bisect returns the highest position up to head for which holds is true, or 0. It must be true for all below that.
func (s *Store) bisect(ctx context.Context, head int64, holds func(id int64) (bool, error)) (int64, error) {
	skips, err := s.Skips(ctx)
	if err != nil {
		return 0, err
	}
	low, high := int64(0), skips.Rank(head)
	for low < high {
		middle := low + (high-low+1)/2
		held, err := holds(skips.At(middle))
		if err != nil {
			return 0, err
		}
		if held {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return skips.At(low), nil
}
