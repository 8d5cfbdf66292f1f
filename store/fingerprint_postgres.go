package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// postgresPrint is filled by the function fingerprint in the migrations.
type postgresPrint struct {
	// Parts lists the table and its partitions, parents first.
	Parts []part `json:"parts,omitempty"`
	// Guest says that another role owns the trigger function.
	Guest bool `json:"guest,omitempty"`
	// Token changes when the server empties its unlogged tables.
	Token int64 `json:"token,omitempty"`
	// Written lists the partitions that were written to while the stored fingerprint lacked them.
	Written []int64 `json:"written,omitempty"`
}

type part struct {
	ID     int64 `json:"id"`
	Parent int64 `json:"parent,omitempty"`
	// File is 0 for a part that has partitions instead of rows. It begins as ID.
	File     int64 `json:"file,omitempty"`
	Unlogged bool  `json:"unlogged,omitempty"`
	// Row and Truncate are the xmin of each trigger, or 0 if it is missing.
	Row      int64 `json:"row,omitempty"`
	Truncate int64 `json:"truncate,omitempty"`
	Disabled bool  `json:"disabled,omitempty"`
	// Barred says that its owner may not run the trigger function, and Refused that this role may not
	// put a trigger on it.
	Barred  bool `json:"barred,omitempty"`
	Refused bool `json:"refused,omitempty"`
	// Captured says that it was created as a partition, with a row trigger that nobody has touched.
	Captured bool `json:"captured,omitempty"`
}

type postgresColumnPrint struct {
	// Version is the xmin of the column's row in the catalog.
	Version int64 `json:"version,omitempty"`
	// Default is the OID of its default, which each change of type renews.
	Default int64     `json:"default,omitempty"`
	Hidden  bool      `json:"hidden,omitempty"`
	Custom  typePrint `json:"custom,omitzero"`
}

// typePrint covers a type that is not PostgreSQL's own, and all types within it.
type typePrint struct {
	Names      string            `json:"names"`
	Labels     map[string]string `json:"labels,omitempty"`
	Attributes string            `json:"attributes,omitempty"`
}

func (s postgresTracks) readFingerprints(ctx context.Context, q sqldb.Querier, tracks []Track) ([]fingerprint, error) {
	const query = `select coalesce(outfeed.fingerprint(a ->> 0, a ->> 1, a ->> 2, a ->> 3, a ->> 4, a ->> 5, a ->> 6, a ->> 7, a ->> 8)::text, '{}')
		from json_array_elements($1::text::json) with ordinality t (a, n) order by n`
	arguments := make([][]string, len(tracks))
	for i, t := range tracks {
		asked := t.Table.Asked()
		row, truncate := s.triggerNames(t.Type)
		arguments[i] = []string{t.Type, asked.Schema, asked.Name, t.Table.Schema, t.Table.Name, s.db.Schema, s.captureName(t.Type), row, truncate}
	}
	texts, err := sqldb.Column[string](ctx, q, s.db.Q(query), toJSON(arguments))
	if err != nil {
		return nil, err
	}
	all := make([]fingerprint, len(texts))
	for i, text := range texts {
		if err := json.Unmarshal([]byte(text), &all[i]); err != nil {
			return nil, fmt.Errorf("reading the fingerprint of type %q: %w", tracks[i].Type, err)
		}
	}
	return all, nil
}

func (f postgresPrint) disabled() bool {
	return slices.ContainsFunc(f.Parts, func(p part) bool { return p.Disabled })
}

// limited reports whether this role lacks a right that changing the triggers needs.
func (f postgresPrint) limited() bool {
	return f.Guest || slices.ContainsFunc(f.Parts, func(p part) bool { return p.Refused })
}

func (f postgresPrint) partsByID() map[int64]part {
	parts := make(map[int64]part, len(f.Parts))
	for _, p := range f.Parts {
		parts[p.ID] = p
	}
	return parts
}

func (postgresTracks) successor(c change, name string) string {
	was, found := c.was.column(name)
	i := slices.IndexFunc(c.now.Columns, func(now columnPrint) bool { return now.Number == was.Number })
	if !found || i < 0 || c.was.ID != c.now.ID {
		return ""
	}
	return c.now.Columns[i].Name
}

func (postgresTracks) findGap(c change, _, _ *table.Table, kept [][2]string) gap {
	if c.was.ID != c.now.ID {
		return wholeGap("the table has been restored, or another has taken its name")
	}
	rewritten := c.rewritten()
	for _, names := range kept {
		was, _ := c.was.column(names[0])
		now, _ := c.now.column(names[1])
		sameDefault := now.Default != 0 && now.Default == was.Default
		switch {
		case was.Type != now.Type:
			return wholeGap("column %q has another type", now.Name)
		case rewritten && was.Version != now.Version && !sameDefault:
			return wholeGap("column %q may have been rewritten", now.Name)
		case !now.Custom.extends(was.Custom):
			return wholeGap("the type of column %q has been altered", now.Name)
		}
	}
	return c.gapInParts()
}

// rewritten reports whether any of the rows have moved to a new file.
func (c change) rewritten() bool {
	known := c.was.partsByID()
	return slices.ContainsFunc(c.now.Parts, func(now part) bool {
		was, found := known[now.ID]
		if !found {
			return now.File != 0 && now.File != now.ID
		}
		return was.File != now.File
	})
}

// extends reports whether every value of the earlier type still prints the same.
func (t typePrint) extends(earlier typePrint) bool {
	for id, label := range earlier.Labels {
		if t.Labels[id] != label {
			return false
		}
	}
	return t.Attributes == earlier.Attributes
}

func (c change) gapInParts() (g gap) {
	known, present := c.was.partsByID(), c.now.partsByID()
	captured := map[int64]bool{}
	for _, now := range c.now.Parts {
		was, found := known[now.ID]
		captured[now.ID] = found || now.Captured && captured[now.Parent]
		touched := found && (was.Row != now.Row || was.Truncate != now.Truncate)
		switch {
		case now.File == 0:
		case touched && now.Parent == 0:
			return wholeGap("a trigger has been disabled or replaced")
		case touched:
			g.add(gap{cause: "a partition has been without a trigger", vanished: true, partitions: []int64{now.ID}})
		case !captured[now.ID]:
			g.add(gap{cause: "a table has been attached", vanished: slices.Contains(c.now.Written, now.ID), partitions: []int64{now.ID}})
		case was.Truncate == 0 && now.File != cmp.Or(was.File, now.ID):
			g.add(gap{cause: "a partition may have been truncated", vanished: true})
		}
		if (was.Unlogged || now.Unlogged) && c.was.Token != c.now.Token {
			g.add(gap{cause: "an unlogged partition has been emptied", vanished: true})
		}
	}
	left := slices.Clone(c.now.Written)
	for _, was := range c.was.Parts {
		left = append(left, was.ID)
	}
	if slices.ContainsFunc(left, func(id int64) bool { return present[id].ID == 0 }) {
		g.add(gap{cause: "a partition has been detached or dropped", vanished: true})
	}
	return g
}

// knownFunction tells the row trigger which partitions the stored fingerprint has. Unlike the trigger,
// it can be replaced without waiting for the table's writers.
func (s postgresTracks) knownFunction(entityType string) string {
	return sqldb.Quote(s.db.Schema) + "." + s.captureName(entityType) + "_knows"
}

// notePartition is the statement with which the row trigger of a partitioned table begins.
func (s postgresTracks) notePartition(t Track) string {
	if !t.Table.Partitioned {
		return ""
	}
	return fmt.Sprintf(`
  if not %s(tg_relid) then
    insert into %s.new_partitions (entity_type, partition) values (%s, tg_relid) on conflict do nothing;
  end if;`, s.knownFunction(t.Type), sqldb.Quote(s.db.Schema), t.Table.Literal(t.Type))
}

// install has a plan that was made before the DDL had its locks. A change that the host committed in between
// would become part of the new fingerprint unnoticed, so then the result is ErrBusy. Replacing a trigger
// hides even that, except from a cursor: it still sees the older row, whose xmax tells who replaced it.
func (s postgresTracks) install(ctx context.Context, tx sqldb.Querier, p plan) (fingerprint, error) {
	row, truncate := s.triggerNames(p.want.Type)
	ids := p.now.partIDs()
	statements := []string{fmt.Sprintf(`declare replaced cursor for
		select tgrelid::bigint, xmin::text::bigint from pg_catalog.pg_trigger
		where tgrelid = any ('{%s}'::oid[]) and tgname in ('%s', '%s') and xmax = pg_current_xact_id()::xid`, joinIDs(ids), row, truncate)}
	if err := sqldb.ExecAll(ctx, tx, append(statements, s.statements(p)...)...); err != nil {
		return fingerprint{}, err
	}
	replaced, err := sqldb.All(ctx, tx, func(v *triggerVersion) []any { return []any{&v.part, &v.xmin} }, `fetch all from replaced`)
	if err != nil {
		return fingerprint{}, err
	}
	after, err := s.fingerprint(ctx, tx, p.want)
	if err == nil && !p.now.undisturbed(after, replaced) {
		return after, ErrBusy
	}
	return after, err
}

func (s postgresTracks) statements(p plan) []string {
	return slices.Concat(p.install, s.rememberPartitions(p, p.now.partIDs()))
}

func (f postgresPrint) partIDs() []int64 {
	ids := make([]int64, len(f.Parts))
	for i, part := range f.Parts {
		ids[i] = part.ID
	}
	return ids
}

func (s postgresTracks) rememberPartitions(p plan, known []int64) []string {
	t := p.want
	switch {
	case t.Table.Partitioned:
	case p.stored.Table != nil && p.stored.Table.Partitioned:
		return s.forgetPartitions(t)
	default:
		return nil
	}
	statements := []string{
		fmt.Sprintf(s.db.Q(`delete from outfeed.new_partitions where entity_type = %s and partition = any ('{%s}'::oid[])`),
			t.Table.Literal(t.Type), joinIDs(p.now.Written)),
		s.db.Q(`insert into outfeed.unlogged_token select outfeed.random_token() where not exists (select from outfeed.unlogged_token)`),
	}
	if p.now.Guest {
		return statements
	}
	const knows = `create or replace function %s(oid) returns boolean language sql immutable return $1 = any ('{%s}'::oid[])`
	return append(statements, fmt.Sprintf(knows, s.knownFunction(t.Type), joinIDs(known)))
}

func (s postgresTracks) forgetPartitions(t Track) []string {
	return []string{
		"drop function if exists " + s.knownFunction(t.Type),
		s.db.Q(`delete from outfeed.new_partitions where entity_type = `) + t.Table.Literal(t.Type),
	}
}

type triggerVersion struct{ part, xmin int64 }

// undisturbed reports whether after differs from f by no more than this transaction's triggers.
func (f fingerprint) undisturbed(after fingerprint, replaced []triggerVersion) bool {
	ours := func(id, was, now int64) bool {
		return was == now || was == 0 || slices.Contains(replaced, triggerVersion{id, was})
	}
	samePart := func(a, b part) bool {
		return a.ID == b.ID && a.File == b.File && ours(a.ID, a.Row, b.Row) && ours(a.ID, a.Truncate, b.Truncate)
	}
	return f.Table == after.Table && f.Rest == after.Rest && reflect.DeepEqual(f.Columns, after.Columns) &&
		slices.EqualFunc(f.Parts, after.Parts, samePart)
}

// narrowGap leaves out the partitions that have no page.
func (postgresTracks) narrowGap(ctx context.Context, tx sqldb.Querier, g gap) (_ gap, err error) {
	if len(g.partitions) == 0 {
		return g, nil
	}
	const filled = `select id from unnest('{%s}'::bigint[]) id where pg_catalog.pg_relation_size(id::oid) is distinct from 0`
	g.partitions, err = sqldb.Column[int64](ctx, tx, fmt.Sprintf(filled, joinIDs(g.partitions)))
	return g, err
}
