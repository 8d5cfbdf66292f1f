package store

import (
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/state/table"
)

// chooser decides what the patterns publish. It sends no query.
type chooser struct {
	Patterns
	matchers []table.Matcher
	// owned holds the types that a pattern tracks, by table.
	owned map[table.Name]Track
	// listed holds the tables of the other types, which no pattern touches.
	listed map[table.Name]bool
	// holders gives the table of each type, whether it is tracked or chosen.
	holders map[string]table.Name

	// What the patterns have come to: the tables to track, and which patterns and exclusions matched.
	choices  []choice
	warnings []PatternWarning
	matched  map[[2]string]bool
}

// choice is a table that a pattern tracks.
type choice struct {
	track Track
	def   table.Definition
}

func newChooser(patterns Patterns) *chooser {
	c := &chooser{
		Patterns: patterns,
		owned:    map[table.Name]Track{},
		listed:   map[table.Name]bool{},
		holders:  map[string]table.Name{},
		matched:  map[[2]string]bool{},
	}
	for i, p := range patterns.List {
		c.matchers = append(c.matchers, table.NewMatcher(patterns.Schemas[i], p.Tables, p.Exclude))
	}
	return c
}

// first returns the place of the first pattern that matches a name, or -1.
func (c *chooser) first(n table.Name) int {
	return slices.IndexFunc(c.matchers, func(m table.Matcher) bool { return m.Matches(n) })
}

// excludes asks every pattern that matches the table. With an empty column it asks about the table.
func (c *chooser) excludes(n table.Name, column string) (excluded bool) {
	for i, m := range c.matchers {
		if !m.Matches(n) {
			continue
		}
		for _, e := range m.Exclusions {
			if column == "" && e.Table(n) || column != "" && e.Column(n, column) {
				c.matched[[2]string{c.List[i].Tables, e.Text}] = true
				excluded = true
			}
		}
	}
	return excluded
}

func (c *chooser) hidesTable(n table.Name) bool {
	return c.excludes(n, "") || c.listed[n] || slices.Contains(c.Untracked, n)
}

func (c *chooser) hidesColumn(n columnName) bool {
	return c.excludes(n.Table, n.Column) || table.LooksSecret(n.Column)
}

// mark records under which names a table and its columns are private, and forgets the names that the
// patterns have ceased to hide.
func (c *chooser) mark(t *seenTable) {
	t.Private = slices.DeleteFunc(union(t.Private, t.Name), func(n table.Name) bool { return !c.hidesTable(n) })
	_, published := c.owned[t.Name]
	switch {
	case c.first(t.Name) < 0:
		t.Outside = t.Name
	case published, c.first(t.Outside) >= 0:
		t.Outside = table.Name{}
	}
	for i := range t.Columns {
		column := &t.Columns[i]
		names := union(column.Private, columnName{Table: t.Name, Column: column.Name})
		column.Private = slices.DeleteFunc(names, func(n columnName) bool { return !c.hidesColumn(n) })
		column.Serves = slices.DeleteFunc(union(column.Serves, column.Name), func(name string) bool {
			return !slices.ContainsFunc(c.List, func(p Pattern) bool { return name == p.Tenant || name == p.SoftDelete })
		})
	}
}

func (c *chooser) warn(pattern string, n table.Name, format string, args ...any) {
	c.warnings = append(c.warnings, PatternWarning{Pattern: pattern, Table: n.String(), Message: fmt.Sprintf(format, args...)})
}

// choose takes a marked table, and the same as it is listed.
func (c *chooser) choose(t seenTable, l table.Listed) {
	i := c.first(t.Name)
	if i < 0 {
		return
	}
	p := c.List[i]
	for j, m := range c.matchers {
		if m.Matches(t.Name) {
			c.matched[[2]string{c.List[j].Tables}] = true
		}
	}
	holder, taken := c.holders[t.Name.Name]
	switch {
	case c.excludes(t.Name, ""), c.listed[t.Name]:
	case slices.Contains(c.Untracked, t.Name):
		c.warn(p.Tables, t.Name, "is skipped: it was untracked, and is tracked again at the next start unless you exclude it")
	case len(t.Private) > 0:
		c.warn(p.Tables, t.Name, "is skipped: it was kept from the pattern as %q; exclude it, or track it by name", t.Private[0])
	case t.Outside.Name != "":
		c.warn(p.Tables, t.Name, "is skipped: no pattern matched it as %q; exclude it, or track it by name", t.Outside)
	case taken && holder != t.Name:
		c.warn(p.Tables, t.Name, "is skipped: type %q is that of table %q; exclude it, or track it by name as another type", t.Name.Name, holder)
	default:
		c.holders[t.Name.Name] = t.Name
		c.choices = append(c.choices, choice{
			track: Track{Type: t.Name.Name, Pattern: p.Tables, History: p.History, NoBackfill: p.NoBackfill, shape: l.Judged()},
			def:   c.define(p, t, l),
		})
	}
}

func (c *chooser) define(p Pattern, t seenTable, l table.Listed) table.Definition {
	def := table.Definition{Schema: t.Schema, Name: t.Name.Name, Tenant: t.serving(p.Tenant), SoftDelete: t.serving(p.SoftDelete)}
	def.Changes = p.Changes
	var unfit []string
	for i, column := range t.Columns {
		switch {
		case slices.Contains(column.Private, columnName{Table: t.Name, Column: column.Name}):
		case len(column.Private) > 0:
			was := column.Private[0]
			c.warn(p.Tables, t.Name, "keeps column %q private, since it may be what was %q; exclude it, or track the table by name",
				column.Name, was.Table.Name+"."+was.Column)
		case l.Columns[i].Unfit:
			unfit = append(unfit, column.Name)
		default:
			def.Columns = append(def.Columns, column.Name)
		}
	}
	if len(unfit) > 0 && len(def.Columns) > 0 {
		c.warn(p.Tables, t.Name, "leaves out the columns %q: they are virtual, or this role lacks SELECT on them", unfit)
	}
	return def
}

// serving returns the column of a name, or else the one that had it. It is empty if there is none.
func (t seenTable) serving(name string) (found string) {
	for _, column := range t.Columns {
		if column.Name == name {
			return name
		}
		if slices.Contains(column.Serves, name) {
			found = column.Name
		}
	}
	return found
}

// warnOfUnmatched follows the choice of all tables.
func (c *chooser) warnOfUnmatched() {
	for _, p := range c.List {
		if !c.matched[[2]string{p.Tables}] {
			c.warn(p.Tables, table.Name{}, "matches no table")
			continue
		}
		for _, text := range p.Exclude {
			if !c.matched[[2]string{p.Tables, text}] {
				c.warn(p.Tables, table.Name{}, "excludes %q, which is none of its tables or columns", text)
			}
		}
		if p.Tenant != "" && !c.chose(p, func(def table.Definition) string { return def.Tenant }) {
			c.warn(p.Tables, table.Name{}, "has no table with the tenant column %q", p.Tenant)
		}
		if p.SoftDelete != "" && !c.chose(p, func(def table.Definition) string { return def.SoftDelete }) {
			c.warn(p.Tables, table.Name{}, "has no table with the soft-delete column %q", p.SoftDelete)
		}
	}
}

func (c *chooser) chose(p Pattern, column func(table.Definition) string) bool {
	return slices.ContainsFunc(c.choices, func(chosen choice) bool { return chosen.track.Pattern == p.Tables && column(chosen.def) != "" })
}

func (f fingerprint) shape() table.Judged {
	l := table.Listed{Name: f.Table, ID: f.ID}
	for _, c := range f.Columns {
		l.Columns = append(l.Columns, table.ListedColumn{Name: c.Name, Number: c.Number})
	}
	return l.Judged()
}

// admits keeps a pattern's type from following a name to a table or a column that the pattern has yet to
// judge, and its ids from showing a private column.
func (p plan) admits() error {
	t := p.want
	if t.shape == "" {
		return nil
	}
	if t.shape != p.now.shape() {
		return ErrBusy
	}
	return checkKeyIsPublished(t.Table)
}

// privateKeyError is the problem of a table whose ids would show a private column.
type privateKeyError struct{ error }

func (e privateKeyError) Unwrap() error { return e.error }

func checkKeyIsPublished(t *table.Table) error {
	for _, name := range table.Names(t.Key) {
		if !slices.Contains(table.Names(t.Columns), name) {
			return privateKeyError{table.Problemf("column %q of table %q is private, and as a part of the key it would be in every event", name, t)}
		}
	}
	return nil
}
