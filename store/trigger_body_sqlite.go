package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// sqliteTriggers returns the definitions in the order of sqliteTriggerSuffixes.
func (s sqliteTracks) sqliteTriggers(track Track) []string {
	w := sqliteWriter{Table: track.Table, entityType: track.Table.Literal(track.Type), history: track.History}
	trigger := func(when string, statements ...string) string {
		return when + " on " + w.Quoted() + " begin\n  " + strings.Join(statements, ";\n  ") + ";\nend"
	}
	return []string{
		trigger("before insert", w.noteCollisions("insert")...),
		trigger("after insert", w.deleteReplaced("insert"), w.inserted(), w.forget("insert")),
		trigger("before update", w.noteCollisions("update")...),
		trigger("after update", w.deleteReplaced("update"), w.updated(), w.forget("update")),
		trigger("after delete", w.deleted(), w.forgetDeleted()),
	}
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
	names := table.Names(w.Used())
	for _, c := range slices.Concat(w.Unique...) {
		names = append(names, c.Name)
	}
	for _, index := range w.Indexes {
		names = append(names, index.Columns...)
	}
	var from []string
	for _, row := range rows {
		from = append(from, nulls(names)+" as "+row)
	}
	return strings.Join(from, ", ")
}

// nulls is a row with columns of these names.
func nulls(names []string) string {
	var columns []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		columns = append(columns, "null as "+sqldb.Quote(name))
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

// change selects a row for the view changes. It leads to what the table holds under a key, and not to
// new, since a trigger of the host's may have fired first and written the row again. key is a format
// for the value of a column.
func (w sqliteWriter) change(oldID, oldTenant, changed, key string) string {
	where := w.compareKey(func(_ int, name string) string { return "t." + name + " = " + fmt.Sprintf(key, name) })
	from := " from " + w.Quoted() + " t where " + where
	tenant, state := "''", "null"
	if w.Tenant.Name != "" {
		tenant = w.TenantID("t") + from
	}
	if w.history {
		state = w.State("t") + from
	}
	values := []string{oldID, oldTenant, w.LiveID("t") + from, tenant, changed, state}
	return fmt.Sprintf(w.Dialect.Q("insert into outfeed.changes select %s, (select %s) from %s"),
		w.entityType, strings.Join(values, "), (select "), w.standIns("old", "new", "t"))
}

func (w sqliteWriter) inserted() string {
	// A row that replaced one with the same id and tenant is an update of that entity.
	replaced := fmt.Sprintf("c.value ->> 0 from %s and c.value ->> 0 = %s and c.value ->> 1 = %s",
		w.collisions("insert"), w.LiveID("new"), w.TenantID("new"))
	return w.change(replaced, w.TenantID("new"), "true", "new.%s")
}

// updated has a change for the old key, and another for the new key if that differs. With history the
// first is needed even if old and new agree, since they do not show what a BEFORE trigger wrote.
func (w sqliteWriter) updated() string {
	change := w.change("iif(s.moved, null, "+w.LiveID("old")+")", w.TenantID("old"), w.Differ(w.Columns), "iif(s.moved, new.%[1]s, old.%[1]s)")
	sameKey := w.compareKey(func(_ int, name string) string { return "old." + name + " is new." + name })
	return fmt.Sprintf("%s, (select 0 as moved union all select 1) s where (select iif(s.moved, not (%s), %t or %s))",
		change, sameKey, w.history, w.Differ(w.Used()))
}

func (w sqliteWriter) deleted() string {
	return w.change(w.LiveID("old"), w.TenantID("old"), "false", "old.%s")
}
