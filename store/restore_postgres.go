package store

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// restoreRuns is true until a dump's triggers are back, among them the feed's own. A parallel pg_restore
// creates them in any order, but is known by its name.
const restoreRuns = `select not exists (
		select from pg_catalog.pg_trigger where tgrelid = 'outfeed.tracks'::regclass and tgname = 'keep_partitions'
	) or exists (
		select from pg_catalog.pg_stat_activity where datname = pg_catalog.current_database() and application_name = 'pg_restore'
	)`

func (s postgresTracks) restoring(ctx context.Context, q sqldb.Querier) (runs bool, err error) {
	err = q.QueryRowContext(ctx, s.db.Q(restoreRuns)).Scan(&runs)
	return runs, err
}
