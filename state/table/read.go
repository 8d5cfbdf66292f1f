package table

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Row is an entity as it was read.
type Row struct {
	ID, Tenant string
	// State is valid UTF-8, or nil if it was left out.
	State []byte
	// Failure says that the state was left out because one of the row's values raised an error. Where
	// several rows of a read did, it is the first one's.
	Failure error
	// Position is set in a page.
	Position string
	// Dead marks a row that is not Live, and so has no ID.
	Dead bool
}

// A lookup returns up to lookupBytes. It reads past states that are too large to return, with up to
// lookupQueries queries.
const (
	lookupBytes   = 4 << 20
	lookupQueries = 8
)

// ErrTooMuch means that a lookup must ask for fewer ids.
var ErrTooMuch error = fault.ErrLimit.New("the states of these entities take more than 4 MiB in all")

// ErrLocked means that a read gave way to a lock on the table. Try again.
var ErrLocked = errors.New("another transaction holds a lock on the table")

// Lookup returns the entities that have the given ids, as a rule with one query. An id that no row could
// have is left out like any other that none has. States over maxState bytes stay in the database.
func (t *Table) Lookup(ctx context.Context, q sqldb.Querier, ids []string, maxState int) ([]Row, error) {
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	several := len(wanted) > 1
	room := lookupBytes
	var found []Row
	for range lookupQueries {
		rows, full, err := t.readCurrent(ctx, q, room, func(t *Table, isolate bool) (string, error) {
			return t.lookupQuery(ids, maxState, isolate), nil
		})
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			room -= len(r.ID) + len(r.Tenant) + len(r.State)
			if wanted[r.ID] {
				delete(wanted, r.ID)
				found = append(found, r)
			}
		}
		switch {
		case !full, !several:
			return found, nil
		case room <= 0:
			return nil, ErrTooMuch
		}
		ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !wanted[id] })
	}
	return nil, ErrTooMuch
}

// Read returns a page, and whether another may follow.
func (t *Table) Read(ctx context.Context, q sqldb.Querier, p Page) (rows []Row, more bool, err error) {
	rows, full, err := t.readCurrent(ctx, q, p.Bytes, func(t *Table, isolate bool) (string, error) {
		p.Isolate = isolate
		return t.PageQuery(p)
	})
	return rows, full || len(rows) == p.Rows, err
}

// Count returns the number of entities.
func (t *Table) Count(ctx context.Context, q sqldb.Querier) (count int64, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		return q.QueryRowContext(ctx, "select count(*) from "+t.Quoted()+" t where "+t.Live("t")).Scan(&count)
	})
	if t.RowFailure(err) && !t.isolated {
		return t.Isolated().Count(ctx, q)
	}
	return count, err
}

// RowFailure reports whether a read may have failed for the values of one row.
func (t *Table) RowFailure(err error) bool { return t.dialect().rowFailure(err) }

// builder writes a query for a table. isolate is as in [Page].
type builder func(t *Table, isolate bool) (string, error)

// readCurrent looks at the catalog only after a failure: to name the cause, or to follow a change of type.
func (t *Table) readCurrent(ctx context.Context, q sqldb.Querier, mostBytes int, build builder) ([]Row, bool, error) {
	var rows []Row
	var full bool
	try := func(failure error) error {
		query, err := build(t, failure != nil)
		if err != nil {
			return err
		}
		return sqldb.WhileBusy(ctx, func() (err error) {
			rows, full, err = t.read(ctx, q, query, mostBytes, failure)
			return err
		})
	}
	err := try(nil)
	switch {
	case err == nil, errors.Is(err, ErrPosition):
		return rows, full, err
	case t.dialect().lockRefused(err):
		return nil, false, fmt.Errorf("reading table %q: %w", t, ErrLocked)
	}
	switch now, problem := t.Refresh(ctx, q); {
	case errors.Is(problem, ErrInvalid):
		err = problem
	case problem == nil && (!now.Equal(t) || now.Judged != t.Judged):
		return now.readCurrent(ctx, q, mostBytes, build)
	case t.Unjudged(ctx, q):
		err = cmp.Or(problem, ErrUnjudged)
	case t.RowFailure(err):
		err = try(err)
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading table %q: %w", t, err)
	}
	return rows, full, nil
}

// read gives failure to the rows whose state raised an error.
func (t *Table) read(ctx context.Context, q sqldb.Querier, query string, mostBytes int, failure error) (all []Row, full bool, err error) {
	query, args := t.dialect().statement(t, query, mostBytes)
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = rows.Close() }()
	for size := 0; !full && rows.Next(); {
		var r Row
		var id, tenant, position sql.NullString
		if err := rows.Scan(&id, &tenant, &r.State, &position); err != nil {
			return nil, false, err
		}
		r.ID, r.Dead, r.Tenant, r.Position = id.String, !id.Valid, tenant.String, position.String
		stateBytes := len(r.State)
		if stateBytes > 0 && r.State[0] != '{' {
			stateBytes, err = strconv.Atoi(string(r.State))
			if err != nil {
				return nil, false, err
			}
			if string(r.State) == unreadableState {
				r.Failure = failure
			}
			r.State = nil
		}
		size += len(r.ID) + len(r.Tenant) + stateBytes
		full = mostBytes > 0 && size >= mostBytes
		r.State = t.dialect().validState(r.State)
		all = append(all, r)
	}
	return all, full, errors.Join(rows.Err(), rows.Close())
}
