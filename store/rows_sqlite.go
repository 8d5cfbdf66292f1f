package store

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// sqliteInstants has little to do: a snapshot covers the schema too, and events have their ids at once.
type sqliteInstants struct{ *Store }

func (s sqliteInstants) openSnapshot(ctx context.Context, tx sqldb.Querier, _ []*rowTable) (Tip, error) {
	return s.log.(*sqliteLog).tip(ctx, tx)
}

func (sqliteInstants) mayLock(context.Context, sqldb.Querier, *table.Table) (bool, error) {
	return true, nil
}

func (sqliteInstants) unnumberedSQL(Tip, *sqldb.Args) string { return "" }

func (sqliteInstants) lockRefused(error) bool { return false }
