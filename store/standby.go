package store

import (
	"context"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Standby reads events from a streaming standby of a store's database.
type Standby struct{ store Store }

// Standby returns a reader of db, which it does not connect to yet.
func (s *Store) Standby(db *gorm.DB) (*Standby, error) {
	d, err := sqldb.New(db, s.db.Schema)
	if err == nil && (!d.Postgres || !s.db.Postgres) {
		err = errors.New("both databases must be PostgreSQL")
	}
	if err != nil {
		return nil, err
	}
	return &Standby{Store{db: d}}, nil
}

// A standby cannot read the unlogged table that vouches for an epoch. It needs no such proof: replaying
// the primary's log, it holds a prefix of the history of its last epoch. No other server is trusted.
const standbyTip = `select f.pruned_head, f.id,
	case when pg_is_in_recovery() then coalesce((select token from outfeed.epochs order by n desc limit 1), 0) else -1 end,
	greatest(e.id, f.pruned_head), coalesce(extract(epoch from e.high_time) * 1000000, 0)::bigint, f.prunes, f.erasures, f.tracks
	from outfeed.feed f left join (select id, high_time from outfeed.events order by id desc limit 1) e on true`

// Read is Store.Read, except that q.Until may exceed the standby's head. The page's Through then does
// not, and may equal q.After. The caller must compare the page's Tip with the primary's: the page is of
// no use unless the epochs are equal, nor if the standby lacks an erasure.
func (s *Standby) Read(ctx context.Context, q Query) (Page, error) {
	page, err := s.store.readPostgres(ctx, q, standbyTip)
	switch {
	case err != nil:
		return Page{}, fmt.Errorf("reading events from the standby: %w", err)
	case page.Tip.Epoch < 0:
		return Page{}, errors.New("the standby is not in recovery; it was promoted, or is no streaming standby")
	}
	page.Through = max(q.After, min(page.Through, page.Tip.Head))
	return page, nil
}
