package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// withPostgres lends fn the wire-level connection under the host's pool. The pass and the page reads
// need it to send several statements as one message. They name no prepared statement, so they work
// whatever query mode the host has chosen, and through PgBouncer.
func (s *Store) withPostgres(ctx context.Context, fn func(*pgconn.PgConn) error) error {
	conn, err := s.db.Pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var result error
	err = conn.Raw(func(driverConn any) error {
		c, ok := driverConn.(interface{ Conn() *pgx.Conn })
		if !ok {
			return fmt.Errorf("the PostgreSQL driver is %T; Outfeed needs pgx, which gorm.io/driver/postgres uses by default", driverConn)
		}
		pg := c.Conn().PgConn()
		if result = fn(pg); pg.IsClosed() || pg.TxStatus() != 'I' {
			return driver.ErrBadConn // makes the pool discard it
		}
		return nil
	})
	if errors.Is(err, driver.ErrBadConn) {
		err = nil
	}
	return errors.Join(result, err)
}
