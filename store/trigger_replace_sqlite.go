package store

import (
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// REPLACE deletes rows without firing their triggers. So the entities that a write collides with are
// noted just before it, each as [id, tenant, key…, fields], and looked for again just after it.

// colliding returns expressions that each select result from some of the entities, as t, that meet
// condition and share a unique value with the new row.
func (w sqliteWriter) colliding(result, condition string) []string {
	search := func(shared string) string {
		return fmt.Sprintf("(select %s from %s t where (%s) and %s and %s)", result, w.Quoted(), shared, w.Live("t"), condition)
	}
	var plain []string
	for _, index := range w.Unique {
		var equal []string
		for _, c := range index {
			equal = append(equal, fmt.Sprintf("t.%s = new.%[1]s collate %s", sqldb.Quote(c.Name), sqldb.Quote(c.Collation)))
		}
		plain = append(plain, strings.Join(equal, " and "))
	}
	searches := []string{search(strings.Join(plain, " or "))}
	for _, index := range w.Indexes {
		// Once the index is dropped, the search would read the whole table, and its expressions might fail.
		searches = append(searches, fmt.Sprintf("(select %s from %s where exists (select 1 from sqlite_master where name = %s))",
			search(sharesEntry(index)), nulls(append([]string{""}, index.Columns...)), w.Literal(index.Name)))
	}
	return searches
}

// sharesEntry is true of a row whose entry in the index equals that of the new row.
func sharesEntry(index table.Index) string {
	columns := []string{"null"}
	for _, name := range index.Columns {
		columns = append(columns, fmt.Sprintf("new.%s as %[1]s", sqldb.Quote(name)))
	}
	conditions := []string{"(" + index.Where + ")"}
	for _, term := range index.Terms {
		conditions = append(conditions, fmt.Sprintf("(%s) = (select %[1]s from (select %s) where (%s)) collate %s",
			term.SQL, strings.Join(columns, ", "), index.Where, sqldb.Quote(term.Collation)))
	}
	return strings.Join(conditions, " and ")
}

func (w sqliteWriter) noteCollisions(operation string) []string {
	condition := "true"
	if operation == "update" {
		condition = w.ID("t") + " is not " + w.ID("old")
	}
	note := []string{w.ID("t"), w.TenantID("t")}
	for _, c := range w.Key {
		note = append(note, fmt.Sprintf("iif(typeof(t.%s) in ('integer', 'text'), t.%[1]s, null)", sqldb.Quote(c.Name)))
	}
	if w.Changes {
		note = append(note, w.Fields("t", "new"))
	}
	insert := w.Dialect.Q("insert into outfeed.collisions select %s, %s, entities from (select %s as entities from %s limit 1) where entities <> '[]'")
	statements := []string{w.forgetAbandoned(operation)}
	for _, search := range w.colliding("json_group_array(json_array("+strings.Join(note, ", ")+"))", condition) {
		statements = append(statements, fmt.Sprintf(insert, w.entityType, w.writeName(operation), search, w.standIns("old", "new", "t")))
	}
	return statements
}

// collisions selects, as c, what noteCollisions found.
func (w sqliteWriter) collisions(operation string) string {
	return fmt.Sprintf(w.Dialect.Q("outfeed.collisions n, json_each(n.entities) c where n.entity_type = %s and n.operation = %s"), w.entityType, w.writeName(operation))
}

// notedFields selects the fields of c, for a type with changes.
func (w sqliteWriter) notedFields() string { return fmt.Sprintf("c.value ->> %d", 2+len(w.Key)) }

// deleteReplaced emits "deleted" for the entities that collided and are no longer there. It looks by
// key, since a trigger of the host's may have moved a row out of the way. A key that JSON cannot hold is
// sought where it was found.
func (w sqliteWriter) deleteReplaced(operation string) string {
	noted := fmt.Sprintf("%s = c.value ->> 0 and %s = c.value ->> 1", w.ID("t"), w.TenantID("t"))
	hasKey := w.compareKey(func(i int, name string) string { return fmt.Sprintf("t.%s = (c.value ->> %d)", name, i+2) })
	searches := []string{fmt.Sprintf("(select 1 from %s t where %s and %s and %s)", w.Quoted(), hasKey, w.Live("t"), noted)}
	if !w.HasRowID() {
		searches = append(searches, w.colliding("1", noted)...)
	}
	columns, values := "entity_type, old_id, old_tenant", w.entityType+", c.value ->> 0, c.value ->> 1"
	if w.Changes {
		columns += ", fields"
		values += ", " + w.notedFields()
	}
	return fmt.Sprintf("insert into %s (%s) select distinct %s from %s and not (select coalesce(%s, 0) from %s)",
		w.view(), columns, values, w.collisions(operation), strings.Join(searches, ", "), w.standIns("new", "t"))
}

func (w sqliteWriter) forget(operation string) string {
	return fmt.Sprintf(w.Dialect.Q("delete from outfeed.collisions where entity_type = %s and operation = %s"), w.entityType, w.writeName(operation))
}

// forgetAbandoned removes the notes of writes that were ignored or became upserts. Those of the latest
// updates stay, since this one may be nested in them.
func (w sqliteWriter) forgetAbandoned(operation string) string {
	if operation == "insert" {
		return w.forget(operation)
	}
	const updates = "outfeed.collisions where entity_type = %[1]s and operation <> 'insert'"
	return fmt.Sprintf(w.Dialect.Q("delete from "+updates+" and rowid <= (select rowid from "+updates+" order by rowid desc limit 1 offset 16)"), w.entityType)
}

// writeName is what a write's notes are kept under. An update has a name of its own, because a foreign key's
// action can nest others in it. Time stands still during a statement.
func (w sqliteWriter) writeName(operation string) string {
	if operation == "insert" {
		return "'insert'"
	}
	return fmt.Sprintf("(select (select julianday('now') || ' ' || coalesce(%s, '')) from %s as old)", w.ID("old"), nulls(table.Names(w.Key)))
}

// forgetDeleted is for recursive_triggers, under which a replaced row does fire the delete trigger.
func (w sqliteWriter) forgetDeleted() string {
	return fmt.Sprintf(w.Dialect.Q("update outfeed.collisions set entities = (select json_group_array(json(value)) from json_each(entities)"+
		" where value ->> 0 is not (select (select %s) from %s)) where entity_type = %s"), w.ID("old"), w.standIns("old"), w.entityType)
}
