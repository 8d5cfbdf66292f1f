package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// tableName is exact and unquoted. The schema is empty where the database has none.
type tableName struct{ schema, name string }

func (n tableName) String() string {
	if n.schema == "" {
		return n.name
	}
	return n.schema + "." + n.name
}

func (n tableName) quoted() string {
	if n.schema == "" {
		return sqldb.Quote(n.name)
	}
	return sqldb.Quote(n.schema) + "." + sqldb.Quote(n.name)
}

// claimed is the table as a [consumer.Traits.Target]: one text for all of its names.
func (n tableName) claimed() string { return "table " + n.quoted() }

// kind is a group of types whose values need the same care.
type kind string

const (
	kindInteger kind = "integer"
	kindNumber  kind = "number"
	kindUUID    kind = "uuid"
	kindJSON    kind = "json"
	kindRecord  kind = "record"
)

// column is a column of the mirror's table.
type column struct {
	name string
	// index is its place among the table's columns, from 0, and keyPlace that in the primary key, from 1.
	index, keyPlace int
	// declared is its type as SQL. base is what holds its values: on PostgreSQL the type under any domain,
	// without a length, and on SQLite an affinity.
	declared, base string
	// typeNames has, a line each, the names of the PostgreSQL types that lead from its own to that of its elements.
	typeNames string
	// kind is that of the elements if it is an array.
	kind          kind
	array, domain bool

	notNull, hasDefault, generated bool
	// unlock is the statement that lets it be updated, if it cannot be.
	unlock string
}

func (c *column) isKey() bool { return c.keyPlace > 0 }

func (c *column) quoted() string { return sqldb.Quote(c.name) }

func (c *column) of(alias string) string { return alias + "." + c.quoted() }

// compared is the column of the table t as an operand. PostgreSQL finds no operator for a domain over an enum.
func (c *column) compared() string {
	if c.domain {
		return c.of("t") + "::" + c.base
	}
	return c.of("t")
}

func names(columns []*column) []string {
	all := make([]string, len(columns))
	for i, c := range columns {
		all[i] = c.name
	}
	return all
}

// obstacle is what is wrong with a table, as in "has a foreign key", and the statement that removes it if there is one.
type obstacle struct{ what, remedy string }

// trigger has the name of its function too, or its own again where triggers have none.
type trigger struct{ name, function string }

// target is a table of the mirror's.
type target struct {
	tableName
	db      database
	columns []*column
	byName  map[string]*column
	// key is in the order of an entity id.
	key []*column
	// keyFilled is row.filled for a row that has only its key.
	keyFilled []byte
}

var errNoTable = errors.New("is not a table")

// describe returns a target without columns if there is no such table.
func (d database) describe(ctx context.Context, q sqldb.Querier, name tableName) (*target, error) {
	columns, err := d.columns(ctx, q, name)
	if errors.Is(err, errNoTable) {
		return nil, refusef("%q %w", name, err)
	}
	t := &target{tableName: name, db: d, byName: map[string]*column{}, keyFilled: make([]byte, len(columns))}
	for i := range columns {
		c := &columns[i]
		c.index = i
		t.columns = append(t.columns, c)
		t.byName[c.name] = c
		if c.isKey() {
			t.key = append(t.key, c)
			t.keyFilled[i] = 1
		}
	}
	slices.SortFunc(t.key, func(a, b *column) int { return a.keyPlace - b.keyPlace })
	return t, err
}

// locateNamed finds the table that a user has named.
func (d database) locateNamed(ctx context.Context, q sqldb.Querier, name string) (tableName, error) {
	found, err := d.locate(ctx, q, name)
	if err == nil && found.name == "" {
		return found, refusef("there is no table %q (names are exact and unquoted, as in User or billing.orders)", name)
	}
	return found, err
}

func (d database) describeNamed(ctx context.Context, name string) (t *target, err error) {
	err = d.Snapshot(ctx, func(tx sqldb.Querier) error {
		found, err := d.locateNamed(ctx, tx, name)
		if err == nil {
			t, err = d.describe(ctx, tx, found)
		}
		return err
	})
	return t, err
}

// hasRows is false of a table that does not exist.
func (t *target) hasRows(ctx context.Context, q sqldb.Querier) (bool, error) {
	if len(t.columns) == 0 {
		return false, nil
	}
	return t.has(ctx, q, "true")
}

// has says that a condition is true of some row t.
func (t *target) has(ctx context.Context, q sqldb.Querier, condition string) (some bool, err error) {
	err = q.QueryRowContext(ctx, "select exists (select 1 from "+t.quoted()+" as t where "+condition+")").Scan(&some)
	return some, err
}
