package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

type postgresInstants struct{ *Store }

// rowSettings take no snapshot. The idle timeout frees the locks if this process freezes or is cut off.
const rowSettings = `set local lock_timeout = '1ms'; set local statement_timeout = 0; set local idle_in_transaction_session_timeout = '10s';
	set local enable_seqscan = off; set local enable_bitmapscan = off; set local enable_sort = off;
	set local jit = off; set local max_parallel_workers_per_gather = 0; `

// openSnapshot locks first. To a snapshot from before a TRUNCATE or a rewrite the table looks empty, and
// to wait for one table while holding another could deadlock the host's migration.
func (s postgresInstants) openSnapshot(ctx context.Context, tx sqldb.Querier, tables []*rowTable) (tip Tip, err error) {
	statements := rowSettings + table.ExactSettings()
	var names []string
	for _, t := range tables {
		if t.lockable {
			names = append(names, t.Table.Quoted())
		}
	}
	if len(names) > 0 {
		statements += "; lock table " + strings.Join(names, ", ") + " in access share mode nowait"
	}
	if _, err := tx.ExecContext(ctx, statements); err != nil {
		return tip, reshapedIfGone(err)
	}
	err = tx.QueryRowContext(ctx, s.db.Q(`select feed, epoch, head, stamp, prunes, erasures, tracks from outfeed.tip()`)).
		Scan(&tip.Feed, &tip.Epoch, &tip.Head, &tip.Stamp, &tip.Prunes, &tip.Erasures, &tip.Tracks)
	for _, t := range tables {
		if err == nil && !t.lockable {
			err = reshapedIfGone(s.lockLate(ctx, tx, t))
		}
	}
	return tip, err
}

// lockLate is for a role that may read only some columns, and so may lock the table only by reading it.
// The snapshot is older than that lock, and is of use only if no migration has come between.
func (s postgresInstants) lockLate(ctx context.Context, tx sqldb.Querier, t *rowTable) error {
	if _, err := tx.ExecContext(ctx, "select from "+t.Table.Quoted()+" limit 0"); err != nil {
		return err
	}
	parts := oidArray(slices.Collect(maps.Keys(t.print.partsByID())))
	const query = `select pg_catalog.to_regclass($1)::oid::bigint = $2
		and not exists (select from pg_catalog.pg_class c where c.oid = any ($3::text::oid[])
			and c.relfilenode <> 0 and c.relfilenode is distinct from pg_catalog.pg_relation_filenode(c.oid))
		and not exists (select from pg_catalog.pg_attribute a where a.attrelid = $2::bigint::oid and a.attnum > 0 and not a.attisdropped
			and (pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::regclass, a.attrelid, a.attnum)).object_names[3] is distinct from a.attname::text)`
	var same bool
	if err := tx.QueryRowContext(ctx, query, t.Table.Quoted(), t.print.ID, parts).Scan(&same); err != nil {
		return err
	}
	if !same {
		return ErrReshaped
	}
	return nil
}

// reshapedIfGone takes the error of a statement that names surveyed tables.
func reshapedIfGone(err error) error {
	switch sqlState(err) {
	case "42P01", "3F000", "42809", "42501": // undefined_table, invalid_schema_name, wrong_object_type, insufficient_privilege
		return fmt.Errorf("%w: %w", ErrReshaped, err)
	}
	return err
}

func sqlState(err error) string {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return ""
	}
	return refusal.Code
}

func (postgresInstants) lockRefused(err error) bool { return sqlState(err) == "55P03" }

func (postgresInstants) unlockable(ctx context.Context, tx sqldb.Querier, prints []fingerprint) ([]int64, error) {
	ids := make([]int64, len(prints))
	for i, f := range prints {
		ids[i] = f.ID
	}
	const query = `select id from unnest($1::text::bigint[]) id where not pg_catalog.has_table_privilege(id::oid, 'select')`
	return sqldb.Column[int64](ctx, tx, query, oidArray(ids))
}

// unnumberedSQL searches only the transactions that have ended since the pass, as the next one will. A
// transaction that stays open keeps any number of dead rows in the table, and may add its own.
func (postgresInstants) unnumberedSQL(passed Tip, args *sqldb.Args) string {
	const columns = `select 0, entity_type, entity_id from `
	if passed.snapshot == "" {
		return columns + `outfeed.pending where true`
	}
	return fmt.Sprintf(columns+`(
		select * from outfeed.pending where xid >= pg_snapshot_xmax(%s) and xid < pg_snapshot_xmax(pg_current_snapshot())
		union all
		select * from outfeed.pending
		where xid = any (array(select x from pg_snapshot_xip(%[1]s) x where pg_visible_in_snapshot(x, pg_current_snapshot())))
	) p where true`, args.Add(passed.snapshot)+"::text::pg_snapshot")
}
