package table

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// nullRow is a select list with the columns' published names and types.
func nullRow(columns []Column) string {
	return strings.Join(mapped(columns, func(c Column) string { return "null::" + c.Type + " as " + sqldb.Quote(c.Published()) }), ", ")
}

func (postgres) compile(ctx context.Context, q sqldb.Querier, c *catalog, text string, columns []Column) (Predicate, error) {
	const compile = `select coalesce(compiled, ''), coalesce(code, ''), coalesce(message, '') from outfeed.compile_condition($1, $2, $3, $4)`
	marker := rand.Text()
	var compiled, code, message string
	err := q.QueryRowContext(ctx, c.Dialect.Q(compile), c.Name, nullRow(columns), text, marker).Scan(&compiled, &code, &message)
	if err != nil {
		return Predicate{}, err
	}
	switch code {
	case "":
	case "42P17": // invalid_object_definition
		return Predicate{}, c.refuseWhere(text, "is not immutable: the time or a setting could change its result without an event")
	case "0A000", "42P01": // feature_not_supported, undefined_table
		return Predicate{}, c.refuseWhere(text, "must read only its own row, and no other table: %s", message)
	case "42601", "42P11": // syntax_error, invalid_cursor_definition
		return Predicate{}, c.refuseWhere(text, "does not parse as one expression: %s", message)
	default:
		return Predicate{}, c.refuseWhere(text, "is refused: %s", message)
	}

	p := Predicate{Text: text}
	for compiled != "" {
		before, rest, found := strings.Cut(compiled, `"`+marker+" ")
		var column Column
		if found {
			var digits string
			digits, rest, _ = strings.Cut(rest, `"`)
			place, err := strconv.Atoi(digits)
			if err != nil {
				return Predicate{}, err
			}
			column = columns[place-1]
		}
		p.add(before, column)
		compiled = rest
	}
	return p, nil
}

// runs is false once a function, a type or an enum's label that the SQL names has gone.
func (postgres) runs(ctx context.Context, q sqldb.Querier, c *catalog, p Predicate) (runs bool, err error) {
	condition := p.write(func(c Column) string { return "t." + sqldb.Quote(c.Published()) })
	query := "select from (select " + nullRow(p.Columns) + " offset 0) t where " + condition
	err = q.QueryRowContext(ctx, c.Dialect.Q(`select code is null from outfeed.refusal_of($1)`), query).Scan(&runs)
	return runs, err
}

// meets ends in IS TRUE, so the planner cannot reorder its parts, and it raises the same errors everywhere.
func (postgres) meets(p Predicate, row string) string {
	return p.write(func(c Column) string {
		if c.Kind == enumDomain {
			return "(" + c.compared(row) + ")"
		}
		return c.of(row)
	})
}

// isolatedMeets also has the plain form, which never runs. An error in parsing that is no row's, and fails the query.
func (d postgres) isolatedMeets(t *Table, row string) string {
	return fmt.Sprintf("(case when false then %s else %s = 'true' end)", d.meets(t.Where, row), t.tryOn(row, d.meets(t.Where, "t")+"::text"))
}
