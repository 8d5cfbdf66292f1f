package sqldb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

type postgres struct{}

func (postgres) drivenBy(driver string) bool { return strings.HasSuffix(driver, "/pgx/v5/stdlib") }

func (postgres) adapt(schema, query string) string {
	return strings.ReplaceAll(query, "outfeed.", Quote(schema)+".")
}

func (postgres) qualify(schema, table string) string { return schema + "." + table }

func (postgres) placeholder(n int) string { return "$" + strconv.Itoa(n) }

func (postgres) time(t time.Time) any { return t.Truncate(time.Microsecond) }

func (postgres) millis() string { return `(extract(epoch from statement_timestamp()) * 1000)::bigint` }

func (postgres) beginWrite() string { return "begin isolation level read committed, read write" }

func (postgres) beginSnapshot() string { return "begin isolation level repeatable read, read only" }

// Prefixes of SQLSTATEs, for trouble with the connection, locks, resources or the server's role.
var postgresTrouble = []string{"08", "25006", "25P03", "40", "53", "55P03", "57", "58", "XX"}

func (postgres) refused(err error) bool {
	var answer interface{ SQLState() string }
	return errors.As(err, &answer) &&
		!slices.ContainsFunc(postgresTrouble, func(prefix string) bool { return strings.HasPrefix(answer.SQLState(), prefix) })
}

func (postgres) checkJournal(context.Context, DB, *slog.Logger) {}

func (postgres) checkEncoding(ctx context.Context, d DB) error {
	var encoding string
	if err := d.Pool.QueryRowContext(ctx, `show client_encoding`).Scan(&encoding); err != nil {
		return fmt.Errorf("reading client_encoding: %w", err)
	}
	return checkEncoding(encoding)
}

// CheckConnEncoding is DB.CheckEncoding for one connection, and sends nothing.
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
