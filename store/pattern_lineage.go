package store

import (
	"slices"

	"github.com/outfeed/outfeed/state/table"
)

// seenTable is what the patterns remember of a table, so that a rename makes nothing public.
type seenTable struct {
	table.Name
	Identity   string       `json:"identity"`
	Partitions []string     `json:"partitions,omitempty"`
	Columns    []seenColumn `json:"columns"`
	// Private holds the names under which it has been excluded, untracked, or tracked with a list of columns.
	Private []table.Name `json:"private,omitempty"`
	// Outside is the last name that it had while no pattern matched it.
	Outside table.Name `json:"outside,omitzero"`
}

type seenColumn struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
	// Private holds the names under which it has been private.
	Private []columnName `json:"private,omitempty"`
	// Serves holds the names under which it has been the tenant or the soft delete.
	Serves []string `json:"serves,omitempty"`
}

type columnName struct {
	Table  table.Name `json:"table"`
	Column string     `json:"column"`
}

// inherit returns each listed table with what was remembered of the tables that it may have been. Where
// the catalog leaves doubt, it inherits from all that fit.
func inherit(before []seenTable, now []table.Listed) []seenTable {
	byName, byIdentity := map[table.Name]int{}, map[string]int{}
	for i, was := range before {
		byName[was.Name] = i
		byIdentity[was.Identity] = i
		for _, partition := range was.Partitions {
			byIdentity[partition] = i
		}
	}
	all := make([]seenTable, len(now))
	lives := make([]bool, len(before))
	var newcomers []int
	for n, l := range now {
		all[n] = seenTable{Name: l.Name, Identity: l.Identity, Partitions: l.Partitions}
		for _, c := range l.Columns {
			all[n].Columns = append(all[n].Columns, seenColumn{Name: c.Name, Number: c.Number})
		}
		same, identified := byIdentity[l.Identity]
		identified = identified && (l.Lasting || before[same].Name == l.Name || before[same].resembles(l))
		if identified {
			all[n].inheritFrom(before[same], l)
			lives[same] = true
		}
		namesake, named := byName[l.Name]
		if named && (!identified || namesake != same) {
			all[n].inheritFrom(before[namesake], l)
			lives[namesake] = true
		}
		if !identified && !named {
			newcomers = append(newcomers, n)
		}
	}
	// A restore, or a VACUUM on SQLite, takes away the identity of a table that was also renamed.
	for i, was := range before {
		for _, n := range newcomers {
			if !lives[i] && slices.Equal(was.columnNames(), now[n].ColumnNames()) {
				all[n].inheritFrom(was, now[n])
			}
		}
	}
	return all
}

func (t seenTable) columnNames() []string {
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = c.Name
	}
	return names
}

// resembles reports whether l has most of t's columns.
func (t seenTable) resembles(l table.Listed) bool {
	kept := slices.DeleteFunc(t.columnNames(), func(name string) bool { return !l.Has(name) })
	return 2*len(kept) > len(t.Columns)
}

func (t *seenTable) inheritFrom(was seenTable, l table.Listed) {
	t.Private = union(t.Private, was.Private...)
	if was.Outside.Name != "" {
		t.Outside = was.Outside
	}
	for i, before := range was.Columns {
		if len(before.Private) == 0 && len(before.Serves) == 0 {
			continue
		}
		heirs := was.heirs(i, l)
		for _, n := range heirs {
			t.Columns[n].Private = union(t.Columns[n].Private, before.Private...)
		}
		if len(heirs) > 0 {
			last := &t.Columns[heirs[len(heirs)-1]]
			last.Serves = union(last.Serves, before.Serves...)
		}
	}
}

// heirs returns the places in l of the columns that t's column at place i may have become.
func (t seenTable) heirs(i int, l table.Listed) (places []int) {
	was, sameTable := t.Columns[i], t.Identity == l.Identity
	if sameTable && l.Lasting {
		n := slices.IndexFunc(l.Columns, func(c table.ListedColumn) bool { return c.Number == was.Number })
		if n < 0 {
			return nil
		}
		return []int{n}
	}
	names := t.columnNames()
	earlier := make([]int, len(l.Columns)) // each name's place in t, or -1
	for n, c := range l.Columns {
		earlier[n] = slices.Index(names, c.Name)
	}
	// Within one SQLite table, columns keep their order and move only forward. A name that does otherwise
	// has passed to another column.
	strange := func(n int) bool {
		switch {
		case earlier[n] < 0:
			return true
		case !sameTable:
			return false
		}
		return n > earlier[n] || slices.ContainsFunc(earlier[n:], func(e int) bool { return e >= 0 && e < earlier[n] })
	}
	own := slices.Index(earlier, i)
	if own >= 0 && !strange(own) {
		return []int{own}
	}
	for n := range l.Columns {
		if strange(n) && (n <= i || !sameTable) {
			places = append(places, n)
		}
	}
	return places
}

func union[T comparable](set []T, more ...T) []T {
	for _, v := range more {
		if !slices.Contains(set, v) {
			set = append(set, v)
		}
	}
	return set
}
