package table

import (
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/changes"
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

func (postgres) differ(columns []Column, a, b string) string {
	return fmt.Sprintf("(not record_image_eq(row(%s), row(%s)))",
		strings.Join(refs(a, columns), ", "), strings.Join(refs(b, columns), ", "))
}

func (postgres) concat(parts []string) string {
	return "array_to_string(array[" + strings.Join(parts, ", ") + "], '', 'null')"
}

// SameKey is true on PostgreSQL if two rows have equal keys. It needs the search path in Operators.
func (t *Table) SameKey(a, b string) string {
	return strings.Join(mapped(t.Key, func(c Column) string { return c.compared(a) + " = " + c.compared(b) }), " and ")
}

// ChangedEntries lists on PostgreSQL the published columns that differ between old and new, as package
// changes has them. With all, it is a constant that lists every one.
func (t *Table) ChangedEntries(all bool) string {
	entry := func(c Column) string { return changes.Entry(c.Published()) }
	if all {
		return t.Literal(strings.Join(mapped(t.Columns, entry), ","))
	}
	return t.ofChanged(func(c Column) string { return t.Literal(entry(c)) })
}

// ChangedValues is on PostgreSQL the JSON object of the old values of those columns.
func (t *Table) ChangedValues() string {
	return "('{' || " + t.ofChanged(func(c Column) string {
		return t.Literal(c.jsonName()+":") + " || coalesce(" + t.dialect().json(c, c.of("old")) + ", 'null')"
	}) + " || '}')"
}

// ofChanged joins a text for each changed column with commas.
func (t *Table) ofChanged(text func(Column) string) string {
	cases := mapped(t.Columns, func(c Column) string { return "case when " + t.Differ([]Column{c}) + " then " + text(c) + " end" })
	return "array_to_string(array[" + strings.Join(cases, ", ") + "], ',')"
}
