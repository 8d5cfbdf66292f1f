package sqldb

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"time"
)

// DefaultSchema holds Outfeed's tables unless the user names another.
const DefaultSchema = "outfeed"

var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,31}$`)

// engine is what differs from one database to the next, for all of Outfeed's SQL. A package with SQL of
// its own has an interface like this one, and chooses by Dialect.Name.
type engine interface {
	// drivenBy reports whether a driver, known by its package's path, is one for this database.
	drivenBy(driver string) bool
	adapt(schema, query string) string
	// qualify names one of Outfeed's tables in a schema, without quotes.
	qualify(schema, table string) string
	// placeholder stands for the nth argument. They come in order.
	placeholder(n int) string
	// time is the argument for a column of type Time.
	time(t time.Time) any
	millis() string
	// beginWrite and beginSnapshot return the statements that open DB.Write and DB.Snapshot.
	beginWrite() string
	beginSnapshot() string
	refused(err error) bool

	checkEncoding(ctx context.Context, d DB) error
	checkJournal(ctx context.Context, d DB, log *slog.Logger)
	leaveStandby(ctx context.Context, d DB)
}

var engines = map[string]engine{"postgres": postgres{}, "sqlite": sqlite{}}

// Dialect says how to name Outfeed's tables in one database. NewDialect makes one.
type Dialect struct {
	Schema   string
	database string
}

// NewDialect checks a GORM dialect name and a schema, which may be empty for the default.
func NewDialect(name, schema string) (Dialect, error) {
	d := Dialect{database: name, Schema: cmp.Or(schema, DefaultSchema)}
	if engines[name] == nil {
		return d, fmt.Errorf("the database is %q; Outfeed needs postgres or sqlite", name)
	}
	if !schemaName.MatchString(d.Schema) {
		return d, fmt.Errorf("schema %q: use up to 32 lower-case letters, digits and underscores, starting with a letter", schema)
	}
	return d, nil
}

// In returns the dialect for another schema, whose name it does not check.
func (d Dialect) In(schema string) Dialect {
	d.Schema = schema
	return d
}

func (d Dialect) engine() engine { return engines[d.database] }

// Name is "postgres" or "sqlite".
func (d Dialect) Name() string { return d.database }

// Q adapts a statement that is written with "outfeed.table" and "$1". SQLite has no schemas, so there
// the schema is a prefix. Q rewrites text blindly: add users' names and values after it, never before.
func (d Dialect) Q(query string) string { return d.engine().adapt(d.Schema, query) }

// Millis is the SQL for the database's time in Unix milliseconds. It stands still during a statement.
func (d Dialect) Millis() string { return d.engine().millis() }

// Refused says that the database turned down what it was sent, and was not merely away, busy or full.
func (d Dialect) Refused(err error) bool { return d.engine().refused(err) }
