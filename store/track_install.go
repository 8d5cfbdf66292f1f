package store

import (
	"context"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// Installation says what Install did.
type Installation struct {
	// Changed is false if the triggers and the definition were in place, and no change went unrecorded.
	Changed bool
	// Repaired names the lost trigger that was put back, if any.
	Repaired string
	// Gap says why the events so far may not lead to the table's rows, if so.
	Gap string
	// Backfill says that a backfill was started.
	Backfill bool
	// Held says that a newer definition stays in place of the one that was asked for.
	Held bool
}

// Install tracks def as want.Type, with want's options. others holds the requests of the other running
// processes: while one of them asks for the stored definition, no earlier one replaces it.
//
// If all is in place it takes no lock and writes nothing. Otherwise it waits briefly for the table's
// writers, and then returns ErrBusy.
func (s *Store) Install(ctx context.Context, want Track, def table.Definition, others []Request) (Installation, error) {
	var held bool
	asAsked := func(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint) (_ Track, err error) {
		result, asked := want, def
		held = stored.Table != nil && stored.Precedes(RequestOf(want, def)) && slices.Contains(others, stored.Request())
		if held {
			result = stored
			asked = stored.Table.Definition()
			asked.Schema = def.Schema
			asked.Name = def.Name
		}
		result.Table, err = s.resolve(ctx, q, stored, now, asked)
		return result, err
	}
	done, err := s.reconcile(ctx, want.Type, asAsked, plan.needed)
	done.Held = held
	return done, err
}

// Replace gives a checked type def's columns and want's options, unless it has been given others since,
// or untracked. It can return ErrBusy.
func (s *Store) Replace(ctx context.Context, checked, want Track, def table.Definition) (Installation, error) {
	asAsked := func(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint) (_ Track, err error) {
		if stored.Table == nil || stored.Request() != checked.Request() {
			return Track{}, nil
		}
		want.Table, err = s.followRenamed(ctx, q, stored, now, def)
		return want, err
	}
	return s.reconcile(ctx, checked.Type, asAsked, plan.needed)
}

// wanted returns what a type should be, given what it is. A result without a Table asks for no change.
type wanted func(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint) (Track, error)

// asStored wants the stored definition, fitted to the table as it is.
func (s *Store) asStored(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint) (want Track, err error) {
	if stored.Table == nil {
		return Track{}, nil
	}
	want = stored
	want.Table, err = s.followRenamed(ctx, q, stored, now, stored.Table.Definition())
	return want, err
}

// plan is the difference between a type as it is stored and as it should be.
type plan struct {
	stored, want Track
	// now is the fingerprint of the wanted table.
	now fingerprint
	inspection
	// gap is new: it has not raised the generation.
	gap gap
}

// redefines reports whether the triggers or the definition change.
func (p plan) redefines() bool { return len(p.install) > 0 || p.stored.NoBackfill != p.want.NoBackfill }

func (p plan) needed() bool {
	rechosen := p.stored.Pattern != p.want.Pattern || p.stored.shape != p.want.shape
	return p.want.Table != nil && (p.redefines() || p.gap.exists() || p.stored.fingerprint == "" || rechosen)
}

// idle is false also if only the fingerprint is out of date. Two harmless changes would otherwise add up
// to what looks like a gap.
func (p plan) idle() bool { return p.want.Table == nil || !p.needed() && p.now.matches(p.stored) }

func (s *Store) plan(ctx context.Context, q sqldb.Querier, entityType string, want wanted) (plan, error) {
	stored, err := s.readTrack(ctx, q, entityType)
	var now fingerprint
	if err == nil && stored.Table != nil {
		now, err = s.fingerprint(ctx, q, stored)
	}
	if err != nil {
		return plan{}, err
	}
	return s.planFrom(ctx, q, stored, now, want)
}

func (s *Store) planFrom(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint, want wanted) (p plan, err error) {
	p = plan{stored: stored, now: now}
	p.want, err = want(ctx, q, stored, now)
	if err != nil || p.want.Table == nil {
		return plan{}, err
	}
	if p.want.Table.Current() != now.Table {
		p.now, err = s.fingerprint(ctx, q, p.want)
		if err != nil {
			return p, err
		}
	}
	// A role that may not change the triggers still finds gaps with those that are there. The fingerprint
	// shows the TRUNCATE of a partition that has none for it.
	limited := stored.Table != nil && p.now.limited()
	if limited && p.now.Holder == p.now.Table {
		p.want.Table.Partitioned = stored.Table.Partitioned
	}
	differs := !p.want.Table.Equal(stored.Table) || stored.History != p.want.History
	p.inspection, err = s.tracks().inspect(ctx, q, p.want, differs)
	if err != nil {
		return p, err
	}
	if limited && p.lost == "" {
		if differs {
			return p, table.Problemf("the triggers of table %q must change: that needs TRIGGER on it and on its partitions, "+
				"and to own the feed's schema, so run `outfeed migrate --triggers` as such a role", p.want.Table)
		}
		p.install = nil
	}
	switch {
	case stored.Table == nil:
		p.lost = ""
		p.gap = gap{whole: true}
	case p.lost != "":
		p.gap = wholeGap("%s", p.lost)
	case stored.newGap || stored.gap && !p.want.NoBackfill:
		p.gap = wholeGap("changes have gone unrecorded")
	case !stored.Table.SameEntities(p.want.Table) || p.want.History && !stored.History:
		p.gap = gap{whole: true}
	}
	if stored.Table == nil {
		return p, nil
	}
	c, err := s.changeOf(stored, p.now)
	p.gap.add(c.gap(stored.Table, p.want.Table))
	return p, err
}

// reconcile carries out a plan for a type, if it is due.
func (s *Store) reconcile(ctx context.Context, entityType string, want wanted, due func(plan) bool) (done Installation, err error) {
	var p plan
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		p, err = s.plan(ctx, tx, entityType, want)
		return err
	})
	if err != nil || !due(p) {
		return done, err
	}
	err = s.changeTracks(ctx, func(tx sqldb.Querier) error {
		// Another replica may have done the work meanwhile.
		p, err = s.plan(ctx, tx, entityType, want)
		if err != nil || !due(p) {
			return err
		}
		done, err = s.apply(ctx, tx, p)
		return err
	})
	if err != nil {
		return Installation{}, err
	}
	return done, nil
}

func (s *Store) apply(ctx context.Context, tx sqldb.Querier, p plan) (done Installation, err error) {
	if err := p.admits(); err != nil {
		return done, err
	}
	after, err := s.tracks().install(ctx, tx, p)
	if err != nil {
		return done, err
	}
	t := p.want
	const save = `insert into outfeed.tracks (entity_type, definition, history, no_backfill, fingerprint, requests, pattern, shape, backfill, step)
		values ($1, $2, $3, $4, $5, $6, $7, $8, 'off', 0)
		on conflict (entity_type) do update set definition = excluded.definition, history = excluded.history, no_backfill = excluded.no_backfill,
			fingerprint = excluded.fingerprint, requests = excluded.requests, pattern = excluded.pattern, shape = excluded.shape,
			revision = outfeed.tracks.revision + 1`
	_, err = tx.ExecContext(ctx, s.db.Q(save), t.Type, toJSON(t.Table), t.History, t.NoBackfill, after.encode(), toJSON(p.stored.requestsWith(t)),
		t.Pattern, string(t.shape))
	if err != nil {
		return done, err
	}
	p.gap, err = s.tracks().narrowGap(ctx, tx, p.gap)
	unchanged := !p.redefines() && !p.gap.exists()
	switch {
	case err != nil, unchanged && p.stored.shape == t.shape:
		return done, err
	case unchanged: // Readers must learn of a new private column.
		return done, s.announce(ctx, tx)
	}

	done = Installation{Changed: true, Repaired: p.lost}
	if err := s.announce(ctx, tx); err != nil {
		return done, err
	}
	if p.gap.exists() {
		done.Gap = p.gap.cause
		if err := s.raiseGeneration(ctx, tx, t.Type); err != nil {
			return done, err
		}
	}
	t.Backfill = p.stored.Backfill
	switch was := t.Backfill.Status; {
	case !t.NoBackfill && (p.gap.exists() || was == BackfillOff):
		done.Backfill, err = s.beginBackfill(ctx, tx, t, p.gap)
	case t.NoBackfill && (p.gap.exists() || was == BackfillRunning && !p.stored.NoBackfill):
		err = s.resetBackfill(ctx, tx, t.Type, BackfillOff, gap{whole: true})
		if err == nil && done.Gap != "" {
			err = s.noteGap(ctx, tx, t.Type, gapCounted)
		}
	}
	return done, err
}
