package table

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Row is an entity as it was read.
type Row struct {
	ID, Tenant string
	// State is valid UTF-8, or nil if it was left out.
	State []byte
	// Position is set in a page.
	Position string
	// Dead marks a soft-deleted row, which has no ID.
	Dead bool
}

const lookupBytes = 4 << 20

// ErrTooMuch means that a lookup must ask for fewer ids.
var ErrTooMuch error = fault.ErrLimit.New("the states of these entities take more than 4 MiB in all")

// Lookup returns the entities that have the given ids, with one query. An id that no row could have is
// left out like any other that none has. States over maxState bytes stay in the database.
func (t *Table) Lookup(ctx context.Context, q sqldb.Querier, ids []string, maxState int) ([]Row, error) {
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	rows, full, err := t.readCurrent(ctx, q, lookupBytes, func(t *Table) (string, error) { return t.lookupQuery(ids, maxState), nil })
	if full && len(wanted) > 1 {
		return nil, ErrTooMuch
	}
	return slices.DeleteFunc(rows, func(r Row) bool {
		keep := wanted[r.ID]
		delete(wanted, r.ID)
		return !keep
	}), err
}

// Read returns a page, and whether another may follow.
func (t *Table) Read(ctx context.Context, q sqldb.Querier, p Page) (rows []Row, more bool, err error) {
	rows, full, err := t.readCurrent(ctx, q, p.Bytes, func(t *Table) (string, error) { return t.PageQuery(p) })
	return rows, full || len(rows) == p.Rows, err
}

// Count returns the number of entities.
func (t *Table) Count(ctx context.Context, q sqldb.Querier) (count int64, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		return q.QueryRowContext(ctx, "select count(*) from "+t.Quoted()+" t where "+t.Live("t")).Scan(&count)
	})
	return count, err
}

// readCurrent looks at the catalog only after a failure: to name the cause, or to follow a change of type.
func (t *Table) readCurrent(ctx context.Context, q sqldb.Querier, mostBytes int, build func(*Table) (string, error)) ([]Row, bool, error) {
	query, err := build(t)
	if err != nil {
		return nil, false, err
	}
	var rows []Row
	var full bool
	err = sqldb.WhileBusy(ctx, func() (err error) {
		rows, full, err = t.read(ctx, q, query, mostBytes)
		return err
	})
	if err == nil {
		return rows, full, nil
	}
	switch now, problem := t.Refresh(ctx, q); {
	case errors.Is(problem, ErrInvalid):
		err = problem
	case problem == nil && !now.Equal(t):
		return now.readCurrent(ctx, q, mostBytes, build)
	}
	return nil, false, fmt.Errorf("reading table %q: %w", t, err)
}

func (t *Table) read(ctx context.Context, q sqldb.Querier, query string, mostBytes int) (all []Row, full bool, err error) {
	var args []any
	if t.Dialect.Postgres {
		args = []any{query, t.Operators, mostBytes}
		query = t.Dialect.Q(`select * from outfeed.read_rows($1, $2, nullif($3::bigint, 0))`)
	} else {
		// Drivers turn computed text that looks like a date into a time, and back into other text.
		query = "select cast(id as blob), cast(tenant as blob), state, key from (" + query + ")"
	}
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
		size += len(r.ID) + len(r.Tenant) + len(r.State)
		full = mostBytes > 0 && size >= mostBytes
		if !t.Dialect.Postgres && !utf8.Valid(r.State) {
			r.State = bytes.ToValidUTF8(r.State, []byte("\uFFFD"))
		}
		all = append(all, r)
	}
	return all, full, errors.Join(rows.Err(), rows.Close())
}
