package store

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// logDialect is how one kind of database keeps the events.
type logDialect interface {
	opener
	appender
	numberer
	pageReader
	remover
	syntax
}

var logDialects = map[string]func(context.Context, *Store) (logDialect, error){
	"postgres": connectPostgres,
	"sqlite":   connectSQLite,
}

// opener has the steps that Open takes around the migrations.
type opener interface {
	beforeMigrating(ctx context.Context) error
	afterMigrating(ctx context.Context) error
}

type appender interface {
	// insert writes the first of the events, at least one, in one statement. It returns their number.
	insert(exec Exec, events []Event) (int, error)
	// annotate and enclose are Store.Annotate, for valid metadata, and Store.Enclose.
	annotate(tx Tx, metadata map[string]string) error
	enclose(tx Tx, nested bool, write func() error) error
}

type numberer interface {
	// pass is Store.Pass or, with peek, Store.PassAndPeek.
	pass(ctx context.Context, last Tip, peek bool) (Tip, []Event, error)
	ensureEpoch(ctx context.Context, last Tip) error
	newEpoch(ctx context.Context) error
	waiting(ctx context.Context) (Backlog, error)
}

type pageReader interface {
	readPage(ctx context.Context, q Query) (Page, error)
	// standby returns the reader of a standby of this database.
	standby(db sqldb.DB) (*Standby, error)
	// prepareSurvey keeps the transaction's queries on the indexes.
	prepareSurvey(ctx context.Context, tx sqldb.Querier) error
}

// remover serves pruning and erasure.
type remover interface {
	// now is the time by the clock that dates the events.
	now(ctx context.Context) (time.Time, error)
	// lockRemoval lets one transaction at a time remove or erase events, and keeps its queries on the indexes.
	lockRemoval(ctx context.Context, tx sqldb.Querier) error
	// findTablesSQL selects the schema of each table named $1 that has the column $2, and whether this role may change it.
	findTablesSQL() string
}

// syntax has the pieces of SQL from which the shared statements are built.
type syntax interface {
	// indexKey returns what the index on an entity id or a tenant holds: the column, or an expression for its prefix.
	indexKey(column string) string
	// alongIndex returns the condition that keeps a query on an index whose key has a value. If column is not
	// empty, the query must select the key by that name, and order by it before the id.
	alongIndex(key, value string) (condition, column string)
	// merge joins queries into one that has the order which each of them could have.
	merge(selects []string, order string) string
	// millis is a time column in Unix milliseconds.
	millis(column string) string
	// timeArg is the reverse of timeColumn.
	timeArg(t time.Time) any
	// greatest names the function for the highest of its arguments.
	greatest() string
}
