package table

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// MaxChars is the length at which an event's entity id and tenant are cut.
const MaxChars = 65535

// In the expressions below, row is a table's alias, or old or new in a trigger. On PostgreSQL they
// depend on the settings in [Table.OutputSettings].

// Literal quotes text as a string constant.
func (t *Table) Literal(text string) string {
	text = strings.ReplaceAll(text, "'", "''")
	if t.Dialect.Postgres && strings.Contains(text, `\`) {
		return "E'" + strings.ReplaceAll(text, `\`, `\\`) + "'"
	}
	return "'" + text + "'"
}

func (c Column) of(row string) string { return row + "." + sqldb.Quote(c.Name) }

// compared is the column as an operand. PostgreSQL finds no operator for a domain over an enum.
func (c Column) compared(row string) string {
	if c.Kind == enumDomain {
		return c.of(row) + "::" + c.Type
	}
	return c.of(row)
}

func refs(row string, columns []Column) []string {
	return mapped(columns, func(c Column) string { return c.of(row) })
}

// Live is true of a row that is an entity: it has a key and is not soft-deleted.
func (t *Table) Live(row string) string {
	conditions := []string{t.keyed(row)}
	if t.SoftDelete.Unset != "" {
		conditions = append(conditions, t.holdsUnset(row))
	} else if t.SoftDelete.Name != "" {
		unset := "in ('0', 'false')"
		if !t.Dialect.Postgres {
			unset = "in ('0', '0.0', '-0.0', 'false')"
		} else if t.SoftDelete.Kind == Number {
			unset = "~ '^(-?0([.]0+)?|false)$'"
		}
		conditions = append(conditions, "coalesce(cast("+t.SoftDelete.of(row)+" as text), '0') "+unset)
	}
	return strings.Join(conditions, " and ")
}

// holdsUnset is true if the soft-delete column holds its Unset. PostgreSQL takes that time in the zone of
// whichever session wrote it, so there any zone will do.
func (t *Table) holdsUnset(row string) string {
	format := t.Dialect.Pick(
		"coalesce(%s::timestamptz between %s::timestamptz - interval '16 hours' and %[2]s::timestamptz + interval '16 hours', false)",
		"%s is %s")
	return fmt.Sprintf(format, t.SoftDelete.of(row), t.Literal(t.SoftDelete.Unset))
}

// SameKey is true on PostgreSQL if two rows have equal keys. It needs the search path in Operators.
func (t *Table) SameKey(a, b string) string {
	return strings.Join(mapped(t.Key, func(c Column) string { return c.compared(a) + " = " + c.compared(b) }), " and ")
}

// keyed is needed because SQLite allows NULL in a primary key.
func (t *Table) keyed(row string) string {
	if t.Dialect.Postgres {
		return "true"
	}
	return strings.Join(refs(row, t.Key), " is not null and ") + " is not null"
}

// ID is the row's entity id: its key as text, or a JSON array of a key's several columns.
func (t *Table) ID(row string) string {
	if len(t.Key) == 1 {
		return t.text(t.Key[0], row)
	}
	parts := mapped(t.Key, func(c Column) string {
		if t.Dialect.Postgres {
			return postgresKeyJSON(c, c.of(row))
		}
		return sqliteKeyJSON(c, c.of(row))
	})
	return "('[' || " + strings.Join(parts, " || ',' || ") + " || ']')"
}

// LiveID is the row's entity id, or null if it is not Live.
func (t *Table) LiveID(row string) string {
	return "(case when " + t.Live(row) + " then " + t.ID(row) + " end)"
}

// TenantID is the row's tenant, and empty if it has none.
func (t *Table) TenantID(row string) string {
	if t.Tenant.Name == "" {
		return "''"
	}
	return fmt.Sprintf("substr(coalesce(%s, ''), 1, %d)", t.text(t.Tenant, row), MaxChars)
}

func (t *Table) text(c Column, row string) string {
	if t.Dialect.Postgres {
		return postgresText(c, c.of(row))
	}
	return sqliteKeyText(c, c.of(row))
}

// State is the JSON object of the row's published columns.
func (t *Table) State(row string) string {
	value := sqliteJSON
	if t.Dialect.Postgres {
		value = postgresJSON
	}
	var parts []string
	for i, c := range t.Columns {
		var name strings.Builder
		encoder := json.NewEncoder(&name)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(c.Published()) // a string into memory cannot fail
		opening := ","
		if i == 0 {
			opening = "{"
		}
		parts = append(parts, t.Literal(opening+strings.TrimSpace(name.String())+":"), value(c, c.of(row)))
	}
	parts = append(parts, "'}'")
	if t.Dialect.Postgres {
		return "array_to_string(array[" + strings.Join(parts, ", ") + "], '', 'null')"
	}
	return balanced(parts, " || ")
}

// Changed is true if a published column differs between old and new in any byte.
func (t *Table) Changed() string { return t.Differ(t.Columns) }

// Differ is true if one of the columns differs between old and new in any byte.
func (t *Table) Differ(columns []Column) string {
	if t.Dialect.Postgres {
		return fmt.Sprintf("(not record_image_eq(row(%s), row(%s)))",
			strings.Join(refs("old", columns), ", "), strings.Join(refs("new", columns), ", "))
	}
	return balanced(mapped(columns, func(c Column) string { return c.of("old") + " is not " + c.of("new") + " collate binary" }), " or ")
}

// balanced joins parts as a tree, since SQLite limits an expression's depth.
func balanced(parts []string, operator string) string {
	if len(parts) <= 16 {
		return "(" + strings.Join(parts, operator) + ")"
	}
	half := len(parts) / 2
	return "(" + balanced(parts[:half], operator) + operator + balanced(parts[half:], operator) + ")"
}
