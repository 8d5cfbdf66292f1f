package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// Health is a tracked type compared with its table.
type Health struct {
	Track
	// Present is the table as it is now, through any renames that the stored definition has yet to follow.
	Present *table.Table
	// Problem says why changes are, or were, not captured. It is empty if all is well.
	Problem string
	// Broken says that changes are not captured now.
	Broken bool
	// Lost says that it is broken only for want of triggers, which Mend puts back. Swapped says that they
	// are on a table which has given its name to another.
	Lost, Swapped bool
	// Stale says that a backfill is due, which Maintain will start.
	Stale bool

	upkeep bool // Maintain has work to do
}

// Check looks at each tracked table and its triggers. It only reads, and waits for no lock on them.
// A table that has not changed costs no query of its own.
func (s *Store) Check(ctx context.Context) (all []Health, err error) {
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		all, err = s.checkAll(ctx, tx)
		return err
	})
	return all, err
}

func (s *Store) checkAll(ctx context.Context, q sqldb.Querier) ([]Health, error) {
	tracks, err := s.readTracks(ctx, q, "", true)
	if err != nil {
		return nil, err
	}
	prints, err := s.fingerprints(ctx, q, tracks...)
	all := make([]Health, len(tracks))
	for i := 0; err == nil && i < len(tracks); i++ {
		all[i], err = s.check(ctx, q, tracks[i], prints[i])
	}
	return all, err
}

func (s *Store) check(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint) (Health, error) {
	h := Health{Track: stored, Present: stored.Table}
	if now.matches(stored) && !stored.newGap {
		h.Problem = standingProblem(stored, stored.gap)
		return h, nil
	}
	p, err := s.planFrom(ctx, q, stored, now, s.asStored)
	if err == nil {
		h.Present = p.want.Table
	}
	switch {
	case errors.Is(err, table.ErrInvalid):
		h.Problem = err.Error()
	case err != nil:
		return h, err
	case p.lost != "":
		h.Problem = p.lostProblem()
		h.Lost = !p.now.disabled() && !p.now.limited()
		h.Swapped = h.Lost && now.Holder.Name != "" && now.Holder != now.Table
		if err := s.awaitRestore(ctx, q, &h); err != nil {
			return h, err
		}
	default:
		h.Problem = standingProblem(p.want, stored.gap || p.gap.exists())
		h.Stale = p.gap.exists() && !stored.NoBackfill
		h.upkeep = !p.idle()
		return h, nil
	}
	h.Broken = true
	h.upkeep = !stored.gap
	return h, nil
}

// awaitRestore leaves a type's lost triggers to a restore that is running.
func (s *Store) awaitRestore(ctx context.Context, q sqldb.Querier, h *Health) error {
	if !h.Lost || h.Swapped {
		return nil
	}
	restoring, err := s.tracks().restoring(ctx, q)
	if restoring {
		h.Lost = false
		h.Problem = "a trigger is missing, and a restore has not finished: wait for it, or track the table again"
	}
	return err
}

// standingProblem is that of a type whose changes are captured.
func standingProblem(t Track, gap bool) string {
	switch {
	case gap && t.NoBackfill:
		return "changes may have gone unrecorded: run a backfill"
	case len(t.Table.Dropped) > 0:
		return fmt.Sprintf("table %q has no column %q, so state leaves it out: track the type without it", t.Table, slices.Min(t.Table.Dropped))
	}
	return ""
}

func (p plan) lostProblem() string {
	switch {
	case p.now.disabled():
		return p.lost + ": enable it, or track the table again"
	case p.now.limited():
		return p.lost + ": track the table again, as a role that may install triggers"
	}
	return p.lost + ": run the feed, or track the table again"
}

// Maintain does for a checked type what its table's changes call for. It fits the definition and the
// triggers to them, and starts a backfill after those that fired no trigger. It remembers that capture was
// broken, and starts a backfill once it works again. It can return ErrBusy.
func (s *Store) Maintain(ctx context.Context, h Health) (Installation, error) {
	switch {
	case !h.upkeep:
		return Installation{}, nil
	case h.Broken:
		return Installation{}, s.changeTracks(ctx, func(tx sqldb.Querier) error {
			p, err := s.plan(ctx, tx, h.Type, s.asStored)
			if p.lost == "" && !errors.Is(err, table.ErrInvalid) {
				return err
			}
			return s.noteGap(ctx, tx, h.Type, gapBroken)
		})
	}
	return s.reconcile(ctx, h.Type, s.asStored, func(p plan) bool { return p.lost == "" && !p.idle() })
}

// Mend puts back the triggers of a type that has lost them, and starts a backfill. It leaves a trigger
// that the host has disabled. It can return ErrBusy.
func (s *Store) Mend(ctx context.Context, entityType string) (Installation, error) {
	return s.reconcile(ctx, entityType, s.asStored, func(p plan) bool { return p.needed() && !p.now.disabled() })
}
