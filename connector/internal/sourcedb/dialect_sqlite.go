package sourcedb

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// sqlite has one writer at a time, which therefore locks no rows.
type sqlite struct{}

func (sqlite) commit(ctx context.Context, db sqldb.DB, conn *sql.Conn, fn func(context.Context, *sql.Tx) error) error {
	return sqldb.WhileBusy(ctx, func() error {
		restore, err := syncFully(ctx, conn)
		if err != nil {
			return err
		}
		defer restore()
		// A write that changes nothing still takes the lock, which the host's BEGIN may not.
		return transact(ctx, conn, sql.LevelDefault, db.Q(`delete from outfeed.source_leases where false`), fn)
	})
}

func (sqlite) appendOnly(ctx context.Context, db DB, f *feed.Feed, events []feed.Event) error {
	return db.Commit(ctx, func(ctx context.Context, tx *sql.Tx) error { return f.AppendSQL(ctx, tx, events...) })
}

func (sqlite) writers() int64       { return 1 }
func (sqlite) keyTable() string     { return `json_each($1)` }
func (sqlite) lockRows() string     { return `` }
func (sqlite) lockFreeRows() string { return `` }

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
