package ingest

import (
	"context"
	"database/sql"

	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
)

// commitAll commits one batch after another until the queue closes. A batch is whatever arrived
// during the last commit, so a lone message never waits for company.
func (s *Server) commitAll(ctx context.Context, q *queue) {
	failing := false
	for batch := q.take(); len(batch) > 0; batch = q.take() {
		err := s.commit(ctx, batch)
		switch {
		case err != nil && !failing:
			s.config.Logger.Error("cannot commit published messages; callers get UNAVAILABLE", "error", err)
		case err == nil && failing:
			s.config.Logger.Info("published messages commit again")
		}
		if err != nil || failing {
			s.config.OnHealth(err)
		}
		failing = err != nil
		q.finish(batch, err == nil)
	}
}

func (s *Server) commit(ctx context.Context, batch []message) error {
	keys, events := make([]sourcedb.Key, len(batch)), make([]feed.Event, len(batch))
	keyed := false
	for i, m := range batch {
		keys[i], events[i], keyed = m.key, m.event, keyed || m.key != ""
	}
	if !keyed {
		return s.db.Append(ctx, s.feed, events)
	}
	return s.db.Commit(ctx, func(ctx context.Context, tx *sql.Tx) error {
		repeat, err := s.db.Claim(ctx, tx, keys, s.config.IdempotencyWindow)
		if err != nil {
			return err
		}
		fresh := make([]feed.Event, 0, len(events))
		for i := range events {
			if !repeat[i] {
				fresh = append(fresh, events[i])
			}
		}
		return s.feed.AppendSQL(ctx, tx, fresh...)
	})
}
