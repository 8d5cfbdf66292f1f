package migrations

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// dialect is how one kind of database is migrated, in one schema.
type dialect interface {
	// lock keeps other processes from migrating until the transaction ends.
	lock(ctx context.Context, tx sqldb.Querier) error
	deadlocked(err error) bool
	// exists looks for a table, a view or an index of ours.
	exists(ctx context.Context, q sqldb.Querier, name string) (bool, error)
	// loaded is false while a restore may still be adding rows to the tables.
	loaded(ctx context.Context, q sqldb.Querier) (bool, error)

	// inSchema adapts a file, which is written for the default schema.
	inSchema(file string) string
	createSchema() string
	// replaceView is the SQL before a view's AS.
	replaceView(name string) string
	randomToken() string
}

func dialectOf(d sqldb.Dialect) dialect {
	return map[string]dialect{"postgres": postgres{d}, "sqlite": sqlite{d}}[d.Name()]
}
