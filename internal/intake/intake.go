// Package intake is how sources write to the feed: durable transactions, and keys that are remembered
// for a while so that a repeat can be dropped.
package intake

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/outfeed/outfeed/feed"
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
type DB struct{ sqldb.DB }

// Open migrates the sources' tables.
func Open(ctx context.Context, f *feed.Feed) (DB, error) {
	db, schema := f.Database()
	d, err := sqldb.New(db, schema)
	if err != nil {
		return DB{}, err
	}
	return DB{d}, migrations.Sources.Apply(ctx, db, schema)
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
	if d.Postgres {
		// The timeout frees the keys that a paused process has locked.
		const settings = `set transaction read write; set local synchronous_commit = on; set local idle_in_transaction_session_timeout = '30s'`
		return transact(ctx, conn, sql.LevelReadCommitted, settings, fn)
	}
	return sqldb.WhileBusy(ctx, func() error {
		restore, err := syncFully(ctx, conn)
		if err != nil {
			return err
		}
		defer restore()
		// A write that changes nothing still takes the lock, which the host's BEGIN may not.
		return transact(ctx, conn, sql.LevelDefault, d.Q(`delete from outfeed.source_leases where false`), fn)
	})
}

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

// syncFully makes a SQLite connection flush each commit, until restore gives it the host's setting back.
func syncFully(ctx context.Context, conn *sql.Conn) (restore func(), err error) {
	const full = 2
	var level int
	if err := conn.QueryRowContext(ctx, `pragma synchronous`).Scan(&level); err != nil || level >= full {
		return func() {}, err
	}
	_, err = conn.ExecContext(ctx, `pragma synchronous = full`)
	return func() {
		_, _ = conn.ExecContext(context.WithoutCancel(ctx), fmt.Sprint(`pragma synchronous = `, level))
	}, err
}
