package table

import "strings"

// postgresJSON is a value as JSON text, or null. Unlike to_jsonb, to_json passes a json column
// through unparsed, so it accepts whatever the column holds.
func postgresJSON(c Column, v string) string {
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

// postgresText is a key or a tenant as text that converts back to its type. Its collation compares bytes.
func postgresText(c Column, v string) string {
	if (c.Kind == Time || c.Kind == LocalTime) && !c.Array {
		return `btrim(` + postgresJSON(c, v) + `, '"')`
	}
	return "(" + v + `::text collate "C")`
}

// postgresKeyJSON is one element of a composite id.
func postgresKeyJSON(c Column, v string) string {
	if !c.Array && (c.Kind == Integer || c.Kind == Number || c.Kind == Bool) {
		return postgresJSON(c, v)
	}
	return "to_json(" + postgresText(c, v) + ")::text"
}

// postgresCast converts text that passed [fits] to the column's type, or to null.
func (t *Table) postgresCast(c Column, text string) string {
	if typ, ok := checkedTypes[c.Kind]; ok && !c.Array {
		return text + "::" + typ
	}
	return t.Dialect.Q("outfeed.try_cast(") + text + ", null::" + c.Type + ")"
}

// checkedTypes are those whose values [fits] knows exactly, which spares the server an exception block for each.
var checkedTypes = map[Kind]string{Integer: "int8", Text: "text", UUID: "uuid"}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (t *Table) postgresArray(values []string) string {
	if len(values) == 0 {
		return "'{}'::text[]"
	}
	return t.Literal(`{"`+strings.Join(mapped(values, arrayEscaper.Replace), `","`)+`"}`) + "::text[]"
}
