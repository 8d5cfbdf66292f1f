package store

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Epoch is a stretch of ids that one uninterrupted server handed out. It ends where the next begins.
type Epoch struct {
	Token   int64
	FirstID int64
}

// Epochs returns this history's epochs, oldest first.
func (s *Store) Epochs(ctx context.Context) ([]Epoch, error) {
	return readAll(ctx, s, func(e *Epoch) []any { return []any{&e.Token, &e.FirstID} },
		`select token, first_id from outfeed.epochs order by n`)
}

// NewEpoch begins an epoch after the head, which invalidates every cursor beyond it.
func (s *Store) NewEpoch(ctx context.Context) error {
	if s.db.Postgres {
		_, _, err := s.postgresPass(ctx, Tip{}, true, false)
		return err
	}
	return s.db.Write(ctx, func(tx sqldb.Querier) error {
		_, err := tx.ExecContext(ctx, s.db.Q(
			`insert into outfeed.epochs (token, first_id) values ((random() & 0xfffffffffffffff) + 1, `+sqliteHead+` + 1)`))
		return err
	})
}
