package store

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// sqliteInstants has little to do: a snapshot covers the schema too, and events have their ids at once.
type sqliteInstants struct{ *Store }

func (s sqliteInstants) openSnapshot(ctx context.Context, tx sqldb.Querier, _ []*rowTable) (Tip, error) {
	return s.log.(*sqliteLog).tip(ctx, tx)
}

func (sqliteInstants) unlockable(context.Context, sqldb.Querier, []fingerprint) ([]int64, error) {
	return nil, nil
}

func (sqliteInstants) unnumberedSQL(Tip, *sqldb.Args) string { return "" }

func (sqliteInstants) lockRefused(error) bool { return false }
