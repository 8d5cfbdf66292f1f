package main

import (
	"context"

	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// checkLeases refuses a database in which a sink or a pull source would wait for its lease for ever.
func (s *server) checkLeases(ctx context.Context) error {
	db, err := sqldb.New(s.db, s.config.Schema)
	if err != nil {
		return err
	}
	return s.untilDatabaseAnswers(ctx, func() error { return lease.Check(ctx, db) })
}
