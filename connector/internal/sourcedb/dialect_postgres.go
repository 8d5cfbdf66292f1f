package sourcedb

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/sqldb"
)

type postgres struct{}

func (postgres) commit(ctx context.Context, _ sqldb.DB, conn *sql.Conn, fn func(context.Context, *sql.Tx) error) error {
	// The timeout frees the keys that a paused process has locked.
	const settings = `set transaction read write; set local synchronous_commit = on; set local idle_in_transaction_session_timeout = '30s'`
	return transact(ctx, conn, sql.LevelReadCommitted, settings, fn)
}

// appendOnly takes one round trip, so the database works through it while this process is busy with the next callers.
func (postgres) appendOnly(ctx context.Context, db DB, f *feed.Feed, events []feed.Event) error {
	var batch pgx.Batch
	batch.Queue(`begin isolation level read committed, read write`)
	batch.Queue(`set local synchronous_commit = on`)
	if err := f.AppendBatch(ctx, &batch, events...); err != nil {
		return err
	}
	batch.Queue(`commit`)
	return db.WithPgx(ctx, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
}

// writers is a source's share of the host's pool.
func (postgres) writers() int64 { return 4 }

func (postgres) keyTable() string     { return `json_array_elements_text($1::text::json)` }
func (postgres) lockRows() string     { return ` for update` }
func (postgres) lockFreeRows() string { return ` for update skip locked` }
