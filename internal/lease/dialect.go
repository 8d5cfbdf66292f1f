package lease

import (
	"context"
	"errors"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// dialect is what leases need to know of one database.
type dialect interface {
	// remote says that a connection can go silent.
	remote() bool
	// readOnly says that a statement outside a transaction may not write.
	readOnly(ctx context.Context, q sqldb.Querier) (bool, error)
	// fence completes a query for a lease's row. It selects one text, and keeps the row from being deleted
	// until the transaction ends or has been idle for ttl.
	fence(row *gorm.DB, ttl time.Duration) *gorm.DB
	// holds is the condition that a lease's row is there, with the effects of fence.
	holds(table clause.Table, name, holder string, ttl time.Duration) clause.Expr
}

var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}

// ErrReadOnly means that db's role could never take a lease, since that opens no transaction in which to ask for writes.
var ErrReadOnly = errors.New("default_transaction_read_only is on, so no lease can be taken; " +
	"turn it off in the URL, or run: ALTER ROLE CURRENT_USER SET default_transaction_read_only = off")

// Check returns ErrReadOnly if that is so.
func Check(ctx context.Context, db sqldb.DB) error {
	readOnly, err := dialects[db.Name()].readOnly(ctx, db.Pool)
	if readOnly {
		return ErrReadOnly
	}
	return err
}
