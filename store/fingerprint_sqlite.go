package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// sqlitePrint relies on the order of sqlite_master. A new object comes last, and VACUUM moves all tables
// in front of all views and triggers.
type sqlitePrint struct {
	// Page is the table's root page, and Text a digest of the statement that created it.
	Page int64  `json:"page,omitempty"`
	Text string `json:"text,omitempty"`
	// Anchor is the rowid of one of the feed's views, which only VACUUM changes.
	Anchor int64 `json:"anchor,omitempty"`
	// Triggers holds the rowids of the type's triggers.
	Triggers map[string]int64 `json:"triggers,omitempty"`
	// mentions lists each column that the update trigger names, as often as it does, and Places has each
	// one's first place in that list. SQLite gives a column no lasting number, but rewrites triggers when
	// it renames one.
	mentions []string
	Places   map[string]int `json:"places,omitempty"`
}

// schemaObject is a row of sqlite_master.
type schemaObject struct {
	id, page               int64
	kind, name, owner, sql string
}

func (s sqliteTracks) readFingerprints(ctx context.Context, q sqldb.Querier, tracks []Track) ([]fingerprint, error) {
	anchor := s.db.Q("outfeed.changes")
	names := []string{anchor}
	for _, t := range tracks {
		names = append(names, t.Table.Asked().Name, t.Table.Name, s.updateTrigger(t.Type))
	}
	const query = `select rowid, coalesce(rootpage, 0), type, name, lower(tbl_name), coalesce(iif(type <> 'trigger' or name like '%update', sql, ''), '')
		from sqlite_master where lower(tbl_name) in (select lower(tbl_name) from sqlite_master where name in (select value from json_each(?1)))
		order by rowid`
	objects, err := sqldb.All(ctx, q, func(o *schemaObject) []any { return []any{&o.id, &o.page, &o.kind, &o.name, &o.owner, &o.sql} }, query, toJSON(names))
	if err != nil {
		return nil, err
	}
	tables, triggers, byOwner := map[string]schemaObject{}, map[string]schemaObject{}, map[string][]schemaObject{}
	var anchorID int64
	for _, o := range objects {
		byOwner[o.owner] = append(byOwner[o.owner], o)
		switch {
		case o.kind == "trigger":
			triggers[o.name] = o
		case o.page > 0 && o.kind == "table":
			tables[o.name] = o
		case o.name == anchor:
			anchorID = o.id
		}
	}

	all := make([]fingerprint, len(tracks))
	for i, t := range tracks {
		f := &all[i]
		for _, o := range byOwner[triggers[s.updateTrigger(t.Type)].owner] {
			if o.kind == "table" {
				f.Holder.Name = o.name
			}
		}
		for _, name := range []string{t.Table.Asked().Name, t.Table.Name, f.Holder.Name} {
			if root, found := tables[name]; found {
				f.Anchor = anchorID
				s.describe(f, t.Type, root, byOwner[root.owner])
				break
			}
		}
	}
	return all, addSQLiteColumns(ctx, q, all)
}

func (s sqliteTracks) updateTrigger(entityType string) string {
	return s.captureName(entityType) + "_update"
}

var newColumn = regexp.MustCompile(`new\."((?:[^"]|"")*)"`)

// describe takes a table with all of its objects.
func (s sqliteTracks) describe(f *fingerprint, entityType string, root schemaObject, objects []schemaObject) {
	f.Table.Name = root.name
	f.ID = root.id
	f.Page = root.page
	f.Text = digest(root.sql)
	f.Triggers = map[string]int64{}
	f.Places = map[string]int{}
	prefix := s.captureName(entityType)
	var rest strings.Builder
	for _, o := range objects {
		suffix, ours := strings.CutPrefix(o.name, prefix)
		if !ours {
			fmt.Fprintln(&rest, o.id, o.name, o.sql)
			continue
		}
		f.Triggers[suffix] = o.id
		if suffix != "_update" {
			continue
		}
		for i, match := range newColumn.FindAllStringSubmatch(o.sql, -1) {
			name := strings.ReplaceAll(match[1], `""`, `"`)
			f.mentions = append(f.mentions, name)
			if _, known := f.Places[name]; !known {
				f.Places[name] = i
			}
		}
	}
	f.Rest = digest(rest.String())
}

func addSQLiteColumns(ctx context.Context, q sqldb.Querier, all []fingerprint) error {
	const query = `select t.key, c.name, c.cid, lower(c.type) from json_each(?1) t, pragma_table_xinfo(t.value) c order by t.key, c.cid`
	names := make([]string, len(all))
	for i, f := range all {
		names[i] = f.Table.Name
	}
	type row struct {
		columnPrint
		of int
	}
	rows, err := sqldb.All(ctx, q, func(r *row) []any { return []any{&r.of, &r.Name, &r.Number, &r.Type} }, query, toJSON(names))
	for _, r := range rows {
		all[r.of].Columns = append(all[r.of].Columns, r.columnPrint)
	}
	return err
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

func (sqliteTracks) successor(c change, name string) string {
	i, known := c.was.Places[name]
	if !known || i >= len(c.now.mentions) || !c.now.has(c.now.mentions[i]) {
		return ""
	}
	return c.now.mentions[i]
}

func (sqliteTracks) findGap(c change, stored, want *table.Table, kept [][2]string) gap {
	// After a rebuild and a VACUUM, all that is left is another statement on another page.
	if c.now.ID != c.was.ID && c.now.ID > c.now.Anchor || c.now.Page != c.was.Page && c.now.Text != c.was.Text {
		return wholeGap("the table may have been rebuilt")
	}
	for suffix, id := range c.was.Triggers {
		if c.now.Triggers[suffix] == 0 || c.now.Anchor == c.was.Anchor && c.now.Triggers[suffix] > id {
			return wholeGap("a trigger has been dropped or replaced")
		}
	}
	for _, names := range kept {
		if c.addedAgain(names[0], names[1]) {
			return wholeGap("column %q has been replaced", names[1])
		}
	}
	if c.gainedIndex(stored, want) {
		return gap{cause: "a REPLACE may have deleted rows through a new index", vanished: true}
	}
	return gap{}
}

// gainedIndex reports whether want has a unique index that the triggers did not know.
func (c change) gainedIndex(stored, want *table.Table) bool {
	sameColumn := func(was, now table.Collated) bool {
		before, _ := c.was.column(was.Name)
		after, _ := c.now.column(now.Name)
		renamed := !c.now.has(was.Name) && before.Number == after.Number
		return was.Collation == now.Collation && (was.Name == now.Name || renamed)
	}
	for _, index := range want.Unique {
		if !slices.ContainsFunc(stored.Unique, func(known []table.Collated) bool { return slices.EqualFunc(known, index, sameColumn) }) {
			return true
		}
	}
	for _, index := range want.Indexes {
		if !slices.ContainsFunc(stored.Indexes, func(known table.Index) bool { return reflect.DeepEqual(known, index) }) {
			return true
		}
	}
	return false
}

// addedAgain finds a column that was dropped and added, since SQLite adds columns only at the end.
func (c change) addedAgain(wasName, nowName string) bool {
	was, _ := c.was.column(wasName)
	now, _ := c.now.column(nowName)
	overtaken := func(other columnPrint) bool {
		earlier, known := c.was.column(other.Name)
		return known && other.Number < now.Number && earlier.Number > was.Number
	}
	// The last column comes back to its own place, and only its spelling may differ.
	respelled := now.Number == len(c.now.Columns)-1 && c.now.Text != c.was.Text &&
		c.now.Table == c.was.Table && reflect.DeepEqual(c.now.Columns, c.was.Columns)
	return respelled || now.Type != was.Type || now.Number > was.Number || slices.ContainsFunc(c.now.Columns, overtaken)
}

func (s sqliteTracks) install(ctx context.Context, tx sqldb.Querier, p plan) (fingerprint, error) {
	if err := sqldb.ExecAll(ctx, tx, p.install...); err != nil {
		return fingerprint{}, err
	}
	return s.fingerprint(ctx, tx, p.want)
}

func (sqliteTracks) statements(p plan) []string { return p.install }

func (sqliteTracks) narrowGap(_ context.Context, _ sqldb.Querier, g gap) (gap, error) { return g, nil }
