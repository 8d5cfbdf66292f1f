package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

const (
	// pageRoom keeps a page within one piece, as a rule.
	pageRoom     = 900 << 10
	dropPatience = 5 * time.Second
)

// Errors of a RowReader, which has then read nothing. It can also return table.ErrLocked.
var (
	// ErrReshaped means that the tracked types are not as the last Survey found them.
	ErrReshaped = errors.New("the tracked tables have changed")
	// ErrUnsettled means that a table's rows may have changed without an event, and that its generation does not show it yet.
	ErrUnsettled = errors.New("a change that fired no trigger has not been made good")
)

// instantDialect is how one kind of database gives a RowReader one instant.
type instantDialect interface {
	// openSnapshot is a transaction's first step. From then on it reads the tables as they were at one
	// instant, and waits for no lock.
	openSnapshot(ctx context.Context, tx sqldb.Querier, tables []*rowTable) (Tip, error)
	// unlockable returns the OIDs of those tables that openSnapshot can lock only after it has its snapshot.
	unlockable(ctx context.Context, tx sqldb.Querier, prints []fingerprint) ([]int64, error)
	// unnumberedSQL selects the entities of the committed events that have no id, or is empty if there are
	// never any. passed is the tip of an earlier pass in this epoch.
	unnumberedSQL(passed Tip, args *sqldb.Args) string
	lockRefused(err error) bool
}

var instantDialects = map[string]func(*Store) instantDialect{
	"postgres": func(s *Store) instantDialect { return postgresInstants{s} },
	"sqlite":   func(s *Store) instantDialect { return sqliteInstants{s} },
}

// RowReader reads the exact rows of tracked tables. Each call takes a snapshot of its own, in which it
// checks that the tables are as the last Survey found them. It is not safe for concurrent use.
type RowReader struct {
	// Unsettled lets it read a table whose changes may go unrecorded. That will do for a comparison, but not for a copy.
	Unsettled bool

	store   *Store
	dialect instantDialect
	scope   RowScope
	tables  map[string]*rowTable
	owed    touched
	// missing says since when each type has been without a table.
	missing map[string]time.Time
}

// rowTable is a type as a Survey found it.
type rowTable struct {
	table.ExactReader
	track    Track
	print    fingerprint
	printed  string // the stored form of print
	lockable bool
}

// RowReader returns a reader that knows no table until its first Survey.
func (s *Store) RowReader(scope RowScope) *RowReader {
	return &RowReader{store: s, dialect: instantDialects[s.db.Name()](s), scope: scope, missing: map[string]time.Time{}}
}

// Instant is what a RowReader's snapshot was of.
type Instant struct {
	Tip Tip
	// Time is just before the snapshot was taken, by this process's clock.
	Time time.Time
}

// Survey finds the scope's types, and returns their shapes by name.
func (r *RowReader) Survey(ctx context.Context) (at Instant, shapes []Shape, err error) {
	tables := map[string]*rowTable{}
	at, err = r.snapshot(ctx, nil, func(tx *sql.Conn, _ Tip) error {
		tracks, prints, err := r.inspect(ctx, tx, r.scope.Types)
		if err != nil {
			return err
		}
		unlockable, err := r.dialect.unlockable(ctx, tx, prints)
		if err != nil {
			return err
		}
		shapes, err = r.store.shapesOf(ctx, tx, tracks, r.scope)
		for i, shape := range shapes {
			t := &rowTable{track: tracks[i], print: prints[i], printed: prints[i].encode(), lockable: !slices.Contains(unlockable, prints[i].ID)}
			t.ExactReader = table.ExactReader{Table: t.track.Table, Fields: shape.Fields, Tenants: r.scope.Tenants}
			if t.Table.Partitioned {
				t.Parts = slices.Sorted(maps.Keys(t.print.partsByID()))
			}
			tables[shape.Type] = t
		}
		return err
	})
	if err != nil {
		return at, nil, err
	}
	r.tables = tables
	r.owed = touched{}
	return at, shapes, nil
}

// Estimate guesses the number of a surveyed type's rows, in all tenants.
func (r *RowReader) Estimate(ctx context.Context, entityType string) (rows int64, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		rows, err = r.tables[entityType].Table.EstimateRows(ctx, r.store.db.Pool)
		return err
	})
	return rows, err
}

// Page reads about 1 MiB of a surveyed type's rows after a position, and reports whether they are the last.
func (r *RowReader) Page(ctx context.Context, entityType, after string) (at Instant, pieces []table.Rows, done bool, err error) {
	t := r.tables[entityType]
	at, err = r.read(ctx, []string{entityType}, func(tx *sql.Conn, _ Tip) (err error) {
		pieces, done, err = t.Page(ctx, tx, after, pageRoom)
		return t.explain(err)
	})
	return at, pieces, done, err
}

// Lookup reads a surveyed type's entities with the first of these ids, which must differ.
func (r *RowReader) Lookup(ctx context.Context, entityType string, ids []string) (pieces []table.Rows, err error) {
	t := r.tables[entityType]
	_, err = r.read(ctx, []string{entityType}, func(tx *sql.Conn, _ Tip) (err error) {
		pieces, err = t.Lookup(ctx, tx, ids, pageRoom)
		return t.explain(err)
	})
	return pieces, err
}

// explain takes the result of one of the table's reads. If a row has failed it, the next try isolates the rows.
func (t *rowTable) explain(err error) error {
	if err == nil {
		return nil
	}
	t.Isolate = t.Isolate || errors.Is(err, table.ErrRowFailed)
	return fmt.Errorf("reading the rows of type %q: %w", t.track.Type, err)
}

// Agrees reports whether a Check found the scope's types in order, and as the last Survey did.
func (r *RowReader) Agrees(checked []Health) bool {
	covered := 0
	for _, h := range checked {
		if !allows(r.scope.Types, h.Type) {
			continue
		}
		t := r.tables[h.Type]
		if t == nil || h.Broken || h.upkeep || h.Generation != t.track.Generation || h.fingerprint != t.printed {
			return false
		}
		covered++
	}
	return covered == len(r.tables)
}

// read runs fn in a snapshot in which the types, or without any all, are as they were surveyed.
func (r *RowReader) read(ctx context.Context, types []string, fn func(*sql.Conn, Tip) error) (Instant, error) {
	var tables []*rowTable
	for name, t := range r.tables {
		if allows(types, name) {
			t.Isolate = false
			tables = append(tables, t)
		}
	}
	for {
		at, err := r.snapshot(ctx, tables, func(tx *sql.Conn, tip Tip) error {
			tracks, prints, err := r.inspect(ctx, tx, types)
			if err != nil {
				return err
			}
			if len(tracks) != len(tables) {
				return ErrReshaped
			}
			for i, track := range tracks {
				if !r.tables[track.Type].is(track, prints[i]) {
					return ErrReshaped
				}
			}
			return fn(tx, tip)
		})
		switch {
		case errors.Is(err, table.ErrBrokenOff):
			return at, nil
		case !errors.Is(err, table.ErrRowFailed):
			return at, err
		}
	}
}

func (t *rowTable) is(track Track, now fingerprint) bool {
	return t != nil && t.track.Generation == track.Generation && t.Table.Equal(track.Table) && t.printed == now.encode()
}

func (r *RowReader) snapshot(ctx context.Context, tables []*rowTable, fn func(*sql.Conn, Tip) error) (at Instant, err error) {
	err = r.store.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		at.Time = time.Now()
		at.Tip, err = r.dialect.openSnapshot(ctx, tx, tables)
		if err != nil {
			return err
		}
		return fn(tx.(*sql.Conn), at.Tip)
	})
	if r.dialect.lockRefused(err) {
		return at, fmt.Errorf("%w: %w", table.ErrLocked, err)
	}
	return at, err
}

// inspect returns the types, or without any the scope's, that have a table. It fails if one is unsettled.
func (r *RowReader) inspect(ctx context.Context, tx sqldb.Querier, types []string) ([]Track, []fingerprint, error) {
	if len(types) == 0 {
		types = r.scope.Types
	}
	tracks, err := r.store.readCovered(ctx, tx, types, true)
	if err != nil {
		return nil, nil, err
	}
	all, err := r.store.fingerprints(ctx, tx, tracks...)
	if err != nil {
		return nil, nil, err
	}
	var kept []Track
	var prints []fingerprint
	for i, t := range tracks {
		if r.dropped(t.Type, all[i]) {
			continue
		}
		if err := r.checkSettled(ctx, tx, t, all[i]); err != nil {
			return nil, nil, err
		}
		kept = append(kept, t)
		prints = append(prints, all[i])
	}
	return kept, prints, nil
}

// dropped reports whether a type has been without a table for so long that no migration is replacing it.
func (r *RowReader) dropped(entityType string, now fingerprint) bool {
	if now.ID != 0 {
		delete(r.missing, entityType)
		return false
	}
	if r.missing[entityType].IsZero() {
		r.missing[entityType] = time.Now()
	}
	return time.Since(r.missing[entityType]) > dropPatience
}

// checkSettled lets a change pass that is no gap, since its fingerprint may not be stored for a while.
func (r *RowReader) checkSettled(ctx context.Context, tx sqldb.Querier, stored Track, now fingerprint) error {
	if now.matches(stored) && !stored.newGap {
		return nil
	}
	unsettled := func(cause string) error { return fmt.Errorf("type %q: %w: %s", stored.Type, ErrUnsettled, cause) }
	p, err := r.store.planFrom(ctx, tx, stored, now, r.store.asStored)
	switch {
	case errors.Is(err, table.ErrInvalid):
		return unsettled(err.Error())
	case err != nil:
		return err
	case !p.want.Table.Equal(stored.Table):
		return unsettled("its table has been altered")
	case p.gap.exists() && (!r.Unsettled || errors.Is(p.admits(), ErrBusy)):
		return unsettled(p.gap.cause)
	}
	return nil
}
