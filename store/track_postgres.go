package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// postgresTracks captures a table with a function, a row trigger and a TRUNCATE trigger.
type postgresTracks struct{ *Store }

const briefLockWaits = `set local lock_timeout = '200ms'`

// lockTracks also sets timeouts. The host's statements queue behind DDL that waits for a lock, and behind
// a process that froze while it held one, so both are cut short.
func (postgresTracks) lockTracks(ctx context.Context, tx sqldb.Querier) error {
	const lock = briefLockWaits + `; set local idle_in_transaction_session_timeout = '10s';
		select pg_advisory_xact_lock(1869968486, 1)`
	_, err := tx.ExecContext(ctx, lock)
	return err
}

func (postgresTracks) explain(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code {
		case "55P03", "40P01": // lock_not_available, deadlock_detected
			return ErrBusy
		case "42501": // insufficient_privilege
			return table.Problemf("%s: tracking needs SELECT and TRIGGER on the table, and to own the feed's schema", refusal.Message)
		}
	}
	return err
}

func (s postgresTracks) uninstall(t Track) []string {
	return append([]string{s.dropFunction(t.Type)}, s.forgetPartitions(t)...)
}

func (postgresTracks) capturesSQL() string {
	return `select distinct p.proname::text, coalesce(g.tgrelid::regclass::text, ''), format('drop function if exists %s cascade', p.oid::regprocedure)
		from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = p.pronamespace
		left join pg_catalog.pg_trigger g on g.tgfoid = p.oid where n.nspname = $1 order by 2`
}

func (s postgresTracks) hasTracksSQL() string {
	return s.db.Q(`select to_regclass('outfeed.tracks') is not null`)
}

func (postgresTracks) eraseNotes(context.Context) error { return nil }
