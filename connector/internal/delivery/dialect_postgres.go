package delivery

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

type postgres struct{}

func (postgres) boundIdling(ctx context.Context, tx sqldb.Querier) error {
	_, err := tx.ExecContext(ctx, `set local idle_in_transaction_session_timeout = '6s'`)
	return err
}
