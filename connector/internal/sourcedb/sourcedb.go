// Package sourcedb is how sources write to the feed: durable transactions, and keys that are remembered
// for a while so that a repeat can be dropped.
package sourcedb

import (
	"context"
	"database/sql"
	"time"

	"github.com/google/uuid"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

const (
	// BatchBytes is about the most that a source puts into one transaction.
	BatchBytes = 16 << 20
	// DefaultWindow is how long a key is remembered unless the user says otherwise.
	DefaultWindow = 24 * time.Hour

	// commitTimeout ends a transaction whose database has gone silent.
	commitTimeout = time.Minute
)

// DB is a feed's database with the sources' tables in it.
type DB struct {
	sqldb.DB
	dialect dialect
}

// dialect is what differs between databases.
type dialect interface {
	// commit runs fn in a durable transaction.
	commit(ctx context.Context, db sqldb.DB, conn *sql.Conn, fn func(context.Context, *sql.Tx) error) error
	appendOnly(ctx context.Context, db DB, f *feed.Feed, events []feed.Event) error
	// writers is how many transactions can usefully run at once.
	writers() int64
	// keyTable is a table, with the column value, of the JSON array in $1.
	keyTable() string
	// lockRows and lockFreeRows end a select that locks its rows, and one that passes over those that are locked.
	lockRows() string
	lockFreeRows() string
}

var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}

// Open migrates the sources' tables.
func Open(ctx context.Context, f *feed.Feed) (DB, error) {
	db, schema := host.Database(f)
	d, err := sqldb.New(db, schema)
	if err != nil {
		return DB{}, err
	}
	return DB{d, dialects[db.Name()]}, migrations.Sources.Apply(ctx, db, schema)
}

// EntityID returns the id for an event that is an entity of its own. The ids rise, which keeps
// inserts at one end of the index.
func EntityID() string { return uuid.Must(uuid.NewV7()).String() } // crypto/rand does not fail

// Commit runs fn in a transaction that is on disk when Commit returns nil, whatever the database's
// defaults. After an error it may or may not have committed. On SQLite, fn may run again after a rollback.
func (d DB) Commit(ctx context.Context, fn func(ctx context.Context, tx *sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	conn, err := d.Pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return d.dialect.commit(ctx, d.DB, conn, fn)
}

// Append is Commit for a transaction that only appends.
func (d DB) Append(ctx context.Context, f *feed.Feed, events []feed.Event) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	return d.dialect.appendOnly(ctx, d, f, events)
}

// Writers is how many transactions one source may have open at once.
func (d DB) Writers() int64 { return d.dialect.writers() }

// Locking makes a select lock its rows until the transaction ends.
func (d DB) Locking(query string) string { return query + d.dialect.lockRows() }

func transact(ctx context.Context, conn *sql.Conn, level sql.IsolationLevel, first string, fn func(context.Context, *sql.Tx) error) error {
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, first); err != nil {
		return err
	}
	if err := fn(ctx, tx); err != nil {
		return err
	}
	return tx.Commit()
}
