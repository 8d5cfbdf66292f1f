// Package table describes a host's table and writes the SQL that reads entities from it.
//
// Triggers, the state resolver and the backfill all take an entity's id, tenant and state from the
// expressions here, which is why they agree.
//
// Programs use package feed. What this package exports is for Outfeed's others, and may change in any release.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// ErrInvalid matches every [Problem].
var ErrInvalid = errors.New("the table cannot be tracked")

// Problem is an error in a table or in what is asked of it, as opposed to a failure to reach the database.
type Problem string

func (p Problem) Error() string { return string(p) }

// Is makes a Problem match ErrInvalid.
func (p Problem) Is(target error) bool { return target == ErrInvalid }

// Problemf formats a Problem.
func Problemf(format string, args ...any) error { return Problem(fmt.Sprintf(format, args...)) }

// Definition is what a user asks to publish. Names are exact and unquoted.
type Definition struct {
	Name               string
	Columns            []string
	Tenant, SoftDelete string
	// Booleans are the columns that hold truth values, whatever SQLite says of them.
	Booleans []string
	// Unset is the time that SoftDelete holds in a live row, if that is not NULL.
	Unset string
	// Where is a condition in SQL that a row must meet to be an entity.
	Where string
	// Changes gives events the changed columns and their old values.
	Changes bool

	// Schema, if set, is the table's, and Name is then never read as schema.table.
	Schema string
	// Sources gives the database's name for each column that is published under another.
	Sources map[string]string
	// Key is the unique index to keep, of those that can stand in for a primary key.
	Key []string
	// Compiled is an earlier predicate, which is kept if it is that of Where and still fits the table.
	Compiled Predicate
}

// Kind is a group of column types that are written alike.
type Kind string

// The kinds. Other is whatever needs no special care.
const (
	Other     Kind = ""
	Bool      Kind = "bool"
	Time      Kind = "time"
	Integer   Kind = "integer"    // PostgreSQL
	Number    Kind = "number"     // PostgreSQL
	Money     Kind = "money"      // PostgreSQL
	Text      Kind = "text"       // PostgreSQL
	UUID      Kind = "uuid"       // PostgreSQL
	LocalTime Kind = "local_time" // PostgreSQL
	Date      Kind = "date"       // SQLite
	JSON      Kind = "json"       // SQLite

	enumDomain Kind = "enum_domain" // PostgreSQL
)

// Column is a column as the database has it.
type Column struct {
	Name string `json:"name"`
	// As is the name under which a renamed column is published.
	As   string `json:"-"`
	Kind Kind   `json:"kind,omitempty"`
	// Array says that Kind is that of the elements.
	Array bool `json:"array,omitempty"`
	// Type is the quoted type under any domain on PostgreSQL. On SQLite it is one of the affinities.
	Type string `json:"type"`
	// AsText says that the type is, or holds, one with a cast to JSON. The cast is not used: it may fail,
	// and its result does not convert back.
	AsText bool `json:"as_text,omitempty"`
	// Unset is set in a table's SoftDelete, as in the Definition.
	Unset string `json:"unset,omitempty"`
}

// Collated is a column of a SQLite index.
type Collated struct {
	Name      string `json:"name"`
	Collation string `json:"collation"`
}

// Table is a Definition matched with the database. Its JSON form is stored there.
type Table struct {
	Dialect sqldb.Dialect `json:"-"`

	Schema     string    `json:"schema,omitempty"`
	Name       string    `json:"name"`
	Key        []Column  `json:"key"`
	Columns    []Column  `json:"columns"`
	Tenant     Column    `json:"tenant,omitzero"`
	SoftDelete Column    `json:"soft_delete,omitzero"`
	Where      Predicate `json:"where,omitzero"`
	Changes    bool      `json:"changes,omitempty"`
	// Operators is the PostgreSQL search path on which the key's comparisons are found.
	Operators string `json:"operators,omitempty"`
	// Unique lists the SQLite indexes through which a REPLACE can delete rows.
	Unique [][]Collated `json:"unique,omitempty"`
	// Indexes lists those of them that are partial or have expressions, and are not in Unique.
	Indexes []Index `json:"indexes,omitempty"`
	// Generated lists the SQLite columns that can change without an UPDATE naming them.
	Generated []string `json:"generated,omitempty"`
	// Partitioned says that the rows are in PostgreSQL partitions.
	Partitioned bool `json:"partitioned,omitempty"`

	// Origin is the name under which the table was tracked, if it has been renamed since.
	Origin Name `json:"origin,omitzero"`
	// Dropped lists the columns that are to be published, and that the table has lost.
	Dropped []string `json:"dropped,omitempty"`
	// Follow, if set, finds a tracked table as it is now, through any renames.
	Follow func(context.Context, sqldb.Querier) (*Table, error) `json:"-"`
	// Judged is set for a pattern's type. Equal pays no heed to it.
	Judged Judged `json:"-"`

	// isolated is set by Isolated.
	isolated bool
}

// catalog is a table before any columns are chosen.
type catalog struct {
	Table
	key []string
	// standIns holds the unique indexes that could be the key, if there is no primary one.
	standIns [][]string
	// unfit says why a column cannot be used.
	unfit map[string]string
}

func load(ctx context.Context, q sqldb.Querier, d sqldb.Dialect, schema, name string) (*catalog, error) {
	c := &catalog{Table: Table{Dialect: d, Schema: schema, Name: name}, unfit: map[string]string{}}
	if strings.ContainsRune(name, 0) || strings.ToValidUTF8(name, "") != name {
		return nil, Problemf("there is no table %q", name)
	}
	return c, c.dialect().load(ctx, q, c)
}

// Describe finds a definition's table and columns, or returns the [Problem] with them.
func Describe(ctx context.Context, q sqldb.Querier, d sqldb.Dialect, def Definition) (*Table, error) {
	c, err := load(ctx, q, d, def.Schema, def.Name)
	if err != nil {
		return nil, err
	}
	t, err := c.choose(def)
	if err != nil || def.Where == "" {
		return t, err
	}
	t.Where, err = c.predicate(ctx, q, def)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Find returns the table of a name, with no key or column chosen, or the [Problem] with it.
func Find(ctx context.Context, q sqldb.Querier, d sqldb.Dialect, name string) (*Table, error) {
	c, err := load(ctx, q, d, "", name)
	if err != nil {
		return nil, err
	}
	return &c.Table, nil
}

// Refresh describes the same table and columns as they are now.
func (t *Table) Refresh(ctx context.Context, q sqldb.Querier) (*Table, error) {
	if t.Follow != nil {
		return t.Follow(ctx, q)
	}
	return Describe(ctx, q, t.Dialect, t.Definition())
}

// Definition asks for the same table and columns, by their published names.
func (t *Table) Definition() Definition {
	def := Definition{
		Schema:     t.Schema,
		Name:       t.Name,
		Key:        PublishedNames(t.Key),
		Columns:    slices.Concat(PublishedNames(t.Columns), t.Dropped),
		Tenant:     t.Tenant.Published(),
		SoftDelete: t.SoftDelete.Published(),
		Unset:      t.SoftDelete.Unset,
		Where:      t.Where.Text,
		Compiled:   t.Where,
		Changes:    t.Changes,
	}
	for _, column := range t.Used() {
		if column.Kind == Bool {
			def.Booleans = append(def.Booleans, column.Published())
		}
	}
	return def
}

// AllColumns returns the names of the columns that a table has now, in its order.
func AllColumns(ctx context.Context, db sqldb.DB, name string) ([]string, error) {
	c, err := load(ctx, db.Pool, db.Dialect, "", name)
	if err != nil {
		return nil, err
	}
	return Names(c.Columns), nil
}

func (c *catalog) choose(def Definition) (*Table, error) {
	key, err := c.chooseKey(def)
	if err != nil {
		return nil, err
	}
	var problem error
	find := func(published string) Column {
		column, err := c.find(def, published)
		problem = cmp.Or(problem, err)
		return column
	}
	t := c.Table
	t.Changes = def.Changes
	t.Key, t.Columns = mapped(mapped(key, def.published), find), mapped(def.Columns, find)
	if def.Tenant != "" {
		t.Tenant = find(def.Tenant)
	}
	if def.SoftDelete != "" {
		t.SoftDelete = find(def.SoftDelete)
		t.SoftDelete.Unset = def.Unset
	}
	if problem != nil {
		return nil, problem
	}
	return &t, nil
}

// find returns the column that def means by a name, if it can be used.
func (c *catalog) find(def Definition, published string) (Column, error) {
	name := cmp.Or(def.Sources[published], published)
	i := slices.IndexFunc(c.Columns, func(column Column) bool { return column.Name == name })
	switch {
	case i < 0:
		return Column{}, Problemf("table %q has no column %q; it has %q", c, name, Names(c.Columns))
	case c.unfit[name] != "":
		return Column{}, Problemf("column %q of table %q %s", name, c, c.unfit[name])
	}
	column := c.Columns[i]
	if name != published {
		column.As = published
	}
	if slices.Contains(def.Booleans, published) {
		column = c.dialect().boolean(column)
	}
	return column, nil
}

// String is the table's name as a user writes it.
func (t *Table) String() string { return t.Current().String() }

// Quoted is the table's name in SQL.
func (t *Table) Quoted() string {
	if t.Schema == "" {
		return sqldb.Quote(t.Name)
	}
	return sqldb.Quote(t.Schema) + "." + sqldb.Quote(t.Name)
}

// Used returns the key, published, tenant and soft-delete columns, and those of the predicate. One may occur twice.
func (t *Table) Used() []Column {
	used := slices.Concat(t.Key, t.Columns, []Column{t.Tenant, t.SoftDelete}, t.Where.Columns)
	return slices.DeleteFunc(used, func(c Column) bool { return c.Name == "" })
}

// Equal reports whether both agree in every detail.
func (t *Table) Equal(other *Table) bool {
	if other == nil {
		return false
	}
	a, b := *t, *other
	a.Follow, b.Follow = nil, nil
	a.Judged = b.Judged
	return reflect.DeepEqual(a, b)
}

// SameEntities reports whether both choose the same rows, and give each the same id, tenant and state.
func (t *Table) SameEntities(other *Table) bool {
	same := func(a, b Column) bool {
		return a.Published() == b.Published() && a.Kind == b.Kind && a.Array == b.Array && a.AsText == b.AsText && a.Unset == b.Unset
	}
	sorted := func(columns []Column) []Column {
		return slices.SortedFunc(slices.Values(columns), func(a, b Column) int { return strings.Compare(a.Published(), b.Published()) })
	}
	return t.Where.Text == other.Where.Text && same(t.Tenant, other.Tenant) && same(t.SoftDelete, other.SoftDelete) &&
		slices.EqualFunc(t.Key, other.Key, same) && slices.EqualFunc(sorted(t.Columns), sorted(other.Columns), same)
}

// Names returns the columns' names.
func Names(columns []Column) []string {
	return mapped(columns, func(c Column) string { return c.Name })
}

func mapped[From, To any](values []From, f func(From) To) []To {
	result := make([]To, len(values))
	for i, v := range values {
		result[i] = f(v)
	}
	return result
}
