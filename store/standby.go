package store

import (
	"context"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Standby reads events from a streaming standby of a store's database.
type Standby struct {
	read func(context.Context, Query) (Page, error)
}

// Standby returns a reader of db, which it does not connect to yet.
func (s *Store) Standby(db *gorm.DB) (*Standby, error) {
	d, err := sqldb.New(db, s.db.Schema)
	if err != nil {
		return nil, err
	}
	return s.log.standby(d)
}

// Read is Store.Read, except that q.Until may exceed the standby's head. The page's Through then does
// not, and may equal q.After. The caller must compare the page's Tip with the primary's: the page is of
// no use unless the epochs are equal, nor if the standby lacks an erasure.
func (s *Standby) Read(ctx context.Context, q Query) (Page, error) {
	return s.read(ctx, q)
}
