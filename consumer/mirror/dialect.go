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
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// dialect is all that differs between the databases that a mirror writes to. Each has files named for it.
type dialect interface {
	catalog
	converter
	writer
	comparer
	definer
	bulkWriter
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
	// fromText converts the own text of a producer that has this kind of database.
	fromText(c *column, text string) (any, error)
	// reads says that the column takes such a producer's text for a type as it would take its JSON.
	reads(c *column, given *pb.ColumnType) bool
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
	// differs is true if a row's column has another value than given. With rounded, that is after the
	// column's length or precision is applied to it.
	differs(c *column, given string, rounded bool) string
	// among is the right side of a condition that holds for the results of a query, and looks each of them up.
	among(query string) string
	// elements is a query for the strings in the statement's only argument, a JSON array.
	elements() string
	literal(text string) string
	// deleteMany runs a statement that deletes by a join whose sides the statistics know nothing of.
	deleteMany(ctx context.Context, tx sqldb.Querier, statement string) (int64, error)
}

// definer creates and alters tables.
type definer interface {
	// home is the schema for new tables.
	home(ctx context.Context, q sqldb.Querier, ownSchema string) (string, error)
	// fold returns one text for the names that the database takes for the same.
	fold(name string) string
	// badTableName and badColumnName say what is wrong with a name, if anything.
	badTableName(name, ownSchema string) string
	badColumnName(name string) string
	// family classes a type of a producer that has this kind of database.
	family(t *pb.ColumnType) family
	// typeFor chooses the type for a producer's column, spelled as column.declared will be.
	typeFor(ctx context.Context, q sqldb.Querier, database string, types []*pb.ColumnType) (string, error)
	declare(d definition) string
	// retype may lose the column's values or, if it is in the key, the table's rows. rekey loses the rows.
	retype(ctx context.Context, tx sqldb.Querier, t *target, d definition) error
	rekey(ctx context.Context, tx sqldb.Querier, t *target, key []string) error
	dropColumn(ctx context.Context, tx sqldb.Querier, t *target, c *column) error
	// defaultOf is the value that resets a column in an update.
	defaultOf(ctx context.Context, q sqldb.Querier, t *target, c *column) (string, error)
}

// family is a group of types that one type of any database can hold. The zero value takes anything.
type family int

const (
	familyText family = iota
	familyBool
	familyInteger
	familyFloat
	familyDecimal
	familyBytes
	familyJSON
	familyTime
	familyDate
)

// familyOf classes a producer's column by its base type.
func familyOf(database string, types []*pb.ColumnType) family {
	producer, known := dialects[database]
	if !known || len(types) == 0 {
		return familyText
	}
	return producer.family(types[len(types)-1])
}

// bulkWriter takes pages whose fields are all its own text, if it has a faster way than statements with
// arguments. Otherwise it does nothing, and done is false.
type bulkWriter interface {
	// bulkInsert is for rows that the table does not have.
	bulkInsert(ctx context.Context, tx sqldb.Querier, l *layout, page *pb.Rows) (done bool, err error)
	// bulkMerge writes the last word on each entity. If whole, it deletes the rows that no page has.
	bulkMerge(ctx context.Context, tx sqldb.Querier, l *layout, all pages, whole bool) (done bool, err error)
	// keepsVersions says that each write to a row slows down the next in the same transaction.
	keepsVersions() bool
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

// attempt undoes what do has done in tx if a row is rejected, so that tx can go on.
func (d database) attempt(ctx context.Context, tx sqldb.Querier, do func() error) error {
	if err := sqldb.ExecAll(ctx, tx, "savepoint attempt"); err != nil {
		return err
	}
	failure := do()
	if failure == nil {
		return sqldb.ExecAll(ctx, tx, "release savepoint attempt")
	}
	if !d.rejected(failure) {
		return failure
	}
	if err := sqldb.ExecAll(ctx, tx, "rollback to savepoint attempt", "release savepoint attempt"); err != nil {
		return err
	}
	return failure
}

// sift calls do with ever smaller parts of rows, until it has taken all but those that are rejected alone.
// It passes each of these to failed, unless that is nil.
func (d database) sift(ctx context.Context, tx sqldb.Querier, rows []row, do func([]row) error, failed func(row, error) error) error {
	if len(rows) == 0 {
		return nil
	}
	err := d.attempt(ctx, tx, func() error { return do(rows) })
	switch {
	case !d.rejected(err):
		return err
	case len(rows) == 1 && failed == nil:
		return nil
	case len(rows) == 1:
		return failed(rows[0], err)
	}
	if err := d.sift(ctx, tx, rows[:len(rows)/2], do, failed); err != nil {
		return err
	}
	return d.sift(ctx, tx, rows[len(rows)/2:], do, failed)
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
