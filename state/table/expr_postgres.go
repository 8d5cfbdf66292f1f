package table

import (
	"fmt"
	"strings"
)

func (postgres) literal(text string) string {
	text = strings.ReplaceAll(text, "'", "''")
	if strings.Contains(text, `\`) {
		return "E'" + strings.ReplaceAll(text, `\`, `\\`) + "'"
	}
	return "'" + text + "'"
}

// json uses to_json, which unlike to_jsonb passes a json column through unparsed, and so accepts
// whatever the column holds.
func (postgres) json(c Column, v string) string {
	brackets := ""
	if c.Array {
		brackets = "[]"
	}
	if c.AsText {
		return "to_json(" + v + "::text" + brackets + ")::text"
	}
	switch c.Kind {
	case Money:
		v += "::numeric" + brackets
	case LocalTime:
		v += "::timestamptz" + brackets
	}
	if c.Kind == Time || c.Kind == LocalTime {
		return `replace(to_json(` + v + `)::text, '+00:00"', 'Z"')`
	}
	return "to_json(" + v + ")::text"
}

// keyText has a collation that compares bytes.
func (d postgres) keyText(c Column, v string) string {
	if (c.Kind == Time || c.Kind == LocalTime) && !c.Array {
		return `btrim(` + d.json(c, v) + `, '"')`
	}
	return "(" + v + `::text collate "C")`
}

func (d postgres) keyJSON(c Column, v string) string {
	if !d.quotes(c) {
		return d.json(c, v)
	}
	return "to_json(" + d.keyText(c, v) + ")::text"
}

func (postgres) quotes(c Column) bool {
	return c.Array || c.Kind != Integer && c.Kind != Number && c.Kind != Bool
}

func (postgres) keyed([]Column, string) string { return "true" }

func (d postgres) unset(c Column, row string) string {
	switch {
	case c.Unset != "":
		// The time was taken in the zone of whichever session wrote it, so any zone will do.
		const near = "coalesce(%s::timestamptz between %s::timestamptz - interval '16 hours' and %[2]s::timestamptz + interval '16 hours', false)"
		return fmt.Sprintf(near, c.of(row), d.literal(c.Unset))
	case c.Kind == Number:
		return "coalesce(cast(" + c.of(row) + " as text), '0') ~ '^(-?0([.]0+)?|false)$'"
	}
	return "coalesce(cast(" + c.of(row) + " as text), '0') in ('0', 'false')"
}

func (postgres) differ(columns []Column) string {
	return fmt.Sprintf("(not record_image_eq(row(%s), row(%s)))",
		strings.Join(refs("old", columns), ", "), strings.Join(refs("new", columns), ", "))
}

func (postgres) concat(parts []string) string {
	return "array_to_string(array[" + strings.Join(parts, ", ") + "], '', 'null')"
}

// SameKey is true on PostgreSQL if two rows have equal keys. It needs the search path in Operators.
func (t *Table) SameKey(a, b string) string {
	return strings.Join(mapped(t.Key, func(c Column) string { return c.compared(a) + " = " + c.compared(b) }), " and ")
}
