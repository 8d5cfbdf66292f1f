package table

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/outfeed/outfeed/internal/copytext"
	"github.com/outfeed/outfeed/internal/sqldb"
)

func (sqlite) columnTypes(ctx context.Context, q sqldb.Querier, tables []*Table) ([]columnType, error) {
	names, err := json.Marshal(mapped(tables, func(t *Table) string { return t.Name }))
	if err != nil {
		return nil, err
	}
	const query = `select t.key, c.name, '', c.type, false, -1 from json_each(?1) t, pragma_table_xinfo(t.value) c`
	return sqldb.All(ctx, q, (*columnType).fields, query, string(names))
}

// estimateRows counts them, which reads only the headers of the smallest index's pages.
func (sqlite) estimateRows(ctx context.Context, q sqldb.Querier, t *Table) (rows int64, err error) {
	err = q.QueryRowContext(ctx, "select count(*) from "+t.Quoted()).Scan(&rows)
	return rows, err
}

func (sqlite) holds(c Column, text string) bool {
	return c.Type != affinityRowID || fits(Column{Kind: Integer}, text)
}

// exactValues selects the id and the fields of the row t. Texts are blobs, since drivers turn text that
// looks like a date into a time.
func (d sqlite) exactValues(r *ExactReader) string {
	const own = `case typeof(§) when 'text' then cast('t' || § as blob) when 'blob' then cast('b' || lower(hex(§)) as blob) else § end`
	values := mapped(r.Fields, func(f Field) string {
		v := f.column.of("t")
		if f.JSON {
			return "case when " + v + " is not null then cast(" + d.json(f.column, v) + " as blob) end"
		}
		return fill(own, v)
	})
	return "cast(" + r.Table.ID("t") + " as blob), " + strings.Join(values, ", ")
}

func (d sqlite) copyPage(ctx context.Context, conn *sql.Conn, r *ExactReader, clauses string, c *collector) error {
	t := r.Table
	return d.copyOut(ctx, conn, r, fmt.Sprintf("select 0, %s, %s from %s t %s", d.position(t, "t"), d.exactValues(r), t.Quoted(), clauses), c)
}

func (d sqlite) copyKeys(ctx context.Context, conn *sql.Conn, r *ExactReader, keys []askedKey, condition string, c *collector) error {
	t := r.Table
	var rows []string
	for _, key := range keys {
		for _, candidate := range t.sqliteRows(key.parts) {
			rows = append(rows, strconv.Itoa(key.index)+", "+candidate)
		}
	}
	for i, column := range t.Key {
		condition += fmt.Sprintf(" and %s = k.column%d", column.of("t"), i+2)
	}
	query := fmt.Sprintf("select k.column1, '', %s from (values (%s)) k cross join %s t where %s",
		d.exactValues(r), strings.Join(rows, "), ("), t.Quoted(), condition)
	return d.copyOut(ctx, conn, r, query, c)
}

// copyOut runs a query for an index, a position and exactValues.
func (d sqlite) copyOut(ctx context.Context, conn *sql.Conn, r *ExactReader, query string, c *collector) error {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	var row exactRow
	values := make([]any, len(r.Fields))
	targets := []any{&row.index, &row.position, &row.id}
	for i := range values {
		targets = append(targets, &values[i])
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		row.line = append(row.line[:0], copytext.Escape(row.id)...)
		for i, value := range values {
			row.line = d.appendField(append(row.line, '\t'), r.Fields[i], value)
		}
		row.line = append(row.line, '\n')
		if err := c.add(row); err != nil {
			return err
		}
	}
	return errors.Join(rows.Err(), rows.Close())
}

// appendField takes a result of exactValues.
func (d sqlite) appendField(line []byte, f Field, value any) []byte {
	switch v := value.(type) {
	case int64:
		return strconv.AppendInt(append(line, 'i'), v, 10)
	case float64:
		if math.IsInf(v, 1) {
			return append(line, "rInf"...)
		}
		return strconv.AppendFloat(append(line, 'r'), v, 'g', -1, 64)
	case []byte:
		if f.JSON {
			v = d.validState(v)
		}
		return append(line, copytext.Escape(string(v))...)
	}
	return append(line, copytext.Null...)
}
