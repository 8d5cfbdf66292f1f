package mirror

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// outcome is how the table's row compares with a given one.
type outcome struct {
	row row
	// rowKey is not valid if the table has no such row.
	rowKey    sql.NullString
	differing []string
}

// compare has the database compare, since only it knows what its types make of a value. With rounded, a
// value is the same if the column's length or precision makes it so.
func (t *target) compare(ctx context.Context, tx sqldb.Querier, rows []row, rounded bool) ([]outcome, error) {
	type result struct {
		n      int
		rowKey sql.NullString
		// flags has a digit for each of the input's columns, 1 if it differs.
		flags string
	}
	var outcomes []outcome
	for in := range t.inputs(rows, true) {
		flags := make([]string, len(in.columns))
		for i, c := range in.columns {
			flags[i] = "case when " + t.db.differs(c, in.values[i], rounded) + " then '1' else '0' end"
			if c.isKey() && rounded {
				flags[i] = "'0'"
			}
		}
		query := fmt.Sprintf("select u.column1, case when %s then %s end, %s from %s left join %s as t on %s order by 1",
			in.sameKey(), t.rowKey(), concatenated(flags), in.from, t.quoted(), in.sameKey())
		results, err := sqldb.All(ctx, tx, func(r *result) []any { return []any{&r.n, &r.rowKey, &r.flags} }, query, in.args...)
		if err != nil {
			return nil, err
		}
		for _, r := range results {
			o := outcome{row: in.rows[r.n-1], rowKey: r.rowKey}
			for i, c := range in.columns {
				if r.rowKey.Valid && r.flags[i] == '1' {
					o.differing = append(o.differing, c.name)
				}
			}
			outcomes = append(outcomes, o)
		}
	}
	return outcomes, nil
}

// concatenated joins parts as a tree, since a database limits an expression's depth.
func concatenated(parts []string) string {
	if len(parts) <= 16 {
		return "(" + strings.Join(parts, " || ") + ")"
	}
	return "(" + concatenated(parts[:len(parts)/2]) + " || " + concatenated(parts[len(parts)/2:]) + ")"
}

// rowKeys returns the rowKey of each of the entities that has a row.
func (t *target) rowKeys(ctx context.Context, tx sqldb.Querier, ids []string) (map[string]bool, error) {
	keys := map[string]bool{}
	find := func(rows []row) error {
		for in := range t.inputs(rows, false) {
			query := fmt.Sprintf("select %s from %s join %s as t on %s", t.rowKey(), in.from, t.quoted(), in.sameKey())
			found, err := sqldb.Column[string](ctx, tx, query, in.args...)
			if err != nil {
				return err
			}
			for _, key := range found {
				keys[key] = true
			}
		}
		return nil
	}
	for ids := range slices.Chunk(ids, maxSuspects) {
		if err := t.db.sift(ctx, tx, t.keyRows(ids), find, nil); err != nil {
			return nil, err
		}
	}
	return keys, nil
}
