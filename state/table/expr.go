package table

import (
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/changes"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// MaxChars is the length at which an event's entity id and tenant are cut.
const MaxChars = 65535

// In the expressions below, row is a table's alias, or old or new in a trigger. On PostgreSQL they
// depend on the settings in [Table.OutputSettings].

// Literal quotes text as a string constant.
func (t *Table) Literal(text string) string { return t.dialect().literal(text) }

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

// Live is true of a row that is an entity: it has a key, is not soft-deleted, and meets the predicate.
func (t *Table) Live(row string) string {
	conditions := []string{t.dialect().keyed(t.Key, row)}
	if t.SoftDelete.Name != "" {
		conditions = append(conditions, t.dialect().unset(t.SoftDelete, row))
	}
	if t.Where.Text != "" {
		conditions = append(conditions, t.Meets(row))
	}
	return strings.Join(conditions, " and ")
}

// ID is the row's entity id: its key as text, or a JSON array of a key's several columns.
func (t *Table) ID(row string) string {
	if len(t.Key) == 1 {
		return t.dialect().keyText(t.Key[0], t.Key[0].of(row))
	}
	parts := mapped(t.Key, func(c Column) string { return t.dialect().keyJSON(c, c.of(row)) })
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
	return fmt.Sprintf("substr(coalesce(%s, ''), 1, %d)", t.dialect().keyText(t.Tenant, t.Tenant.of(row)), MaxChars)
}

// State is the JSON object of the row's published columns.
func (t *Table) State(row string) string {
	var parts []string
	opening := "{"
	for _, c := range t.Columns {
		parts = append(parts, t.Literal(opening+c.jsonName()+":"), t.dialect().json(c, c.of(row)))
		opening = ","
	}
	return t.dialect().concat(append(parts, "'}'"))
}

// jsonName is the published name as a JSON string.
func (c Column) jsonName() string {
	entry := changes.Entry(c.Published())
	return entry[1 : len(entry)-1]
}

// Changed is true if a published column differs between old and new in any byte.
func (t *Table) Changed() string { return t.Differ(t.Columns) }

// Differ is true if one of the columns differs between old and new in any byte.
func (t *Table) Differ(columns []Column) string { return t.dialect().differ(columns, "old", "new") }
