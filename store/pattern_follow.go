package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// PatternChange is a type that a pattern has tracked, redefined or untracked.
type PatternChange struct {
	Type, Pattern string
	Table         table.Name
	// Columns is empty if the type was untracked.
	Columns, Private []string
	Installation
}

// PatternRun says how FollowPatterns goes about its work.
type PatternRun struct {
	// Repair also puts right the triggers of the types whose definitions are.
	Repair bool
	// Check returns the problem, if any, with tracking a type.
	Check func(entityType string) error
	// Report is told of each change.
	Report func(PatternChange)
}

// matching is the patterns' view of the database at one time.
type matching struct {
	*chooser
	tables map[table.Name]table.Listed
	// released holds the types whose pattern has been removed.
	released []string
}

// FollowPatterns tracks, redefines and untracks types until they are what the stored patterns ask for,
// and returns its warnings. A table that is in order costs no query of its own. After ErrBusy, the tables
// that were free are done.
func (s *Store) FollowPatterns(ctx context.Context, run PatternRun) ([]PatternWarning, error) {
	v, err := s.matchTables(ctx)
	if err != nil {
		return nil, err
	}
	var failures []error
	for name, t := range v.owned {
		if !v.chosen(name) {
			failures = append(failures, s.dropMatch(ctx, v, t, run))
		}
	}
	for _, c := range v.choices {
		err := s.applyChoice(ctx, v, c, run)
		if errors.Is(err, table.ErrInvalid) {
			err = s.fallBack(ctx, v, c, run, err)
		}
		failures = append(failures, err)
	}
	if err := worstOf(failures); err != nil {
		return nil, err
	}
	if slices.Equal(v.warnings, v.Warnings) {
		return v.warnings, nil
	}
	return v.warnings, s.changeTracks(ctx, func(tx sqldb.Querier) error {
		_, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.patterns set warnings = $1 where revision = $2`), toJSON(v.warnings), v.revision)
		return err
	})
}

// worstOf is ErrBusy only if nothing else went wrong.
func worstOf(failures []error) (worst error) {
	for _, err := range failures {
		if err != nil && (worst == nil || errors.Is(worst, ErrBusy)) {
			worst = err
		}
	}
	return worst
}

// troubled reports whether the last look at a table ended in a warning.
func (v matching) troubled(n table.Name) bool {
	return slices.ContainsFunc(v.Warnings, func(w PatternWarning) bool { return w.Table == n.String() })
}

// chosen reports whether a pattern tracks a table.
func (v matching) chosen(n table.Name) bool {
	return slices.ContainsFunc(v.choices, func(c choice) bool { return c.name() == n })
}

func (c choice) name() table.Name { return table.Name{Schema: c.def.Schema, Name: c.def.Name} }

// matchTables stores what it has seen before anything is published on the strength of it.
func (s *Store) matchTables(ctx context.Context) (v matching, err error) {
	var seen string
	look := func(q sqldb.Querier) (bool, error) {
		v, err = s.readMatching(ctx, q)
		if err != nil {
			return false, err
		}
		if len(v.List) == 0 {
			return len(v.released) > 0, nil
		}
		var before string
		if err := q.QueryRowContext(ctx, s.db.Q(`select tables from outfeed.patterns`)).Scan(&before); err != nil {
			return false, err
		}
		seen, err = s.judgeTables(ctx, q, v, before)
		return seen != before || len(v.released) > 0, err
	}
	err = s.changeIfNeeded(ctx, look, func(tx sqldb.Querier) error {
		for _, entityType := range v.released {
			if _, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.tracks set shape = '' where entity_type = $1`), entityType); err != nil {
				return err
			}
		}
		if len(v.List) == 0 {
			return nil
		}
		v.revision++
		_, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.patterns set tables = $1, revision = $2`), seen, v.revision)
		return err
	})
	return v, err
}

func (s *Store) readMatching(ctx context.Context, q sqldb.Querier) (matching, error) {
	patterns, err := s.readPatterns(ctx, q)
	var tracks []Track
	if err == nil && patterns.revision > 0 {
		tracks, err = s.readTracks(ctx, q, "", false)
	}
	if err != nil {
		return matching{}, err
	}
	return s.newMatching(ctx, q, patterns, tracks)
}

func (s *Store) newMatching(ctx context.Context, q sqldb.Querier, patterns Patterns, tracks []Track) (matching, error) {
	v := matching{chooser: newChooser(patterns), tables: map[table.Name]table.Listed{}}
	var others []Track
	for _, t := range tracks {
		asked := t.Table.Asked()
		v.holders[t.Type] = asked
		if t.Pattern != "" && v.first(asked) >= 0 {
			v.owned[asked] = t
			continue
		}
		if t.shape != "" {
			v.released = append(v.released, t.Type)
		}
		others = append(others, t)
	}
	prints, err := s.fingerprints(ctx, q, others...)
	for i, now := range prints {
		v.listed[others[i].Table.Asked()] = true
		v.listed[now.Table] = true
	}
	return v, err
}

// judgeTables makes v's choices. It takes and returns the stored form of what has been seen.
func (s *Store) judgeTables(ctx context.Context, q sqldb.Querier, v matching, stored string) (string, error) {
	var before []seenTable
	if err := json.Unmarshal([]byte(stored), &before); err != nil {
		return "", fmt.Errorf("reading what the patterns have seen: %w", err)
	}
	listed, err := hostTables(ctx, q, s.db.Dialect)
	if err != nil {
		return "", err
	}
	seen := inherit(before, listed)
	for i, l := range listed {
		v.tables[l.Name] = l
		v.mark(&seen[i])
		v.choose(seen[i], l)
	}
	v.warnOfUnmatched()
	return toJSON(seen), nil
}

// holds returns ErrBusy if the matching is out of date, for the patterns or for a type.
func (s *Store) holds(ctx context.Context, q sqldb.Querier, v matching, stored Track) error {
	var revision int64
	if err := q.QueryRowContext(ctx, s.db.Q(`select revision from outfeed.patterns`)).Scan(&revision); err != nil {
		return err
	}
	if revision != v.revision || stored.Table != nil && stored.Pattern == "" {
		return ErrBusy
	}
	return nil
}

func (s *Store) dropMatch(ctx context.Context, v matching, t Track, run PatternRun) error {
	var stored Track
	err := s.changeTracks(ctx, func(tx sqldb.Querier) (err error) {
		stored, err = s.readTrack(ctx, tx, t.Type)
		if err != nil || stored.Table == nil {
			return err
		}
		if err := s.holds(ctx, tx, v, stored); err != nil {
			return err
		}
		return s.uninstall(ctx, tx, stored)
	})
	if errors.Is(err, table.ErrInvalid) {
		v.warn(t.Pattern, t.Table.Asked(), "is still tracked, although the pattern has let it go: %v", err)
		return nil
	}
	if err == nil && stored.Table != nil {
		run.Report(PatternChange{Type: t.Type, Pattern: t.Pattern, Table: t.Table.Asked()})
	}
	return err
}

func (s *Store) applyChoice(ctx context.Context, v matching, c choice, run PatternRun) error {
	was, tracked := v.owned[c.name()]
	inOrder := tracked && was.shape == c.track.shape && was.Pattern == c.track.Pattern && was.Request() == RequestOf(c.track, c.def)
	if inOrder && !run.Repair && !v.troubled(c.name()) {
		return nil
	}
	if err := run.Check(c.track.Type); err != nil {
		return err
	}
	asChosen := func(ctx context.Context, q sqldb.Querier, stored Track, _ fingerprint) (Track, error) {
		if err := s.holds(ctx, q, v, stored); err != nil {
			return Track{}, err
		}
		if stored.Table == nil {
			if err := s.checkNotAppended(ctx, q, c.track.Type); err != nil {
				return Track{}, err
			}
		}
		return s.describeChoice(ctx, q, c, stored)
	}
	done, err := s.reconcile(ctx, c.track.Type, asChosen, plan.needed)
	if done.Changed {
		private := slices.DeleteFunc(v.tables[c.name()].ColumnNames(), func(name string) bool { return slices.Contains(c.def.Columns, name) })
		run.Report(PatternChange{Type: c.track.Type, Pattern: c.track.Pattern, Table: c.name(), Columns: c.def.Columns, Private: private, Installation: done})
	}
	return err
}

func (s *Store) describeChoice(ctx context.Context, q sqldb.Querier, c choice, stored Track) (want Track, err error) {
	if len(c.def.Columns) == 0 {
		return Track{}, privateKeyError{table.Problemf("every column of table %q is private, or this role lacks SELECT on it", c.name())}
	}
	if stored.Table != nil {
		c.def.Key = stored.Table.Definition().Key
	}
	want = c.track
	want.Table, err = table.Describe(ctx, q, s.db.Dialect, c.def)
	if err != nil {
		return Track{}, err
	}
	return want, checkKeyIsPublished(want.Table)
}

// checkNotAppended keeps a table from a type that the host appends to, whose entities a backfill would end.
// The events that erasure appends say nothing of that.
func (s *Store) checkNotAppended(ctx context.Context, q sqldb.Querier, entityType string) error {
	const query = `select event_type from outfeed.events where entity_type = $1 and event_type <> $2 order by id desc limit 1`
	found, err := sqldb.Column[string](ctx, q, s.db.Q(query), entityType, erased.EventType)
	if err == nil && len(found) > 0 && !slices.Contains(capturedTypes, found[0]) {
		return table.Problemf("type %q has appended events, such as %q", entityType, found[0])
	}
	return err
}

// fallBack deals with a table that cannot be tracked as it was chosen. If it is tracked already, it stays
// so only with columns that may be published.
func (s *Store) fallBack(ctx context.Context, v matching, c choice, run PatternRun, problem error) error {
	was, tracked := v.owned[c.name()]
	_, privateKey := errors.AsType[privateKeyError](problem)
	if tracked && !privateKey {
		narrow := c
		narrow.def.Columns = slices.DeleteFunc(table.Names(was.Table.Columns), func(name string) bool { return !slices.Contains(c.def.Columns, name) })
		err := s.applyChoice(ctx, v, narrow, run)
		if !errors.Is(err, table.ErrInvalid) || len(narrow.def.Columns) == len(was.Table.Columns) {
			v.warn(c.track.Pattern, c.name(), "is not followed: %v", problem)
			return ignoreProblem(err)
		}
	}
	v.warn(c.track.Pattern, c.name(), "is skipped: %v", problem)
	if tracked {
		return s.dropMatch(ctx, v, was, run)
	}
	return nil
}

func ignoreProblem(err error) error {
	if errors.Is(err, table.ErrInvalid) {
		return nil
	}
	return err
}
