package sqldb

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// CheckEncoding fails if the pool's connections would garble text, which Go holds as UTF-8.
func (d DB) CheckEncoding(ctx context.Context) error {
	if !d.Postgres {
		return nil
	}
	var encoding string
	if err := d.Pool.QueryRowContext(ctx, `show client_encoding`).Scan(&encoding); err != nil {
		return fmt.Errorf("reading client_encoding: %w", err)
	}
	return checkEncoding(encoding)
}

// CheckConnEncoding is CheckEncoding for one connection, and sends nothing.
func CheckConnEncoding(conn *pgx.Conn) error {
	return checkEncoding(conn.PgConn().ParameterStatus("client_encoding"))
}

func checkEncoding(name string) error {
	switch name {
	case "UTF8", "UNICODE", "SQL_ASCII": // the last converts nothing
		return nil
	}
	return fmt.Errorf("the connection's client_encoding is %s, which would garble text; add client_encoding=UTF8 to the connection string", name)
}
