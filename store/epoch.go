package store

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/internal/ids"
)

// Epoch is a stretch of ids that one uninterrupted server handed out. It ends where the next begins.
type Epoch struct {
	Token int64
	// After is the head before the epoch.
	After int64
	// FirstID is the id of its first event. The ids in between are skipped: a lost history may have used them.
	FirstID int64
}

// Skip is a range of ids that is never handed out.
type Skip = ids.Skip

// Skips holds such ranges, lowest first.
type Skips = ids.Skips

const epochsSQL = `select token, first_id - 1, first_id + skipped from outfeed.epochs order by n`

func epochFields(e *Epoch) []any { return []any{&e.Token, &e.After, &e.FirstID} }

// Epochs returns this history's epochs, oldest first.
func (s *Store) Epochs(ctx context.Context) ([]Epoch, error) {
	return readAll(ctx, s, epochFields, epochsSQL)
}

// BeganSince reports whether an epoch is no older than a time, by the database's clock.
func (s *Store) BeganSince(ctx context.Context, e Epoch, since time.Time) (bool, error) {
	// SQLite compares this as text, and PostgreSQL as a time.
	bound := since.UTC().Format(time.DateTime + "Z")
	found, err := readColumn[int64](ctx, s, `select n from outfeed.epochs where token = $1 and time >= $2`, e.Token, bound)
	return len(found) > 0, err
}

// Skips returns this history's skipped ranges.
func (s *Store) Skips(ctx context.Context) (Skips, error) {
	epochs, err := s.Epochs(ctx)
	return SkipsOf(epochs), err
}

// SkipsOf returns the ranges that the epochs skip. That of an epoch without events is part of the next one's.
func SkipsOf(epochs []Epoch) Skips {
	var skips Skips
	for _, e := range epochs {
		for len(skips) > 0 && skips[len(skips)-1].After >= e.After {
			skips = skips[:len(skips)-1]
		}
		if e.FirstID > e.After+1 {
			skips = append(skips, Skip{After: e.After, Next: e.FirstID})
		}
	}
	return skips
}

// NewEpoch begins an epoch that skips ahead, which invalidates every cursor and id beyond the head.
func (s *Store) NewEpoch(ctx context.Context) error {
	return s.log.newEpoch(ctx)
}

// EnsureEpoch begins the epoch that a pass after last would begin, if any, and numbers nothing. Readers
// need the epoch, so with this before a long pass they need not wait for it.
func (s *Store) EnsureEpoch(ctx context.Context, last Tip) error {
	return s.log.ensureEpoch(ctx, last)
}
