package mirror

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// settle makes values read and print alike in every session, frees the checkpoint from a frozen process, and
// has deferred triggers act before a write is checked.
func (postgres) settle(ctx context.Context, tx sqldb.Querier) error {
	_, err := tx.ExecContext(ctx, `set local timezone = 'UTC'; set local datestyle = 'ISO, YMD'; set local intervalstyle = 'iso_8601';
set local extra_float_digits = 3; set local bytea_output = 'hex'; set local lc_monetary = 'C'; set local jit = off;
set local array_nulls = on; set local xmloption = content; set local idle_in_transaction_session_timeout = '60s';
set constraints all immediate`)
	return err
}

// input sends each column as one array of text.
func (postgres) input(rows []row, columns []*column, _ bool) input {
	in := input{rows: rows, columns: columns}
	var arrays, aliases []string
	var array []byte
	for _, c := range columns {
		array = array[:0]
		record := false
		for _, r := range rows {
			array = append(array, ',')
			switch value := r.values[c.index].(type) {
			case string:
				array = appendElement(array, value)
			case jsonRecord:
				array = appendElement(array, string(value))
				record = true
			default:
				array = append(array, "NULL"...)
			}
		}
		array[0] = '{'
		alias := fmt.Sprint("c", c.index)
		arrays = append(arrays, "unnest("+in.args.Add(string(append(array, '}')))+"::text[])")
		aliases = append(aliases, alias)
		// The type has no length here: a cast would cut a value that an assignment refuses.
		value := "u." + alias + "::" + c.base
		if record {
			value = fmt.Sprintf(`(select v from json_to_record(('{"v":' || u.%s || '}')::json) as r (v %s))`, alias, c.base)
		}
		in.values = append(in.values, value)
	}
	in.from = fmt.Sprintf("rows from (%s) with ordinality as u (%s, column1)", join(arrays), join(aliases))
	return in
}

func (postgres) upsert(ctx context.Context, tx sqldb.Querier, t *target, inputs iter.Seq[input]) error {
	for in := range inputs {
		var set, old, given []string
		for _, c := range in.columns {
			if updatable(c) {
				set = append(set, c.quoted()+" = "+c.of("excluded"))
				old = append(old, c.of("t"))
				given = append(given, c.of("excluded"))
			}
		}
		action := "nothing"
		if len(set) > 0 {
			action = fmt.Sprintf("update set %s where not record_image_eq(row(%s), row(%s))", join(set), join(old), join(given))
		}
		statement := fmt.Sprintf("insert into %s as t (%s) overriding system value select %s from %s on conflict (%s) do %s",
			t.quoted(), quotedNames(in.columns), join(in.values), in.from, quotedNames(t.key), action)
		if _, err := tx.ExecContext(ctx, statement, in.args...); err != nil {
			return err
		}
	}
	return nil
}

// updatable includes a key that can be equal to another and yet spelled otherwise, as 1.0 and 1.00 are.
func updatable(c *column) bool { return !c.isKey() || c.kind != kindInteger && c.kind != kindUUID }

// rejectingClasses are the SQLSTATEs for two rows with one key, data exceptions, violated constraints,
// exceeded limits, and what a trigger raises.
var rejectingClasses = []string{"21", "22", "23", "54", "P0"}

func (postgres) rejects(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(rejectingClasses, func(class string) bool { return strings.HasPrefix(answer.Code, class) })
}

// rowKey is a digest, because a key that fits the table's index may not fit another beside a name.
func (postgres) rowKey(key []*column) string {
	var parts []string
	for _, c := range key {
		parts = append(parts, c.of("t"))
	}
	return "left(encode(sha256(convert_to(row(" + join(parts) + ")::text, 'UTF8')), 'base64'), 22)"
}

// differs compares text, since not every type has an equality, and some have a lax one.
func (postgres) differs(c *column, given string, rounded bool) string {
	text := func(value string) string {
		return c.of("t") + `::text collate "C" is distinct from (` + value + `)::text`
	}
	switch {
	case c.kind == kindNumber && !rounded:
		// A column with a scale pads a number, which is the same as long as it has lost no digit.
		return "(" + c.compared() + " is distinct from " + given + " or " + text(given+"::"+c.declared) + ")"
	case rounded:
		return text(given + "::" + c.declared)
	}
	return text(given)
}

// among has an array, whose elements are looked up whatever the statistics say of a table that was just filled.
func (postgres) among(query string) string { return "= any (array(" + query + "))" }

func (postgres) elements() string { return "select json_array_elements_text($1::text::json)" }

var postgresEscaper = strings.NewReplacer(`\`, `\\`, `'`, `''`)

func (postgres) literal(text string) string { return "E'" + postgresEscaper.Replace(text) + "'" }

// deleteMany guards against statistics that promise one row, and so a scan of the other side for each.
func (postgres) deleteMany(ctx context.Context, tx sqldb.Querier, statement string) (int64, error) {
	if _, err := tx.ExecContext(ctx, "set local enable_nestloop = off"); err != nil {
		return 0, err
	}
	deleted, err := count(ctx, tx, statement)
	if err != nil {
		return 0, err
	}
	_, err = tx.ExecContext(ctx, "set local enable_nestloop = default")
	return deleted, err
}
