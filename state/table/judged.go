package table

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Queries name tables and columns, and a migration can give a published name to something private. So each
// read of a pattern's type checks, in the same statement, that this has not happened since the pattern looked.

// ErrUnjudged means that a pattern must look at the table again before it is read. It is an ErrLocked.
var ErrUnjudged = fmt.Errorf("a pattern has yet to look at a change to the table: %w", ErrLocked)

// Judged is a table as it was when a pattern chose its columns, in the stored form. It is empty without a pattern.
type Judged string

type judgedTable struct {
	Name
	ID      int64          `json:"id"`
	Numbers map[string]int `json:"numbers"`
}

// Judged is the same for two listings unless the choice of columns must be made again.
func (l Listed) Judged() Judged {
	j := judgedTable{Name: l.Name, ID: l.ID, Numbers: map[string]int{}}
	for _, c := range l.Columns {
		j.Numbers[c.Name] = c.Number
	}
	text, _ := json.Marshal(j) // strings and numbers cannot fail
	return Judged(text)
}

// table matches no real one if the text is garbled.
func (j Judged) table() (t judgedTable) {
	_ = json.Unmarshal([]byte(j), &t)
	return t
}

// guard writes the SQL that compares a table with what a pattern has judged.
type guard interface {
	// asJudged is true unless a published name may have passed to a private table or column.
	asJudged(t *Table, j judgedTable) string
	// require is true, or raises an error if the condition is not.
	require(condition string) string
}

// guarded adds the check to a query that has no WHERE.
func (t *Table) guarded(query string) string {
	if t.Judged == "" {
		return query
	}
	return query + " where " + t.dialect().require(t.dialect().asJudged(t, t.Judged.table()))
}

// Unjudged reports whether reads fail until the pattern has looked again. It is false if that cannot be told.
func (t *Table) Unjudged(ctx context.Context, q sqldb.Querier) bool {
	if t.Judged == "" {
		return false
	}
	var fine bool
	err := q.QueryRowContext(ctx, "select ("+t.dialect().asJudged(t, t.Judged.table())+") is true").Scan(&fine)
	return err == nil && !fine
}

// UnlessExposed is an expression for a trigger on PostgreSQL. It is null while a private column has a published name.
func (t *Table) UnlessExposed(expression string) string {
	exposed := t.exposed(t.Judged.table())
	if len(exposed) == 0 {
		return expression
	}
	return "(case when (" + strings.Join(exposed, " or ") + ") is not true then " + expression + " end)"
}

// exposed has a condition for each private column on PostgreSQL, which is true if it has a published name now.
// Unlike a query on the catalog, the function is up to date in any snapshot.
func (t *Table) exposed(j judgedTable) (conditions []string) {
	const name = "(pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::pg_catalog.regclass, '%d', %d)).object_names[3] in (%s)"
	public := slices.Concat(PublishedNames(t.Columns), t.Dropped)
	read := strings.Join(mapped(Names(t.Columns), t.Literal), ", ")
	for _, column := range slices.Sorted(maps.Keys(j.Numbers)) {
		if !slices.Contains(public, column) {
			conditions = append(conditions, fmt.Sprintf(name, j.ID, j.Numbers[column], read))
		}
	}
	return conditions
}

func (postgres) asJudged(t *Table, j judgedTable) string {
	replaced := fmt.Sprintf("pg_catalog.to_regclass(%s)::pg_catalog.oid <> '%d'", t.Literal(t.Quoted()), j.ID)
	return "(" + strings.Join(append(t.exposed(j), replaced), " or ") + ") is not true"
}

func (postgres) require(condition string) string {
	return "(case when " + condition + " then 'true' else 'a pattern has yet to look at this table' end)::boolean"
}

// asJudged allows only new columns, since on SQLite nothing but its place tells a column from another.
func (sqlite) asJudged(t *Table, j judgedTable) string {
	numbers, _ := json.Marshal(j.Numbers) // strings and numbers cannot fail
	const same = `(select name from sqlite_master where rowid = %d) is %s and not exists
		(select key, value from json_each(%s) except select name, cid from pragma_table_xinfo(%[2]s))`
	return fmt.Sprintf(same, j.ID, t.Literal(t.Name), t.Literal(string(numbers)))
}

func (sqlite) require(condition string) string { return "json(iif(" + condition + ", '1', 'no'))" }
