package table

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/outfeed/outfeed/internal/copytext"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// ExactSettings returns the statements that ready a PostgreSQL transaction for an [ExactReader]. They take no snapshot.
func ExactSettings() string {
	return strings.ReplaceAll(strings.Join(outputSettings, "; "), "set ", "set local ") + "; set local row_security = off"
}

// Each type is followed down through domains, and once into an array's elements.
const findColumnTypes = `
with recursive chain (n, name, oid, modifier, in_array, depth) as (
  select asked.n, a.attname, a.atttypid, a.atttypmod, false, 0
  from json_array_elements($1::text::json) with ordinality asked (names, n)
  join pg_catalog.pg_namespace s on s.nspname = (asked.names ->> 0)::name
  join pg_catalog.pg_class c on c.relname = (asked.names ->> 1)::name and c.relnamespace = s.oid
  join pg_catalog.pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
  union all
  select c.n, c.name, coalesce(e.oid, t.typbasetype), case when e.oid is null then t.typtypmod else c.modifier end,
    c.in_array or e.oid is not null, c.depth + 1
  from chain c join pg_catalog.pg_type t on t.oid = c.oid
  left join pg_catalog.pg_type e on e.oid = t.typelem and e.typarray = t.oid
  where t.typtype = 'd' or e.oid is not null and not c.in_array
)
select c.n - 1, c.name, s.nspname, t.typname, c.in_array, c.modifier
from chain c join pg_catalog.pg_type t on t.oid = c.oid join pg_catalog.pg_namespace s on s.oid = t.typnamespace
where not exists (select from pg_catalog.pg_type e where e.oid = t.typelem and e.typarray = t.oid)
order by c.depth`

func (postgres) columnTypes(ctx context.Context, q sqldb.Querier, tables []*Table) ([]columnType, error) {
	names, err := json.Marshal(mapped(tables, func(t *Table) []string { return []string{t.Schema, t.Name} }))
	if err != nil {
		return nil, err
	}
	return sqldb.All(ctx, q, (*columnType).fields, findColumnTypes, string(names))
}

func (postgres) estimateRows(ctx context.Context, q sqldb.Querier, t *Table) (rows int64, err error) {
	const query = `with recursive tree (oid) as (
			select c.oid from pg_catalog.pg_class c join pg_catalog.pg_namespace s on s.oid = c.relnamespace where s.nspname = $1 and c.relname = $2
			union all select i.inhrelid from tree join pg_catalog.pg_inherits i on i.inhparent = tree.oid)
		select coalesce(sum(greatest(c.reltuples::bigint, pg_catalog.pg_stat_get_live_tuples(c.oid))), 0)::bigint
		from tree join pg_catalog.pg_class c on c.oid = tree.oid and c.relkind = 'r'`
	err = q.QueryRowContext(ctx, query, t.Schema, t.Name).Scan(&rows)
	return rows, err
}

var integerBits = map[string]int{"pg_catalog.int2": 16, "pg_catalog.int4": 32}

func (postgres) holds(c Column, text string) bool {
	bits, narrow := integerBits[c.Type]
	if !narrow {
		return true
	}
	_, err := strconv.ParseInt(text, 10, bits)
	return err == nil
}

// exactValue is a field of the row t.
func (d postgres) exactValue(f Field) string {
	v := f.column.of("t")
	ofJSON := func(t Type) bool { return t.Schema == "pg_catalog" && (t.Name == "json" || t.Name == "jsonb") }
	switch {
	case !f.JSON:
		return v
	case !f.column.Array:
		return d.json(f.column, v)
	case slices.ContainsFunc(f.Types, ofJSON):
		return "to_json(" + v + "::text)::text"
	}
	// An array's text begins with its bounds, unless each lower one is 1.
	return fmt.Sprintf("case when starts_with(%s::text, '[') then to_json(%[1]s::text)::text else %s end", v, d.json(f.column, v))
}

// The verdicts on a row that is not sent.
const (
	verdictFailed   = "f"
	verdictTooLarge = "l"
)

// exactSelect selects from the row t a verdict, which is empty if all is well, its id and its fields.
func (d postgres) exactSelect(r *ExactReader) string {
	t := r.Table
	values := mapped(r.Fields, d.exactValue)
	if !r.Isolate {
		return "select '', " + t.ID("t") + ", " + strings.Join(values, ", ") + " from " + t.Quoted() + " t"
	}
	sizes := mapped(values, func(v string) string { return "octet_length(format('%s', " + v + "))" })
	measure := fmt.Sprintf("select (1::bigint + %s)::text from %s t where t.tableoid = $1 and t.ctid = $2", strings.Join(sizes, " + "), t.Quoted())
	verdict := fmt.Sprintf("case when m.size = 0 then '%s' when m.size > %d then '%s' else '' end", verdictFailed, MaxLineBytes, verdictTooLarge)
	sent := mapped(values, func(v string) string {
		return fmt.Sprintf("case when m.size between 1 and %d then %s end", MaxLineBytes, v)
	})
	return fmt.Sprintf("select %s, %s, %s from %s t cross join lateral (select %s(%s, t.tableoid, t.ctid)::bigint offset 0) m (size)",
		verdict, t.ID("t"), strings.Join(sent, ", "), t.Quoted(), t.Dialect.Q("outfeed.try_state"), t.Literal(measure))
}

func (d postgres) copyPage(ctx context.Context, conn *sql.Conn, r *ExactReader, clauses string, c *collector) error {
	return d.copyOut(ctx, conn, r, d.exactSelect(r)+" "+clauses, func(line []byte) error {
		row := parseCopied(line)
		row.position = "k" + row.id
		return c.add(row)
	})
}

// copyKeys gets a row of nulls for a key that is no value of its columns.
func (d postgres) copyKeys(ctx context.Context, conn *sql.Conn, r *ExactReader, keys []askedKey, condition string, c *collector) error {
	t := r.Table
	var arrays, names []string
	answers := "r.id is not null"
	for i, column := range t.Key {
		arrays = append(arrays, t.postgresArray(mapped(keys, func(key askedKey) string { return key.parts[i] })))
		names = append(names, fmt.Sprintf("c%d", i))
		value := t.postgresCast(column, "k."+names[i])
		condition += " and " + column.compared("t") + " = " + value
		answers += " or num_nulls(" + value + ") > 0"
	}
	results := "verdict, id"
	for i := range r.Fields {
		results += fmt.Sprintf(", f%d", i)
	}
	query := fmt.Sprintf("select k.n, r.* from unnest(%s) with ordinality k (%s, n) left join lateral (%s where %s offset 0) r (%s) on true where %s",
		strings.Join(arrays, ", "), strings.Join(names, ", "), d.exactSelect(r), condition, results, answers)
	return d.copyOut(ctx, conn, r, query, func(line []byte) error {
		digits, line, _ := bytes.Cut(line, tab)
		n, err := strconv.Atoi(string(digits))
		if err != nil {
			return err
		}
		index := keys[n-1].index
		if bytes.HasPrefix(line, []byte(copytext.Null)) {
			c.settled[index] = true
			return nil
		}
		row := parseCopied(line)
		row.index = index
		return c.add(row)
	})
}

var tab = []byte{'\t'}

// parseCopied takes a line of exactSelect.
func parseCopied(line []byte) exactRow {
	verdict, line, _ := bytes.Cut(line, tab)
	id, _, _ := bytes.Cut(line, tab)
	row := exactRow{id: copytext.Unescape(string(id))}
	switch string(verdict) {
	case verdictFailed:
		row.reason = reasonFailed
	case verdictTooLarge:
		row.reason = reasonTooLarge
	default:
		row.line = line
	}
	return row
}

// lineWriter gets one row in each call, as the protocol has them.
type lineWriter func(line []byte) error

func (w lineWriter) Write(line []byte) (int, error) { return len(line), w(line) }

// copyOut closes the connection if each fails, or if a row is too long to take into memory.
func (d postgres) copyOut(ctx context.Context, conn *sql.Conn, r *ExactReader, query string, each lineWriter) error {
	longest := MaxLineBytes
	if r.Isolate {
		longest = 3 * MaxLineBytes // the query leaves out longer values, but not their escapes
	}
	statement := "set local enable_sort = on; set local search_path = " + r.Table.Operators + "; copy (" + query + ") to stdout"
	err := conn.Raw(func(driverConn any) error {
		pg, err := sqldb.PgxOf(driverConn)
		if err != nil {
			return err
		}
		if err := sqldb.CheckConnEncoding(pg); err != nil {
			return err
		}
		wire := pg.PgConn()
		wire.Frontend().SetMaxBodyLen(longest)
		_, err = wire.CopyTo(ctx, each, statement)
		if !wire.IsClosed() {
			wire.Frontend().SetMaxBodyLen(pg.Config().MaxProtocolMessageBodyLen)
		}
		return err
	})
	_, tooLong := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err)
	if !r.Isolate && (tooLong || d.rowFailure(err)) {
		return fmt.Errorf("%w: %w", ErrRowFailed, err)
	}
	return err
}
