package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// EnsureEpoch begins the epoch that a pass after last would begin, if any, and numbers nothing. Readers
// need the epoch, so with this before a long pass they need not wait for it. On SQLite it does nothing.
func (s *Store) EnsureEpoch(ctx context.Context, last Tip) error {
	if !s.db.Postgres {
		return nil
	}
	// The values all came from the server.
	message := fmt.Sprintf(s.db.Q(`select from outfeed.pass(%d, %d, nullif('%s', '')::pg_snapshot, null)`), last.Epoch, last.Head, last.snapshot)
	err := s.withPostgres(ctx, func(conn *pgconn.PgConn) error { return conn.Exec(ctx, passSettings+message).Close() })
	if err != nil {
		return fmt.Errorf("beginning an epoch: %w", err)
	}
	return nil
}
