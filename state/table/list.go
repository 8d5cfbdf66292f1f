package table

import (
	"context"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Listed is a table as a listing of the database shows it.
type Listed struct {
	Name
	// ID is the table's OID, or on SQLite its rowid in sqlite_master.
	ID int64
	// Identity stays the same when the table is renamed. If Lasting, no other table ever has it, and the
	// numbers of the columns stay the same too.
	Identity string
	Lasting  bool
	// Partitions holds the identities of its partitions, at any depth.
	Partitions []string
	Columns    []ListedColumn
}

// ListedColumn is a column of a listed table.
type ListedColumn struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
	// Unfit says that this role cannot read the column, or a trigger cannot.
	Unfit bool `json:"unfit"`
}

// ColumnNames returns the names of all columns, in order.
func (l Listed) ColumnNames() []string {
	return mapped(l.Columns, func(c ListedColumn) string { return c.Name })
}

// Has reports whether the table has a column.
func (l Listed) Has(column string) bool { return slices.Contains(l.ColumnNames(), column) }

// lister looks at all tables at once, and waits for no lock on them.
type lister interface {
	list(ctx context.Context, q sqldb.Querier) ([]Listed, error)
	// stampSQL selects text that changes with the listing, and with whatever decides if a table can be tracked.
	stampSQL() string
	// schemaOf returns the Name.Schema of the tables in the schema that a user has written, who may have left it out.
	schemaOf(ctx context.Context, q sqldb.Querier, written string) (string, error)
}

// List returns the tables by name, in one query. It leaves out views, partitions, and the tables of the
// database itself and of its extensions.
func List(ctx context.Context, q sqldb.Querier, d sqldb.Dialect) ([]Listed, error) {
	return dialects[d.Name()].list(ctx, q)
}

// Stamp returns a short text that stays the same while List and Describe have nothing new to say.
func Stamp(ctx context.Context, q sqldb.Querier, d sqldb.Dialect) (stamp string, err error) {
	err = q.QueryRowContext(ctx, dialects[d.Name()].stampSQL()).Scan(&stamp)
	return stamp, err
}
