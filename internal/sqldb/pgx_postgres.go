package sqldb

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// PgxOf returns the connection behind the one that [database/sql.Conn.Raw] lends.
func PgxOf(driverConn any) (*pgx.Conn, error) {
	c, ok := driverConn.(interface{ Conn() *pgx.Conn })
	if !ok {
		return nil, fmt.Errorf("the PostgreSQL driver is %T; Outfeed needs pgx, which gorm.io/driver/postgres uses by default", driverConn)
	}
	return c.Conn(), nil
}

// WithPgx lends fn the connection under the host's PostgreSQL pool, on which several statements can go
// as one message. A connection that fn leaves in a transaction is discarded, and so is one that
// turns out to be read-only or to have the wrong encoding.
func (d DB) WithPgx(ctx context.Context, fn func(*pgx.Conn) error) error {
	conn, err := d.Pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var result error
	err = conn.Raw(func(driverConn any) error {
		pg, err := PgxOf(driverConn)
		if err != nil {
			return err
		}
		result = CheckConnEncoding(pg)
		if result != nil {
			return driver.ErrBadConn
		}
		result = fn(pg)
		if pg.IsClosed() || pg.PgConn().TxStatus() != 'I' || ReadOnly(result) {
			return spoil(driverConn)
		}
		return nil
	})
	if errors.Is(err, driver.ErrBadConn) {
		err = nil
	}
	return errors.Join(result, err)
}
