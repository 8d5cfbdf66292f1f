package migrations

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
)

type postgres struct{ sqldb.Dialect }

// lock takes a transaction's lock which, unlike a session's, works through PgBouncer. The idle timeout frees it
// if this process freezes or is cut off.
func (postgres) lock(ctx context.Context, tx sqldb.Querier) error {
	_, err := tx.ExecContext(ctx, `set local statement_timeout = 0; set local lock_timeout = 0;
		set local idle_in_transaction_session_timeout = '30s'; select pg_advisory_xact_lock(1869968486, 0)`)
	return err
}

func (postgres) deadlocked(err error) bool {
	const deadlockDetected = "40P01"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == deadlockDetected
}

func (p postgres) exists(ctx context.Context, q sqldb.Querier, name string) (found bool, err error) {
	const query = `select exists (select from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
		where n.nspname = $1 and c.relname = $2)`
	err = q.QueryRowContext(ctx, query, p.Schema, name).Scan(&found)
	return found, err
}

// loaded looks for a primary key, which a restore adds after the rows.
func (p postgres) loaded(ctx context.Context, q sqldb.Querier) (bool, error) {
	return p.exists(ctx, q, "migrations_pkey")
}

func (p postgres) inSchema(file string) string { return p.Q(file) }

// createSchema avoids IF NOT EXISTS, which needs the right to create a schema even when a DBA has made it already.
func (p postgres) createSchema() string {
	return fmt.Sprintf(`do $$ begin
  if not exists (select from pg_catalog.pg_namespace where nspname = '%s') then create schema %s; end if;
end $$;
`, p.Schema, sqldb.Quote(p.Schema))
}

func (p postgres) replaceView(name string) string {
	return p.Q("create or replace view outfeed." + name)
}

func (postgres) randomToken() string { return "outfeed.random_token()" }
