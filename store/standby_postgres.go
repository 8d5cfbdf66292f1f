package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfeed/outfeed/internal/sqldb"
)

func (s *postgresLog) standby(db sqldb.DB) (*Standby, error) {
	if db.Name() != s.db.Name() {
		return nil, errors.New("both databases must be PostgreSQL")
	}
	standby := newPostgresLog(&Store{db: db})
	standby.log = standby
	return &Standby{read: standby.readStandby}, nil
}

// A standby cannot read the unlogged table that vouches for an epoch. It needs no such proof: replaying
// the primary's log, it holds a prefix of the history of its last epoch. No other server is trusted.
const standbyTip = `select f.pruned_head, f.id,
	case when pg_is_in_recovery() then coalesce((select token from outfeed.epochs order by n desc limit 1), 0) else -1 end,
	greatest(e.id, f.pruned_head), coalesce(extract(epoch from e.high_time) * 1000000, 0)::bigint, f.prunes, f.erasures, f.tracks
	from outfeed.feed f left join (select id, high_time from outfeed.events order by id desc limit 1) e on true`

func (s *postgresLog) readStandby(ctx context.Context, q Query) (Page, error) {
	page, err := s.readWire(ctx, q, standbyTip)
	switch {
	case err != nil:
		return Page{}, fmt.Errorf("reading events from the standby: %w", err)
	case page.Tip.Epoch < 0:
		return Page{}, errors.New("the standby is not in recovery; it was promoted, or is no streaming standby")
	}
	page.Through = max(q.After, min(page.Through, page.Tip.Head))
	return page, nil
}
