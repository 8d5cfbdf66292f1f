package mirror

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// input is some rows as a relation u, whose columns have the table's types.
type input struct {
	rows []row
	// columns are those that every one of the rows fills.
	columns []*column
	// from is for a FROM clause, and values has the expression for each of columns.
	from   string
	values []string
	args   sqldb.Args
}

// inputs divides rows among as few statements as will do. If numbered, u.column1 counts the rows from 1.
func (t *target) inputs(rows []row, numbered bool) iter.Seq[input] {
	return func(yield func(input) bool) {
		for len(rows) > 0 {
			n := 1
			for n < len(rows) && bytes.Equal(rows[n].filled, rows[0].filled) {
				n++
			}
			columns := t.filledBy(rows[0].filled)
			alike := rows[:n]
			rows = rows[n:]
			for len(alike) > 0 {
				in := t.db.input(alike, columns, numbered)
				alike = alike[len(in.rows):]
				if !yield(in) {
					return
				}
			}
		}
	}
}

func (t *target) filledBy(filled []byte) []*column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return filled[c.index] == 0 })
}

func join(parts []string) string { return strings.Join(parts, ", ") }

// key returns the key of the table's row t, and that of the input's row.
func (in input) key() (own, given string) {
	var owns, givens []string
	for i, c := range in.columns {
		if c.isKey() {
			owns = append(owns, c.compared())
			givens = append(givens, in.values[i])
		}
	}
	return join(owns), join(givens)
}

// sameKey is true of the table's row t that an input's row stands for.
func (in input) sameKey() string {
	own, given := in.key()
	return "(" + own + ") = (" + given + ")"
}

// quotedNames lists columns for a statement.
func quotedNames(columns []*column) string { return quoteAll(names(columns)) }

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sqldb.Quote(name)
	}
	return join(quoted)
}

// write deletes first, since the table may take two ids for one key, as it does if it ignores case.
func (t *target) write(ctx context.Context, tx sqldb.Querier, c changes) error {
	for in := range t.inputs(c.gone, false) {
		own, given := in.key()
		statement := fmt.Sprintf("delete from %s as t where (%s) in (select %s from %s)", t.quoted(), own, given, in.from)
		if _, err := tx.ExecContext(ctx, statement, in.args...); err != nil {
			return fmt.Errorf("deleting from table %q: %w", t, err)
		}
	}
	if err := t.db.upsert(ctx, tx, t, t.inputs(c.found, false)); err != nil {
		return fmt.Errorf("writing to table %q: %w", t, err)
	}
	return nil
}

// rowKey is text that stands for the key of the table's row t.
func (t *target) rowKey() string {
	return t.db.rowKey(slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return !c.isKey() }))
}
