package store

import (
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/changes"
	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Filter selects events. An empty list matches everything, and an event must match every list.
type Filter struct {
	// Types lists entity types.
	Types      []string
	EventTypes []string
	Tenants    []string
	// Entities lists entity ids.
	Entities []string
	// Changed lists columns, of which an update must have changed one. Beside updates, it lets only the
	// type "erased" pass, if EventTypes names it.
	Changed []string
}

// Match reports whether the filter selects e.
func (f *Filter) Match(e *Event) bool {
	return allows(f.Types, e.EntityType) && allows(f.EventTypes, e.Type) && allows(f.Tenants, e.TenantID) && allows(f.Entities, e.EntityID) &&
		f.allowsChanges(e)
}

func (f *Filter) allowsChanges(e *Event) bool {
	if len(f.Changed) == 0 || e.Type == erased.EventType && f.namesErasures() {
		return true
	}
	return slices.ContainsFunc(e.Changed, func(column string) bool { return slices.Contains(f.Changed, column) })
}

func (f *Filter) namesErasures() bool { return slices.Contains(f.EventTypes, erased.EventType) }

func allows(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }

// where returns the filter's conditions on the events table, each after an "and".
func (f *Filter) where(d syntax, args *sqldb.Args) string {
	var b strings.Builder
	if len(f.Types) > 0 {
		column := "entity_type"
		if len(f.Entities) > 0 {
			column += " || ''" // hides the type's index from the planner: the entity's is always better
		}
		b.WriteString(" and " + column + " in " + sqldb.List(args, f.Types))
	}
	if len(f.EventTypes) > 0 {
		b.WriteString(" and event_type in " + sqldb.List(args, f.EventTypes))
	}
	if len(f.Changed) > 0 {
		condition := byChanged(args, f.Changed)
		if f.namesErasures() {
			condition += " or event_type = " + args.Add(erased.EventType)
		}
		b.WriteString(" and (" + condition + ")")
	}
	if len(f.Entities) > 0 {
		b.WriteString(byPrefix(d, args, "entity_id", f.Entities))
	}
	if len(f.Tenants) > 0 {
		b.WriteString(byPrefix(d, args, "tenant_id", f.Tenants))
		if !slices.Contains(f.Tenants, "") {
			b.WriteString(" and tenant_id <> ''") // the index's own condition
		}
	}
	return b.String()
}

// byChanged searches the text, since JSON functions would fail the read on metadata that a hand-written
// insert has left invalid.
func byChanged(args *sqldb.Args, columns []string) string {
	holds := func(text string) string { return "replace(metadata, " + args.Add(text) + ", '') <> metadata" }
	marked := holds(changes.Mark)
	entries := make([]string, len(columns))
	for i, column := range columns {
		entries[i] = holds(changes.Entry(column))
	}
	return "event_type = 'updated' and " + marked + " and (" + strings.Join(entries, " or ") + ")"
}

// indexedChars is how much of an entity id or a tenant PostgreSQL's indexes and the floors hold.
const indexedChars = 200

func indexedPrefixes(values []string) []string {
	prefixes := slices.Clone(values)
	for i, v := range values {
		if len(v) > indexedChars {
			runes := []rune(v)
			prefixes[i] = string(runes[:min(len(runes), indexedChars)])
		}
	}
	return prefixes
}

// indexValues returns entity ids or tenants as their index holds them.
func indexValues(d syntax, values []string) []string {
	if d.indexKey("entity_id") == "entity_id" {
		return values
	}
	return indexedPrefixes(values)
}

func byPrefix(d syntax, args *sqldb.Args, column string, values []string) string {
	condition := " and " + column + " in " + sqldb.List(args, values)
	key := d.indexKey(column)
	if key != column {
		condition += " and " + key + " in " + sqldb.List(args, indexedPrefixes(values))
	}
	return condition
}

// maxBranches bounds the index scans that one read merges.
const maxBranches = 64

// branches splits the filter into filters that each follow one index in id order. Merged, they find
// rare events in time proportional to their number.
func (f *Filter) branches() []Filter {
	for _, list := range []func(*Filter) *[]string{
		func(f *Filter) *[]string { return &f.Entities },
		func(f *Filter) *[]string { return &f.Types },
		func(f *Filter) *[]string { return &f.Tenants },
	} {
		values := slices.Compact(slices.Sorted(slices.Values(*list(f))))
		if len(values) == 0 || len(values) > maxBranches || len(values)*(len(f.Tenants)+len(f.Entities)+len(f.EventTypes)+len(f.Changed)+len(f.Types)) > 8192 {
			continue
		}
		branches := make([]Filter, len(values))
		for i := range values {
			branches[i] = *f
			*list(&branches[i]) = values[i : i+1]
		}
		return branches
	}
	return []Filter{*f}
}
