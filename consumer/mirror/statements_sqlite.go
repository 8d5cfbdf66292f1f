package mirror

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

func (sqlite) settle(context.Context, sqldb.Querier) error { return nil }

// sqliteArguments is how many values go into one statement, unless a single row has more.
const sqliteArguments = 256

func (sqlite) input(rows []row, columns []*column, numbered bool) input {
	rows = rows[:min(len(rows), max(1, sqliteArguments/len(columns)))]
	width := len(columns)
	if numbered {
		width++
	}
	in := input{rows: rows, columns: columns, args: make(sqldb.Args, 0, width*len(rows))}
	for n, r := range rows {
		if numbered {
			in.args = append(in.args, n+1)
		}
		for _, c := range columns {
			in.args = append(in.args, r.values[c.index])
		}
	}
	for n := width - len(columns); n < width; n++ {
		in.values = append(in.values, fmt.Sprint("u.column", n+1))
	}
	tuple := ",(" + strings.Repeat(",?", width)[1:] + ")"
	in.from = "(values " + strings.Repeat(tuple, len(rows))[1:] + ") as u"
	return in
}

// upsert keeps a statement for the next input of its shape, since parsing one costs as much as running it.
func (sqlite) upsert(ctx context.Context, tx sqldb.Querier, t *target, inputs iter.Seq[input]) error {
	conn, err := connOf(tx)
	if err != nil {
		return err
	}
	var last input
	var statement *sql.Stmt
	release := func() {
		if statement != nil {
			_ = statement.Close()
		}
	}
	defer release()
	for in := range inputs {
		if len(in.rows) != len(last.rows) || !slices.Equal(in.columns, last.columns) {
			release()
			statement, err = conn.PrepareContext(ctx, sqliteUpsert(t, in))
			if err != nil {
				return err
			}
			last = in
		}
		if _, err := statement.ExecContext(ctx, in.args...); err != nil {
			return err
		}
	}
	return nil
}

func sqliteUpsert(t *target, in input) string {
	var set, old, given []string
	for _, c := range in.columns {
		if !c.isKey() {
			set = append(set, c.quoted()+" = "+c.of("excluded"))
			old = append(old, c.of("t")+" collate binary")
			given = append(given, c.of("excluded"))
		}
	}
	action := "nothing"
	if len(set) > 0 {
		action = fmt.Sprintf("update set %s where (%s) is not (%s)", join(set), join(old), join(given))
	}
	// OR ABORT overrides a table's own ON CONFLICT IGNORE, which would drop a row in silence.
	return fmt.Sprintf("insert or abort into %s as t (%s) select %s from %s where true on conflict (%s) do %s",
		t.quoted(), quotedNames(in.columns), join(in.values), in.from, quotedNames(t.key), action)
}

func (sqlite) rejects(err error) bool {
	code := sqldb.SQLiteCode(err)
	return code == sqldb.SQLiteTooBig || code == sqldb.SQLiteConstraint || code == sqldb.SQLiteMismatch
}

func (sqlite) rowKey(key []*column) string {
	var parts []string
	for _, c := range key {
		parts = append(parts, fmt.Sprintf("case typeof(%[1]s) when 'text' then 't' || hex(%[1]s) else quote(%[1]s) end", c.of("t")))
	}
	return strings.Join(parts, " || ',' || ")
}

func (sqlite) differs(c *column, given string, _ bool) string {
	return c.of("t") + " collate binary is not " + given
}

func (sqlite) among(query string) string { return "in (" + query + ")" }

func (sqlite) elements() string { return "select value from json_each(?1)" }

func (sqlite) literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (sqlite) deleteMany(ctx context.Context, tx sqldb.Querier, statement string) (int64, error) {
	return count(ctx, tx, statement)
}

func (sqlite) bulkInsert(context.Context, sqldb.Querier, *layout, *pb.Rows) (bool, error) {
	return false, nil
}

func (sqlite) bulkMerge(context.Context, sqldb.Querier, *layout, pages, bool) (bool, error) {
	return false, nil
}

func (sqlite) keepsVersions() bool { return false }
