package reporting

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// postgres keeps reports in the feed's own database.
type postgres struct{}

func (postgres) write(_ context.Context, host sqldb.DB, fn func(sqldb.DB) error) error {
	return fn(host)
}

func (postgres) visit(_ context.Context, host sqldb.DB, fn func(sqldb.DB) error) error {
	return fn(host)
}
