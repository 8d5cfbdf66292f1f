package mirror

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
)

// sqliteArguments is how many values go into one statement, unless a single row has more.
const sqliteArguments = 256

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
			var indexes []int
			for i, filled := range rows[0].filled {
				if filled == 1 {
					indexes = append(indexes, i)
				}
			}
			most, build := len(rows), t.postgresInput
			if !t.Dialect.Postgres {
				most, build = min(most, max(1, sqliteArguments/len(indexes))), t.sqliteInput
			}
			n := 1
			for n < most && bytes.Equal(rows[n].filled, rows[0].filled) {
				n++
			}
			in := build(rows[:n], indexes, numbered)
			for _, i := range indexes {
				in.columns = append(in.columns, &t.columns[i])
			}
			if in.rows, rows = rows[:n], rows[n:]; !yield(in) {
				return
			}
		}
	}
}

// postgresInput sends each column as one array of text.
func (t *target) postgresInput(rows []row, indexes []int, _ bool) (in input) {
	var arrays, names []string
	var array []byte
	for _, i := range indexes {
		array = array[:0]
		for _, r := range rows {
			if text, ok := r.values[i].(string); ok {
				array = appendElement(append(array, ','), text)
			} else {
				array = append(array, ",NULL"...)
			}
		}
		array[0] = '{'
		name := fmt.Sprint("c", i)
		arrays, names = append(arrays, "unnest("+in.args.Add(string(append(array, '}')))+"::text[])"), append(names, name)
		// The type has no length here: a cast would cut a value that an assignment refuses.
		c := &t.columns[i]
		value := "u." + name + "::" + c.Type
		if c.form == "record" && !c.isKey {
			value = fmt.Sprintf(`(select v from json_to_record(('{"v":' || u.%s || '}')::json) as r (v %s))`, name, c.Type)
		}
		in.values = append(in.values, value)
	}
	in.from = fmt.Sprintf("rows from (%s) with ordinality as u (%s, column1)", join(arrays), join(names))
	return in
}

func (t *target) sqliteInput(rows []row, indexes []int, numbered bool) (in input) {
	width := len(indexes)
	if numbered {
		width++
	}
	in.args = make(sqldb.Args, 0, width*len(rows))
	for n, r := range rows {
		if numbered {
			in.args = append(in.args, n+1)
		}
		for _, i := range indexes {
			in.args = append(in.args, r.values[i])
		}
	}
	for n := width - len(indexes); n < width; n++ {
		in.values = append(in.values, fmt.Sprint("u.column", n+1))
	}
	tuple := ",(" + strings.Repeat(",?", width)[1:] + ")"
	in.from = "(values " + strings.Repeat(tuple, len(rows))[1:] + ") as u"
	return in
}

func join(parts []string) string { return strings.Join(parts, ", ") }

func (c *column) of(alias string) string { return alias + "." + sqldb.Quote(c.Name) }

// key returns the key of the table's row t, and that of the input's row.
func (in input) key() (own, given string) {
	var owns, givens []string
	for i, c := range in.columns {
		if c.isKey {
			owns, givens = append(owns, c.of("t")), append(givens, in.values[i])
		}
	}
	return join(owns), join(givens)
}

// sameKey is true of the table's row t that an input's row stands for.
func (in input) sameKey() string {
	own, given := in.key()
	return "(" + own + ") = (" + given + ")"
}

// write deletes first, since the table may take two ids for one key, as it does if it ignores case.
func (t *target) write(ctx context.Context, tx sqldb.Querier, c changes) error {
	for in := range t.inputs(c.gone, false) {
		own, given := in.key()
		statement := fmt.Sprintf("delete from %s as t where (%s) in (select %s from %s)", t.Quoted(), own, given, in.from)
		if _, err := tx.ExecContext(ctx, statement, in.args...); err != nil {
			return fmt.Errorf("deleting from table %q: %w", t, err)
		}
	}
	var last repeated
	defer last.close()
	for in := range t.inputs(c.found, false) {
		if err := last.exec(ctx, t, tx, in); err != nil {
			return fmt.Errorf("writing to table %q: %w", t, err)
		}
	}
	return nil
}

// repeated keeps an upsert for the next input of its shape. On SQLite a batch is many of those, and
// parsing one costs as much as running it.
type repeated struct {
	shape     input
	statement *sql.Stmt
}

func (r *repeated) exec(ctx context.Context, t *target, tx sqldb.Querier, in input) (err error) {
	conn, ok := tx.(*sql.Conn)
	if !ok || t.Dialect.Postgres { // where a prepared statement would not pass PgBouncer
		_, err := tx.ExecContext(ctx, t.upsert(in), in.args...)
		return err
	}
	if len(in.rows) != len(r.shape.rows) || !slices.Equal(in.columns, r.shape.columns) {
		r.close()
		if r.statement, err = conn.PrepareContext(ctx, t.upsert(in)); err != nil {
			return err
		}
		r.shape = in
	}
	_, err = r.statement.ExecContext(ctx, in.args...)
	return err
}

func (r *repeated) close() {
	if r.statement != nil {
		_ = r.statement.Close()
	}
}

// upsert leaves alone a row that has its values already, so a resync rewrites only what differs.
func (t *target) upsert(in input) string {
	var names, key, set, old, given []string
	for _, c := range in.columns {
		name := sqldb.Quote(c.Name)
		if names = append(names, name); c.isKey {
			key = append(key, name)
			continue
		}
		set = append(set, name+" = "+c.of("excluded"))
		old, given = append(old, c.of("t")+t.Dialect.Pick("", " collate binary")), append(given, c.of("excluded"))
	}
	action := "nothing"
	if len(set) > 0 {
		differs := t.Dialect.Pick("not record_image_eq(row(%s), row(%s))", "(%s) is not (%s)")
		action = "update set " + join(set) + " where " + fmt.Sprintf(differs, join(old), join(given))
	}
	// OR ABORT overrides a table's own ON CONFLICT IGNORE, which would drop a row in silence.
	return fmt.Sprintf("insert %s into %s as t (%s) %s select %s from %s where true on conflict (%s) do %s",
		t.Dialect.Pick("", "or abort"), t.Quoted(), join(names), t.Dialect.Pick("overriding system value", ""),
		join(in.values), in.from, join(key), action)
}

// rowKey is text that stands for the key of the table's row t. It is stored in mirror_unseen.
func (t *target) rowKey() string {
	var parts []string
	for _, i := range slices.Sorted(slices.Values(t.key)) {
		const sqlite = "case typeof(%[1]s) when 'text' then 't' || hex(%[1]s) else quote(%[1]s) end"
		parts = append(parts, fmt.Sprintf(t.Dialect.Pick("%s", sqlite), t.columns[i].of("t")))
	}
	if !t.Dialect.Postgres {
		return strings.Join(parts, " || ',' || ")
	}
	// A digest, because a key that fits the table's index may not fit another beside a name.
	return "left(encode(sha256(convert_to(row(" + join(parts) + ")::text, 'UTF8')), 'base64'), 22)"
}

// differs is true if the table's row t has another value than the input's in the input's i-th column.
func (t *target) differs(in input, i int) string {
	c := in.columns[i]
	switch {
	case !t.Dialect.Postgres:
		return c.of("t") + " collate binary is not " + in.values[i]
	case c.Kind == table.Number:
		return c.of("t") + " is distinct from " + in.values[i]
	}
	// Not every type has an equality, and some have a lax one.
	return c.of("t") + `::text collate "C" is distinct from (` + in.values[i] + `)::text`
}
