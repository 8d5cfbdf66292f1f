package store

import (
	"context"
	"errors"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
)

// Health is a tracked type compared with its table.
type Health struct {
	Track
	// Problem says why changes are, or were, not captured. It is empty if all is well.
	Problem string
	// Broken says that the problem is not just in the past.
	Broken bool

	upkeep bool // Maintain has work to do
}

// Check looks at each tracked table and its triggers. It only reads, and waits for no lock on them.
func (s *Store) Check(ctx context.Context) (all []Health, err error) {
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		tracks, err := s.readTracks(ctx, tx, "")
		all = make([]Health, len(tracks))
		for i := 0; err == nil && i < len(tracks); i++ {
			all[i], _, err = s.check(ctx, tx, tracks[i])
		}
		return err
	})
	return all, err
}

// check also returns the type as it fits the table now, unless it is broken.
func (s *Store) check(ctx context.Context, q sqldb.Querier, stored Track) (Health, Track, error) {
	h, now := Health{Track: stored}, stored
	var found inspection
	var err error
	if now.Table, err = stored.Table.Refresh(ctx, q); err == nil {
		found, err = s.inspect(ctx, q, stored, false)
	}
	switch {
	case errors.Is(err, table.ErrInvalid):
		h.Problem, h.Broken = err.Error(), true
	case err != nil:
		return h, Track{}, err
	case found.lost != "":
		h.Problem, h.Broken = found.lost+": track the table again", true
	case stored.gap && stored.NoBackfill:
		h.Problem = "changes may have gone unrecorded: run a backfill"
	}
	if h.Broken {
		h.upkeep = !stored.gap
		return h, Track{}, nil
	}
	h.upkeep = found.behind || !stored.Table.Equal(now.Table) || stored.gap && !stored.NoBackfill
	return h, now, nil
}

// Maintain does for a checked type what needs nobody's decision. It fits the triggers to new partitions,
// column types, unique indexes and triggers. It remembers that capture was broken, and starts a backfill once it
// works again. It never puts back a trigger that was dropped or disabled. It can return ErrBusy.
func (s *Store) Maintain(ctx context.Context, h Health) (Installation, error) {
	switch {
	case !h.upkeep:
		return Installation{}, nil
	case h.Broken:
		return Installation{}, s.changeTracks(ctx, func(tx sqldb.Querier) error {
			stored, err := s.readTrack(ctx, tx, h.Type)
			if err != nil || stored.Table == nil {
				return err
			}
			if h, _, err = s.check(ctx, tx, stored); err != nil || !h.Broken {
				return err
			}
			return s.markGap(ctx, tx, h.Type)
		})
	}
	return s.reconcile(ctx, h.Type, func(q sqldb.Querier, stored Track) (Track, error) {
		if stored.Table == nil {
			return Track{}, nil
		}
		_, now, err := s.check(ctx, q, stored)
		return now, err
	})
}

func (s *Store) markGap(ctx context.Context, tx sqldb.Querier, entityType string) error {
	_, err := tx.ExecContext(ctx, s.db.Q(`insert into outfeed.gaps (entity_type) values ($1) on conflict do nothing`), entityType)
	return err
}
