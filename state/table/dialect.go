package table

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// dialect is how one kind of database describes its tables and reads their rows.
type dialect interface {
	describer
	lister
	printer
	rowSyntax
	compiler
	keyFinder
	reader
	guard
}

// dialects is keyed by the name in sqldb.Dialect.
var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}

func (t *Table) dialect() dialect { return dialects[t.Dialect.Name()] }

type describer interface {
	// load fills c from the catalog, and waits for no lock on the table.
	load(ctx context.Context, q sqldb.Querier, c *catalog) error
	// boolean adapts a column that the host's model takes for a truth value.
	boolean(c Column) Column
}

// printer writes expressions for one value v of a column.
type printer interface {
	literal(text string) string
	// json is the value as JSON text. For NULL it may be null.
	json(c Column, v string) string
	// keyText is a key or a tenant as text from which the value can be found again.
	keyText(c Column, v string) string
	// keyJSON is one element of a composite id.
	keyJSON(c Column, v string) string
	// quotes reports whether the column's JSON is a string even where it reads as a number or a boolean.
	quotes(c Column) bool
}

// rowSyntax writes expressions for a row.
type rowSyntax interface {
	// keyed is true if no column of the key is NULL.
	keyed(key []Column, row string) string
	// unset is true if the soft-delete column c leaves the row live.
	unset(c Column, row string) string
	// differ is true if one of the columns differs between the rows a and b in any byte.
	differ(columns []Column, a, b string) string
	// concat joins texts, among which are results of json.
	concat(parts []string) string
}

// compiler makes predicates.
type compiler interface {
	// compile reads a condition that may name the columns, and returns a Problem unless it is immutable and
	// reads only its own row.
	compile(ctx context.Context, q sqldb.Querier, c *catalog, text string, columns []Column) (Predicate, error)
	// runs reports whether the database still has all that p needs beside its columns.
	runs(ctx context.Context, q sqldb.Querier, c *catalog, p Predicate) (bool, error)
	meets(p Predicate, row string) string
	// isolatedMeets is false where meets would raise an error for the row's values.
	isolatedMeets(t *Table, row string) string
}

// keyFinder leads from text back to the rows, through an index.
type keyFinder interface {
	// byKeys is a FROM item that selects columns of the rows t which have one of the keys and meet condition.
	byKeys(t *Table, keys [][]string, columns, condition string) string
	// position is the row's place in key order, as text that is never empty.
	position(t *Table, row string) string
	// keyAt returns the key at a position as expressions, or ErrPosition.
	keyAt(t *Table, position string) ([]string, error)
	// tenantValues returns constants among which the tenant column of these tenants' rows is, or nil.
	tenantValues(t *Table, tenants []string) []string
}

type reader interface {
	// isolatedState is the state of the row t, or unreadableState if one of its values raises an error.
	isolatedState(t *Table) string
	// stateColumn gives a state the type that a result has, and size is its length in bytes.
	stateColumn(state string) string
	size(state string) string
	// statement returns what runs a query without waiting for a lock on the table.
	statement(t *Table, query string, mostBytes int) (string, []any)
	// validState returns a state that was read, as UTF-8.
	validState(state []byte) []byte
	lockRefused(err error) bool
	// rowFailure reports whether a read may have failed for the values of one row.
	rowFailure(err error) bool
}
