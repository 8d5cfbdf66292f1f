package store

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
)

var (
	sqliteTriggerSuffixes = []string{"_before_insert", "_insert", "_before_update", "_update", "_delete"}
	// sqliteTriggerName matches the triggers of any type in any feed.
	sqliteTriggerName = regexp.MustCompile(`_[0-9a-f]{16}(` + strings.Join(sqliteTriggerSuffixes, "|") + `)$`)
)

func (s *Store) inspectSQLite(ctx context.Context, q sqldb.Querier, track Track, force bool) (inspection, error) {
	type trigger struct{ name, sql string }
	found, err := sqldb.All(ctx, q, func(t *trigger) []any { return []any{&t.name, &t.sql} },
		`select name, sql from sqlite_master where type = 'trigger' and tbl_name = ?1 collate nocase order by rowid`, track.Table.Name)
	if err != nil {
		return inspection{}, err
	}
	var result inspection
	var create []string
	for i, definition := range s.sqliteTriggers(track) {
		name := s.captureName(track.Type) + sqliteTriggerSuffixes[i]
		// These two words in capitals, as SQLite stores them.
		want := trigger{name, "CREATE TRIGGER " + sqldb.Quote(name) + " " + definition}
		if !slices.ContainsFunc(found, func(t trigger) bool { return t.name == name }) {
			result.lost = fmt.Sprintf("a trigger on table %q has gone, as when a migration rebuilds the table", track.Table)
		}
		force = force || !slices.Contains(found, want)
		create = append(create, want.sql)
	}
	// SQLite fires the newest trigger first. If one of the host's changed the row again before ours saw
	// it, the events would be in the wrong order.
	ours := slices.IndexFunc(found, func(t trigger) bool { return strings.HasPrefix(t.name, s.captureName(track.Type)) })
	result.behind = slices.ContainsFunc(found[ours+1:], func(t trigger) bool { return !sqliteTriggerName.MatchString(t.name) })
	if force || result.behind {
		result.install = append(s.dropTriggers(track.Type), create...)
	}
	return result, nil
}

// sqliteTriggers returns the definitions in the order of sqliteTriggerSuffixes.
func (s *Store) sqliteTriggers(track Track) []string {
	w := sqliteWriter{Table: track.Table, entityType: track.Table.Literal(track.Type), history: track.History}
	trigger := func(when string, statements ...string) string {
		return when + " on " + w.Quoted() + " begin\n  " + strings.Join(statements, ";\n  ") + ";\nend"
	}
	// A row that replaced one with the same id and tenant is an update of that entity.
	replaced := fmt.Sprintf("(select c.value ->> 0 from %s and c.value ->> 0 = %s and c.value ->> 1 = %s)",
		w.collisions("insert"), w.LiveID("new"), w.TenantID("new"))
	return []string{
		trigger("before insert", w.noteCollisions("insert")...),
		trigger("after insert", w.deleteReplaced("insert"),
			w.change(replaced, w.TenantID("new"), w.LiveID("new"), w.TenantID("new"), "true", w.state()), w.forget("insert")),
		trigger("before update", w.noteCollisions("update")...),
		trigger("after update", w.deleteReplaced("update"),
			w.change(w.LiveID("old"), w.TenantID("old"), w.LiveID("new"), w.TenantID("new"), w.Changed(), w.state()), w.forget("update")),
		trigger("after delete", w.change(w.LiveID("old"), w.TenantID("old"), "null", "null", "true", "null"), w.forgetDeleted()),
	}
}

// sqliteWriter writes the statements of one table's triggers.
type sqliteWriter struct {
	*table.Table
	entityType string // as a constant
	history    bool
}

func (w sqliteWriter) state() string {
	if !w.history {
		return "null"
	}
	return w.State("new")
}

// standIns is a FROM list that keeps a trigger working when a column is dropped. SQLite looks a name up
// from the innermost query outwards, so in a subquery new.x is the row's value while the column exists,
// and this null once it does not. Otherwise DROP COLUMN, or every write after a rebuild, would fail.
func (w sqliteWriter) standIns(rows ...string) string {
	names := table.Names(w.Used())
	for _, c := range slices.Concat(w.Unique...) {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	var nulls, from []string
	for _, name := range slices.Compact(names) {
		nulls = append(nulls, "null as "+sqldb.Quote(name))
	}
	for _, row := range rows {
		from = append(from, "(select "+strings.Join(nulls, ", ")+") as "+row)
	}
	return strings.Join(from, ", ")
}

// change takes the values for the view changes, after the type.
func (w sqliteWriter) change(values ...string) string {
	return fmt.Sprintf(w.Dialect.Q("insert into outfeed.changes select %s, (select %s) from %s"),
		w.entityType, strings.Join(values, "), (select "), w.standIns("old", "new"))
}

// colliding selects, as t, the entities that share a unique value with the new row.
func (w sqliteWriter) colliding() string {
	var indexes []string
	for _, index := range w.Unique {
		var equal []string
		for _, c := range index {
			equal = append(equal, fmt.Sprintf("t.%s = new.%[1]s collate %s", sqldb.Quote(c.Name), sqldb.Quote(c.Collation)))
		}
		indexes = append(indexes, strings.Join(equal, " and "))
	}
	if w.HasRowID() {
		// Before an insert, a rowid that is yet to be chosen reads as -1. Such a row must be found afterwards too.
		indexes = append(indexes, "t."+sqldb.Quote(w.Key[0].Name)+" = -1")
	}
	return fmt.Sprintf("%s t where (%s) and %s", w.Quoted(), strings.Join(indexes, " or "), w.Live("t"))
}

func (w sqliteWriter) noteCollisions(operation string) []string {
	from := w.colliding()
	if operation == "update" {
		from += " and " + w.ID("t") + " is not " + w.ID("old")
	}
	return []string{w.forget(operation), fmt.Sprintf(
		w.Dialect.Q("insert into outfeed.collisions select %s, '%s', entities from (select (select json_group_array(json_array(%s, %s)) from %s) as entities from %s limit 1) where entities <> '[]'"),
		w.entityType, operation, w.ID("t"), w.TenantID("t"), from, w.standIns("old", "new", "t"))}
}

// collisions selects, as c, what noteCollisions found.
func (w sqliteWriter) collisions(operation string) string {
	return fmt.Sprintf(w.Dialect.Q("outfeed.collisions n, json_each(n.entities) c where n.entity_type = %s and n.operation = '%s'"), w.entityType, operation)
}

// deleteReplaced emits "deleted" for the entities that collided and are no longer there.
func (w sqliteWriter) deleteReplaced(operation string) string {
	return fmt.Sprintf(w.Dialect.Q("insert into outfeed.changes (entity_type, old_id, old_tenant) select %s, c.value ->> 0, c.value ->> 1 from %s"+
		" and not (select exists (select 1 from %s and %s = c.value ->> 0 and %s = c.value ->> 1) from %s)"),
		w.entityType, w.collisions(operation), w.colliding(), w.ID("t"), w.TenantID("t"), w.standIns("new", "t"))
}

func (w sqliteWriter) forget(operation string) string {
	return fmt.Sprintf(w.Dialect.Q("delete from outfeed.collisions where entity_type = %s and operation = '%s'"), w.entityType, operation)
}

// forgetDeleted is for recursive_triggers, under which a replaced row does fire the delete trigger.
func (w sqliteWriter) forgetDeleted() string {
	return fmt.Sprintf(w.Dialect.Q("update outfeed.collisions set entities = (select json_group_array(json(value)) from json_each(entities)"+
		" where value ->> 0 is not (select (select %s) from %s)) where entity_type = %s"), w.ID("old"), w.standIns("old"), w.entityType)
}
