package feed

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// OpenSQL is [Open] for a host without GORM. db is PostgreSQL through pgx's stdlib, or SQLite. Track tables
// by name, and write with the methods that end in SQL.
func OpenSQL(ctx context.Context, db *sql.DB, config Config) (*Feed, error) {
	handle, err := sqldb.Handle(db)
	if err != nil {
		return nil, fmt.Errorf("opening the feed: %w", err)
	}
	return Open(ctx, handle, config)
}

// OpenPgx is [Open] for a pgx pool, from which the feed borrows a connection for each statement or
// transaction. Track tables by name, and write with the methods that end in Pgx.
func OpenPgx(ctx context.Context, pool *pgxpool.Pool, config Config) (*Feed, error) {
	if pool == nil {
		return nil, errors.New("opening the feed: the pool is nil")
	}
	db := stdlib.OpenDBFromPool(pool)
	db.SetMaxOpenConns(int(pool.Config().MaxConns))
	f, err := OpenSQL(ctx, db, config)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	// db holds no connection, but a goroutine. Closing it leaves the pool open.
	runtime.AddCleanup(f, func(db *sql.DB) { _ = db.Close() }, db)
	return f, nil
}
