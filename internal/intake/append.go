package intake

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/feed"
)

// Append is Commit for a transaction that only appends. On PostgreSQL that takes one round trip, so
// the database works through it while this process is busy with the next callers.
func (d DB) Append(ctx context.Context, f *feed.Feed, events []feed.Event) error {
	if !d.Postgres {
		return d.Commit(ctx, func(ctx context.Context, tx *sql.Tx) error { return f.AppendSQL(ctx, tx, events...) })
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	return d.WithPgx(ctx, func(conn *pgx.Conn) error {
		tx := &queuedTx{conn: conn}
		tx.batch.Queue(`begin isolation level read committed, read write`)
		tx.batch.Queue(`set local synchronous_commit = on`)
		if err := f.AppendPgx(ctx, tx, events...); err != nil {
			return err
		}
		tx.batch.Queue(`commit`)
		return conn.SendBatch(ctx, &tx.batch).Close()
	})
}

// queuedTx collects the statements of an append, which calls no other methods than Conn and Exec.
type queuedTx struct {
	pgx.Tx
	conn  *pgx.Conn
	batch pgx.Batch
}

func (t *queuedTx) Conn() *pgx.Conn { return t.conn }

func (t *queuedTx) Exec(_ context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	t.batch.Queue(query, args...)
	return pgconn.CommandTag{}, nil
}
