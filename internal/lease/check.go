package lease

import (
	"context"
	"errors"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// ErrReadOnly means that db's role could never take a lease, since that opens no transaction in which to ask for writes.
var ErrReadOnly = errors.New("default_transaction_read_only is on, so no lease can be taken; " +
	"turn it off in the URL, or run: ALTER ROLE CURRENT_USER SET default_transaction_read_only = off")

// Check returns ErrReadOnly if that is so.
func Check(ctx context.Context, db sqldb.DB) error {
	if !db.Postgres {
		return nil
	}
	var readOnly bool
	err := db.Pool.QueryRowContext(ctx, `select current_setting('default_transaction_read_only')::boolean`).Scan(&readOnly)
	if readOnly {
		return ErrReadOnly
	}
	return err
}
