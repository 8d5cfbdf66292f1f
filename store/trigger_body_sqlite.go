package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// sqliteTriggers returns the definitions in the order of sqliteTriggerSuffixes. The last one fires first.
func (s sqliteTracks) sqliteTriggers(track Track) []string {
	w := sqliteWriter{Table: track.Table, entityType: track.Table.Literal(track.Type), history: track.History}
	trigger := func(when string, statements ...string) string {
		return when + " on " + w.Quoted() + " begin\n  " + strings.Join(statements, ";\n  ") + ";\nend"
	}
	ofUnique, ofUsed := w.of(w.uniqueColumns()), w.of(table.Names(w.Used()))
	if w.history {
		ofUsed = ""
	}
	return []string{
		trigger("before insert", w.noteCollisions("insert")...),
		trigger("after insert", w.deleteReplaced("insert"), w.inserted(), w.forget("insert")),
		trigger("before update"+ofUnique, w.noteCollisions("update")...),
		trigger("after update"+ofUnique, w.moved()),
		trigger("after update"+ofUsed, w.updated()),
		trigger("after update"+ofUnique, w.deleteReplaced("update"), w.forget("update")),
		trigger("after delete", w.deleted(), w.forgetDeleted()),
	}
}

// of limits a trigger to the updates that set one of the columns. SQLite compiles a statement's triggers
// with it, which costs more than running them, and leaves out those that cannot fire.
func (w sqliteWriter) of(names []string) string {
	if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(w.Generated, name) }) {
		return ""
	}
	var quoted []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		quoted = append(quoted, sqldb.Quote(name))
	}
	return " of rowid, oid, _rowid_, " + strings.Join(quoted, ", ")
}

// uniqueColumns returns those through which a write can collide with another row. The key is among them.
func (w sqliteWriter) uniqueColumns() []string {
	var names []string
	for _, c := range slices.Concat(w.Unique...) {
		names = append(names, c.Name)
	}
	for _, index := range w.Indexes {
		names = append(names, index.Columns...)
	}
	return names
}

// sqliteWriter writes the statements of one table's triggers.
type sqliteWriter struct {
	*table.Table
	entityType string // as a constant
	history    bool
}

// standIns is a FROM list that keeps a trigger working when a column is dropped. SQLite looks a name up
// from the innermost query outwards, so in a subquery new.x is the row's value while the column exists,
// and this null once it does not. Otherwise DROP COLUMN, or every write after a rebuild, would fail.
func (w sqliteWriter) standIns(rows ...string) string {
	row := nulls(append(table.Names(w.Used()), w.uniqueColumns()...), table.Names(w.Where.Columns)...)
	var from []string
	for _, name := range rows {
		from = append(from, row+" as "+name)
	}
	return strings.Join(from, ", ")
}

// nulls is a row with columns of these names. Those in lost hold table.Lost.
func nulls(names []string, lost ...string) string {
	var columns []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		value := "null"
		if slices.Contains(lost, name) {
			value = table.Lost
		}
		columns = append(columns, value+" as "+sqldb.Quote(name))
	}
	return "(select " + strings.Join(columns, ", ") + ")"
}

// compareKey joins a comparison for each column of the key, in the collation of the key's index.
// operands gets the column's place and quoted name.
func (w sqliteWriter) compareKey(operands func(i int, name string) string) string {
	names := table.Names(w.Key)
	collations := slices.Repeat([]table.Collated{{Collation: "BINARY"}}, len(names))
	for _, index := range w.Unique {
		if slices.EqualFunc(index, names, func(c table.Collated, name string) bool { return c.Name == name }) {
			collations = index
		}
	}
	var conditions []string
	for i, name := range names {
		conditions = append(conditions, operands(i, sqldb.Quote(name))+" collate "+sqldb.Quote(collations[i].Collation))
	}
	return strings.Join(conditions, " and ")
}

// oldRow has the expressions for what a change replaced. fields is needed only with changes.
type oldRow struct{ id, tenant, changed, fields string }

// view takes the type's changes.
func (w sqliteWriter) view() string {
	if w.Changes {
		return w.Dialect.Q("outfeed.detailed_changes")
	}
	return w.Dialect.Q("outfeed.changes")
}

// change selects a row for the view. It leads to what the table holds under the key of row, and not to
// new, since a trigger of the host's may have fired first and written the row again.
func (w sqliteWriter) change(old oldRow, row string, standIns ...string) string {
	where := w.compareKey(func(_ int, name string) string { return "t." + name + " = " + row + "." + name })
	from := " from " + w.Quoted() + " t where " + where
	tenant, state := "''", "null"
	if w.Tenant.Name != "" {
		tenant = w.TenantID("t") + from
	}
	if w.history {
		state = w.State("t") + from
	}
	values := []string{old.id, old.tenant, w.LiveID("t") + from, tenant, old.changed, state}
	if w.Changes {
		values = append(values, old.fields)
	}
	for i, value := range values {
		if !slices.Contains([]string{"''", "null", "true", "false"}, value) {
			values[i] = "(select " + value + ")"
		}
	}
	return fmt.Sprintf("insert into %s select %s, %s from %s", w.view(), w.entityType, strings.Join(values, ", "), w.standIns(standIns...))
}

func (w sqliteWriter) inserted() string {
	// A row that replaced one with the same id and tenant is an update of that entity.
	replaced := fmt.Sprintf(" from %s and c.value ->> 0 = %s and c.value ->> 1 = %s", w.collisions("insert"), w.LiveID("new"), w.TenantID("new"))
	return w.change(oldRow{"c.value ->> 0" + replaced, w.TenantID("new"), "true", w.notedFields() + replaced}, "new", "new", "t")
}

// updated is the change for the old key. With history it is needed even if old and new agree, since they
// do not show what a BEFORE trigger wrote.
func (w sqliteWriter) updated() string {
	change := w.change(oldRow{w.LiveID("old"), w.TenantID("old"), w.Changed(), w.Fields("old", "new")}, "old", "old", "new", "t")
	return fmt.Sprintf("%s where (select %t or %s)", change, w.history, w.Differ(w.Used()))
}

// moved is the change for the new key, if that differs.
func (w sqliteWriter) moved() string {
	sameKey := w.compareKey(func(_ int, name string) string { return "old." + name + " is new." + name })
	return w.change(oldRow{"null", "''", "true", "null"}, "new", "old", "new", "t") + " where (select not (" + sameKey + "))"
}

func (w sqliteWriter) deleted() string {
	return w.change(oldRow{w.LiveID("old"), w.TenantID("old"), "false", w.Fields("old", "")}, "old", "old", "t")
}
