package feed

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/outfeed/outfeed/state/table"
)

// HostTable is a table of the feed's database, with what is published of it.
type HostTable struct {
	// Name has the schema in front, on PostgreSQL.
	Name string
	// Types holds the types that track it. Without any, the whole table is private.
	Types []Tracking
	// Private lists the columns that no event shows: not in state, nor as the entity's id or the tenant.
	Private []string
	// Warnings says why a pattern has skipped the table, or some of it.
	Warnings []string
}

// Tables returns the host's tables by name, and the tracked ones that have gone. It writes nothing, and
// waits for no lock on them.
func (f *Feed) Tables(ctx context.Context) ([]HostTable, error) {
	return shared(ctx, f.reads, func(ctx context.Context) ([]HostTable, error) {
		listed, err := f.store.HostTables(ctx)
		if err != nil {
			return nil, err
		}
		patterns, err := f.store.Patterns(ctx)
		if err != nil {
			return nil, err
		}
		checked, tracked, err := f.checkTracked(ctx)
		if err != nil {
			return nil, err
		}
		tables := map[table.Name]HostTable{}
		warnings := map[string][]string{}
		for _, w := range patterns.Warnings {
			warnings[w.Table] = append(warnings[w.Table], w.Message)
		}
		for _, l := range listed {
			tables[l.Name] = HostTable{Name: l.String(), Private: l.ColumnNames(), Warnings: warnings[l.String()]}
		}
		for i, h := range checked {
			name := h.Present.Current()
			t := tables[name]
			t.Name = name.String()
			t.Types = append(t.Types, tracked[i])
			shown := table.Names(slices.Concat(h.Present.Columns, h.Present.Key, []table.Column{h.Present.Tenant}))
			t.Private = slices.DeleteFunc(t.Private, func(column string) bool { return slices.Contains(shown, column) })
			tables[name] = t
		}
		return slices.SortedFunc(maps.Values(tables), func(a, b HostTable) int { return cmp.Compare(a.Name, b.Name) }), nil
	})
}
