package delivery

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

type sqlite struct{}

// boundIdling does nothing: SQLite has no server that could end a transaction.
func (sqlite) boundIdling(context.Context, sqldb.Querier) error { return nil }
