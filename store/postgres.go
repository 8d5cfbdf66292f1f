package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// postgresLog keeps appended events in the table pending, until a pass gives them ids.
type postgresLog struct {
	*Store
	insertOne string
}

func newPostgresLog(s *Store) *postgresLog {
	return &postgresLog{Store: s, insertOne: insertStatement(s.db.Dialect, 1)}
}

func connectPostgres(ctx context.Context, s *Store) (logDialect, error) {
	return newPostgresLog(s), s.withPostgres(ctx, func(conn *pgconn.PgConn) error {
		results, err := conn.Exec(ctx, `select current_setting('server_version_num')::int >= 140000, current_setting('server_encoding')`).ReadAll()
		if err != nil {
			return err
		}
		switch row := results[0].Rows[0]; {
		case string(row[0]) != "t":
			return errors.New("the server is older than PostgreSQL 14")
		case string(row[1]) != "UTF8":
			// Other encodings refuse text that Append accepts, or hold bytes that gRPC cannot send.
			return fmt.Errorf("the database's encoding is %s; Outfeed needs UTF8", row[1])
		}
		return nil
	})
}

// withPostgres lends fn the wire-level connection. The pass and the page reads name no prepared
// statement on it, so they work whatever query mode the host has chosen, and through PgBouncer.
func (s *Store) withPostgres(ctx context.Context, fn func(*pgconn.PgConn) error) error {
	return s.db.WithPgx(ctx, func(conn *pgx.Conn) error { return fn(conn.PgConn()) })
}

func (*postgresLog) beforeMigrating(context.Context) error { return nil }

func (*postgresLog) afterMigrating(context.Context) error { return nil }

func (s *postgresLog) now(ctx context.Context) (now time.Time, err error) {
	err = s.db.Pool.QueryRowContext(ctx, "select clock_timestamp()").Scan(&now)
	return now, err
}

// lockRemoval locks the feed's row, which passes only read. The timeout frees it if this process freezes or is cut off.
func (s *postgresLog) lockRemoval(ctx context.Context, tx sqldb.Querier) error {
	const lock = `set local enable_seqscan = off; set local enable_hashjoin = off; set local enable_mergejoin = off;
		set local enable_material = off; set local jit = off;
		set local idle_in_transaction_session_timeout = '30s'; select from outfeed.feed for update`
	_, err := tx.ExecContext(ctx, s.db.Q(lock))
	return err
}

func (*postgresLog) findTablesSQL() string {
	return `select n.nspname::text,
		has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select') and has_table_privilege(c.oid, 'update')
	from pg_catalog.pg_class c
	join pg_catalog.pg_namespace n on n.oid = c.relnamespace
	join pg_catalog.pg_attribute a on a.attrelid = c.oid
	where c.relkind = 'r' and c.relname = $1 and a.attname = $2
	order by 1`
}

func (*postgresLog) indexKey(column string) string {
	return fmt.Sprintf("left(%s, %d)", column, indexedChars)
}

// alongIndex avoids a plain equality, with which the planner may walk the primary key instead, past any number of other events.
func (*postgresLog) alongIndex(key, value string) (condition, column string) {
	return fmt.Sprintf("%s in (%[2]s, %[2]s)", key, value), "path"
}

// merge orders each query, or PostgreSQL would not merge them.
func (*postgresLog) merge(selects []string, order string) string {
	if len(selects) == 1 {
		return selects[0] + order
	}
	return "(" + strings.Join(selects, order+") union all (") + order + ")" + order
}

func (*postgresLog) millis(column string) string {
	return "(extract(epoch from " + column + ") * 1000)::bigint"
}

func (*postgresLog) timeArg(t time.Time) any { return t }

func (*postgresLog) greatest() string { return "greatest" }
