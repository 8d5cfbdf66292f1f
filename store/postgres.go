package store

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// withPostgres lends fn the wire-level connection. The pass and the page reads name no prepared
// statement on it, so they work whatever query mode the host has chosen, and through PgBouncer.
func (s *Store) withPostgres(ctx context.Context, fn func(*pgconn.PgConn) error) error {
	return s.db.WithPgx(ctx, func(conn *pgx.Conn) error { return fn(conn.PgConn()) })
}
