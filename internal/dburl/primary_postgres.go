package dburl

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// refuseStandby keeps a standby out of the pool, where it would outlive a failover. A primary is asked
// nothing. The query is for PgBouncer, which repeats what its first server said of itself.
func refuseStandby(ctx context.Context, conn *pgconn.PgConn) error {
	if conn.ParameterStatus("in_hot_standby") != "on" {
		return nil
	}
	results, err := conn.Exec(ctx, `select pg_catalog.pg_is_in_recovery()`).ReadAll()
	if err == nil && string(results[0].Rows[0][0]) == "t" {
		return sqldb.ErrStandby
	}
	return err
}
