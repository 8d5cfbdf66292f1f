package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
)

// ErrBusy means that another transaction held a lock for too long. Nothing was changed: try again.
var ErrBusy = errors.New("another transaction holds a lock on the table")

// Track is an entity type whose events come from triggers on a table.
type Track struct {
	Type                string
	Table               *table.Table
	History, NoBackfill bool
	Backfill            Backfill

	// gap says that changes may have gone unrecorded since the last backfill began.
	gap bool
}

// Tracks returns the tracked types by name, as they are stored.
func (s *Store) Tracks(ctx context.Context) (tracks []Track, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		tracks, err = s.readTracks(ctx, s.db.Pool, "")
		return err
	})
	return tracks, err
}

// readTracks reads one type, or with "" all.
func (s *Store) readTracks(ctx context.Context, q sqldb.Querier, entityType string) ([]Track, error) {
	const query = `select entity_type, definition, history, no_backfill,
			backfill, step, coalesce(check_until, -1), checked, last_key, rows_done, finished_at,
			exists (select 1 from outfeed.gaps g where g.entity_type = t.entity_type)
		from outfeed.tracks t where cast($1 as text) in ('', entity_type) order by entity_type`
	type row struct {
		Track
		definition []byte
	}
	rows, err := sqldb.All(ctx, q, func(r *row) []any {
		b := &r.Backfill
		return []any{&r.Type, &r.definition, &r.History, &r.NoBackfill,
			&b.Status, &b.step, &b.checkUntil, &b.checked, &b.lastKey, &b.Rows, &b.FinishedAt, &r.gap}
	}, s.db.Q(query), entityType)
	if err != nil {
		return nil, fmt.Errorf("reading the tracked tables: %w", err)
	}
	tracks := make([]Track, len(rows))
	for i, r := range rows {
		r.Table = &table.Table{Dialect: s.db.Dialect}
		if err := json.Unmarshal(r.definition, r.Table); err != nil {
			return nil, fmt.Errorf("reading the definition of type %q: %w", r.Type, err)
		}
		tracks[i] = r.Track
	}
	return tracks, nil
}

// readTrack returns a Track without a Table if the type is not tracked.
func (s *Store) readTrack(ctx context.Context, q sqldb.Querier, entityType string) (Track, error) {
	tracks, err := s.readTracks(ctx, q, entityType)
	if len(tracks) == 0 {
		return Track{}, err
	}
	return tracks[0], nil
}

// Installation says what Install did.
type Installation struct {
	// Changed is false if everything was in place.
	Changed bool
	// Repaired names the lost trigger that was put back, if any.
	Repaired string
	// Backfill says that a backfill was started.
	Backfill bool
}

// Install tracks def as want.Type, with want's options. If all is in place it takes no lock and writes
// nothing. Otherwise it waits briefly for the table's writers, and then returns ErrBusy.
func (s *Store) Install(ctx context.Context, want Track, def table.Definition) (Installation, error) {
	return s.reconcile(ctx, want.Type, func(q sqldb.Querier, _ Track) (_ Track, err error) {
		want.Table, err = table.Describe(ctx, q, s.db.Dialect, def)
		return want, err
	})
}

// plan is the difference between a type as it is stored and as it should be.
type plan struct {
	stored, want Track
	inspection
	// stale says that the events so far may not lead to the table's rows.
	stale bool
}

func (p plan) needed() bool {
	return len(p.install) > 0 || p.stored.NoBackfill != p.want.NoBackfill || p.stale && !p.want.NoBackfill
}

// wanted returns what a type should be, given what it is. A result without a Table asks for no change.
type wanted func(q sqldb.Querier, stored Track) (Track, error)

func (s *Store) plan(ctx context.Context, q sqldb.Querier, entityType string, want wanted) (p plan, err error) {
	if p.stored, err = s.readTrack(ctx, q, entityType); err != nil {
		return p, err
	}
	if p.want, err = want(q, p.stored); err != nil || p.want.Table == nil {
		return plan{}, err
	}
	differs := !p.want.Table.Equal(p.stored.Table) || p.stored.History != p.want.History
	if p.inspection, err = s.inspect(ctx, q, p.want, differs); err != nil {
		return p, err
	}
	if p.stored.Table == nil || p.stored.Table.Quoted() != p.want.Table.Quoted() {
		p.lost = ""
	}
	p.stale = p.stored.Table == nil || p.stored.gap || p.lost != "" || p.stored.Table.Quoted() != p.want.Table.Quoted() || !p.stored.Table.SameEntities(p.want.Table) ||
		p.want.History && !p.stored.History
	return p, nil
}

func (s *Store) reconcile(ctx context.Context, entityType string, want wanted) (done Installation, err error) {
	var p plan
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		p, err = s.plan(ctx, tx, entityType, want)
		return err
	})
	if err != nil || !p.needed() {
		return done, err
	}
	err = s.changeTracks(ctx, func(tx sqldb.Querier) error {
		// Another replica may have done the work meanwhile.
		if p, err = s.plan(ctx, tx, entityType, want); err != nil || !p.needed() {
			return err
		}
		done, err = s.apply(ctx, tx, p)
		return err
	})
	return done, err
}

func (s *Store) apply(ctx context.Context, tx sqldb.Querier, p plan) (Installation, error) {
	done, t := Installation{Changed: true, Repaired: p.lost}, p.want
	if err := execAll(ctx, tx, p.install); err != nil {
		return done, err
	}
	definition, err := json.Marshal(t.Table)
	if err != nil {
		return done, err
	}
	const save = `insert into outfeed.tracks (entity_type, definition, history, no_backfill, backfill, step) values ($1, $2, $3, $4, 'off', 0)
		on conflict (entity_type) do update set definition = excluded.definition, history = excluded.history, no_backfill = excluded.no_backfill`
	if _, err := tx.ExecContext(ctx, s.db.Q(save), t.Type, string(definition), t.History, t.NoBackfill); err != nil {
		return done, err
	}

	switch was := p.stored.Backfill.Status; {
	case !t.NoBackfill && (p.stale || was == BackfillOff):
		done.Backfill, err = s.beginBackfill(ctx, tx, t)
	case t.NoBackfill && (p.stale || was == BackfillRunning && !p.stored.NoBackfill):
		err = s.resetBackfill(ctx, tx, t.Type, BackfillOff)
		if err == nil && p.lost != "" {
			err = s.markGap(ctx, tx, t.Type)
		}
	}
	if err != nil {
		return done, err
	}
	_, err = tx.ExecContext(ctx, s.db.Q(`update outfeed.feed set tracks = tracks + 1`))
	return done, err
}

// Uninstall removes a type's triggers and definition. Its events stay.
// It waits briefly for the table's readers and writers, and then returns ErrBusy.
func (s *Store) Uninstall(ctx context.Context, entityType string) error {
	return s.changeTracks(ctx, func(tx sqldb.Querier) error {
		t, err := s.readTracked(ctx, tx, entityType)
		if err != nil {
			return err
		}
		literal := t.Table.Literal(entityType)
		return execAll(ctx, tx, append(s.dropTriggers(entityType),
			s.db.Q(`delete from outfeed.tracks where entity_type = `)+literal,
			s.db.Q(`delete from outfeed.gaps where entity_type = `)+literal,
			s.db.Q(`update outfeed.feed set tracks = tracks + 1`)))
	})
}

const briefLockWaits = `set local lock_timeout = '200ms'`

// changeTracks runs fn while no other process changes a definition. The host's statements queue behind
// DDL that waits for a lock, and behind a process that froze while it held one, so both are cut short.
func (s *Store) changeTracks(ctx context.Context, fn func(tx sqldb.Querier) error) error {
	const lock = briefLockWaits + `; set local idle_in_transaction_session_timeout = '10s';
		select pg_advisory_xact_lock(1869968486, 1)`
	return explainRefusal(s.db.Write(ctx, func(tx sqldb.Querier) error {
		if s.db.Postgres {
			if _, err := tx.ExecContext(ctx, lock); err != nil {
				return err
			}
		}
		return fn(tx)
	}))
}

// explainRefusal tells what may be tried again from what needs a person.
func explainRefusal(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code {
		case "55P03", "40P01": // lock_not_available, deadlock_detected
			return ErrBusy
		case "42501": // insufficient_privilege
			return table.Problemf("%s: tracking needs SELECT and TRIGGER on the table, and to own the feed's schema", refusal.Message)
		}
	}
	return err
}
