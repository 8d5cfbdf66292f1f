package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// ErrBusy means that another transaction held a lock for too long. Nothing was changed: try again.
var ErrBusy = errors.New("another transaction holds a lock on the table")

// Track is an entity type whose events come from triggers on a table.
type Track struct {
	Type                string
	Table               *table.Table
	History, NoBackfill bool
	Backfill            Backfill
	// Generation rises whenever rows may have changed without an event, or the definition gives them
	// another form. A copy that was taken from the rows at an earlier one must be taken again.
	Generation int64
	// Pattern is the one that tracks the type, or did until it was removed.
	Pattern string

	// gap says that changes may have gone unrecorded since the last backfill began, and newGap that the
	// generation does not show it yet.
	gap, newGap bool
	// fingerprint is in its stored form, and empty until one has been taken.
	fingerprint string
	// shape is that of the table from which a pattern chose the columns, and empty if none follows it.
	shape    table.Judged
	revision int64
	requests []Request
}

// Tracks returns those of the types that are tracked, or without any all, by name and as they are stored.
func (s *Store) Tracks(ctx context.Context, types ...string) (tracks []Track, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		tracks, err = s.readCovered(ctx, s.db.Pool, types, false)
		return err
	})
	return tracks, err
}

// readTracks reads one type, or with "" all.
func (s *Store) readTracks(ctx context.Context, q sqldb.Querier, entityType string, withFingerprints bool) ([]Track, error) {
	query := `select entity_type, definition, history, no_backfill, generation, revision, requests, pattern, shape,
			coalesce(case when cast($1 as boolean) then fingerprint end, ''),
			backfill, step, coalesce(check_until, -1), checked, last_key, rows_done, finished_at, coalesce(partitions, ''),
			exists (select 1 from outfeed.gaps g where g.entity_type = t.entity_type),
			exists (select 1 from outfeed.gaps g where g.entity_type = t.entity_type and coalesce(g.noted, '') <> '` + gapCounted + `')
		from outfeed.tracks t`
	args := sqldb.Args{withFingerprints}
	if entityType != "" {
		query += " where entity_type = " + args.Add(entityType)
	}
	type row struct {
		Track
		definition, asked []byte
	}
	rows, err := sqldb.All(ctx, q, func(r *row) []any {
		b := &r.Backfill
		return []any{&r.Type, &r.definition, &r.History, &r.NoBackfill, &r.Generation, &r.revision, &r.asked, &r.Pattern, &r.shape, &r.fingerprint,
			&b.Status, &b.step, &b.checkUntil, &b.checked, &b.lastKey, &b.Rows, &b.FinishedAt, &b.partitions, &r.gap, &r.newGap}
	}, s.db.Q(query+" order by entity_type"), args...)
	if err != nil {
		return nil, fmt.Errorf("reading the tracked tables: %w", err)
	}
	tracks := make([]Track, len(rows))
	for i, r := range rows {
		r.Table = &table.Table{Dialect: s.db.Dialect, Follow: s.follower(r.Type), Judged: r.shape}
		if err := errors.Join(json.Unmarshal(r.definition, r.Table), json.Unmarshal(r.asked, &r.requests)); err != nil {
			return nil, fmt.Errorf("reading the definition of type %q: %w", r.Type, err)
		}
		tracks[i] = r.Track
	}
	return tracks, nil
}

// readTrack returns a Track without a Table if the type is not tracked.
func (s *Store) readTrack(ctx context.Context, q sqldb.Querier, entityType string) (Track, error) {
	tracks, err := s.readTracks(ctx, q, entityType, true)
	if len(tracks) == 0 {
		return Track{}, err
	}
	return tracks[0], nil
}

// Uninstall removes a type's triggers and definition. Its events stay.
// It waits briefly for the table's readers and writers, and then returns ErrBusy.
func (s *Store) Uninstall(ctx context.Context, entityType string) error {
	return s.changeTracks(ctx, func(tx sqldb.Querier) error {
		t, err := s.readTracked(ctx, tx, entityType)
		if err != nil {
			return err
		}
		if err := s.keepUntracked(ctx, tx, t); err != nil {
			return err
		}
		return s.uninstall(ctx, tx, t)
	})
}

func (s *Store) uninstall(ctx context.Context, tx sqldb.Querier, t Track) error {
	literal := t.Table.Literal(t.Type)
	return sqldb.ExecAll(ctx, tx, append(s.tracks().uninstall(t),
		s.db.Q(`delete from outfeed.tracks where entity_type = `)+literal,
		s.db.Q(`delete from outfeed.gaps where entity_type = `)+literal,
		s.db.Q(`update outfeed.feed set tracks = tracks + 1`))...)
}

// OwnerStatements returns what the owner of a tracked table must run before writes under
// session_replication_role = replica are captured. It is empty if they are, and on SQLite.
func (s *Store) OwnerStatements(ctx context.Context, entityType string) ([]string, error) {
	return s.tracks().ownerStatements(ctx, entityType)
}

// changeTracks runs fn while no other process changes a definition.
func (s *Store) changeTracks(ctx context.Context, fn func(tx sqldb.Querier) error) error {
	return s.tracks().explain(s.db.Write(ctx, func(tx sqldb.Querier) error {
		if err := s.tracks().lockTracks(ctx, tx); err != nil {
			return err
		}
		return fn(tx)
	}))
}
