package store

import (
	"context"
	"errors"

	"github.com/outfeed/outfeed/internal/sqldb"
)

func (s *sqliteLog) readPage(ctx context.Context, q Query) (page Page, err error) {
	columns := thinColumns + ", null, null, null"
	if q.MaxBodyBytes > 0 {
		columns = thinColumns + bodyColumns
	}
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		page = Page{}
		if page.Tip, err = s.tip(ctx, tx); err != nil {
			return err
		}
		if err := tx.QueryRowContext(ctx, s.db.Q("select pruned_head from outfeed.feed")).Scan(&page.PrunedAt); err != nil {
			return err
		}
		query, args := s.floorsSQL(q.After, q.Filter.Tenants)
		if page.Floors, err = sqldb.All(ctx, tx, floorFields, query, args...); err != nil {
			return err
		}
		query, args = s.eventsSQL(q, columns)
		var cut bool
		if page.Events, cut, err = scanEvents(ctx, tx, q.MaxBodyBytes, query, args...); err != nil {
			return err
		}
		page.finish(q, cut, 0)
		return nil
	})
	return page, err
}

func (*sqliteLog) standby(sqldb.DB) (*Standby, error) {
	return nil, errors.New("both databases must be PostgreSQL")
}

func (*sqliteLog) prepareSurvey(context.Context, sqldb.Querier) error { return nil }
