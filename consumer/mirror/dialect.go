package mirror

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"

	"github.com/tidwall/gjson"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// dialect is all that differs between the databases that a mirror writes to. Each has files named for it.
type dialect interface {
	catalog
	converter
	writer
	comparer
}

var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}

// catalog reads what the database knows of a table.
type catalog interface {
	// locate finds a table by the name that a user writes. It returns the zero value if there is none.
	locate(ctx context.Context, q sqldb.Querier, name string) (tableName, error)
	// columns returns none if there is no such table, and errNoTable if something else has its name.
	columns(ctx context.Context, q sqldb.Querier, name tableName) ([]column, error)
	// obstacles lists what keeps any mirror from writing to a table.
	obstacles(ctx context.Context, q sqldb.Querier, name tableName) ([]obstacle, error)
	// triggers lists the triggers of a table and of its partitions.
	triggers(ctx context.Context, q sqldb.Querier, name tableName) ([]trigger, error)
}

// converter makes arguments for a column. It returns an unfit error for a value that the column would change.
type converter interface {
	// fromID converts a key column's part of an entity id.
	fromID(c *column, text string) (value any, ok bool)
	fromJSON(c *column, value gjson.Result) (any, error)
}

// writer sends rows.
type writer interface {
	// settle prepares a transaction.
	settle(ctx context.Context, tx sqldb.Querier) error
	// input makes a relation of as many of the first rows as suit one statement.
	input(rows []row, columns []*column, numbered bool) input
	// upsert leaves alone a row that has its values already.
	upsert(ctx context.Context, tx sqldb.Querier, t *target, inputs iter.Seq[input]) error
	// rejects says that a row is the cause of err, and not an outage or the table as a whole.
	rejects(err error) bool
}

// comparer writes the SQL that tells rows apart. In it, t is the mirror's table.
type comparer interface {
	// rowKey is text that stands for a row's key.
	rowKey(key []*column) string
	// differs is true if a row's column has another value than given.
	differs(c *column, given string) string
	// among is the right side of a condition that holds for the results of a query, and looks each of them up.
	among(query string) string
	// elements is a query for the strings in the statement's only argument, a JSON array.
	elements() string
	literal(text string) string
	// deleteMany runs a statement that deletes by a join whose sides the statistics know nothing of.
	deleteMany(ctx context.Context, tx sqldb.Querier, statement string) (int64, error)
}

// database is where a mirror writes.
type database struct {
	sqldb.DB
	dialect
}

func newDatabase(db *gorm.DB, schema string) (database, error) {
	d, err := sqldb.New(db, schema)
	if err != nil {
		return database{}, err
	}
	found, ok := dialects[db.Name()]
	if !ok {
		return database{}, fmt.Errorf("a mirror cannot write to %s", db.Name())
	}
	return database{DB: d, dialect: found}, nil
}

func (d database) write(ctx context.Context, fn func(tx sqldb.Querier) error) error {
	return d.Write(ctx, d.settled(ctx, fn))
}

func (d database) read(ctx context.Context, fn func(tx sqldb.Querier) error) error {
	return d.Snapshot(ctx, d.settled(ctx, fn))
}

func (d database) settled(ctx context.Context, fn func(tx sqldb.Querier) error) func(sqldb.Querier) error {
	return func(tx sqldb.Querier) error {
		if err := d.settle(ctx, tx); err != nil {
			return err
		}
		return fn(tx)
	}
}

// rejected says that the cause of err is a row.
func (d database) rejected(err error) bool {
	_, isUnfit := errors.AsType[unfit](err)
	return isUnfit || d.rejects(err)
}

func count(ctx context.Context, tx sqldb.Querier, statement string, args ...any) (int64, error) {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// connOf returns the connection that a transaction of write runs on.
func connOf(tx sqldb.Querier) (*sql.Conn, error) {
	conn, ok := tx.(*sql.Conn)
	if !ok {
		return nil, fmt.Errorf("a %T is no connection", tx)
	}
	return conn, nil
}
