package store

import (
	"context"
	"fmt"

	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/sqldb"
)

const erasedMark = erased.Metadata

// Erase removes the payload, content type and metadata of every committed event that the filter
// selects, and returns how many had any. It numbers waiting events first, so those are included. It
// works in batches; after an error, call it again.
func (s *Store) Erase(ctx context.Context, filter Filter) (erased int64, err error) {
	tip, err := s.Pass(ctx, Tip{})
	if err != nil {
		return 0, err
	}
	for q := (Query{Until: tip.Head, Filter: filter, MaxEvents: pruneBatch}); q.After < q.Until; {
		page, err := s.Read(ctx, q)
		if err != nil {
			return erased, err
		}
		n, err := s.eraseEvents(ctx, page.Events)
		if err != nil {
			return erased, fmt.Errorf("erasing payloads: %w", err)
		}
		erased, q.After = erased+n, page.Through
	}
	return erased, nil
}

func (s *Store) eraseEvents(ctx context.Context, events []Event) (n int64, err error) {
	if len(events) == 0 {
		return 0, nil
	}
	ids := make([]int64, len(events))
	for i := range events {
		ids[i] = events[i].ID
	}
	var args sqldb.Args
	mark := args.Add(erasedMark)
	erase := s.db.Q(`update outfeed.events set payload = null, content_type = null, metadata = ` + mark + `
		where (payload is not null or content_type is not null or metadata <> ` + mark + `) and id in ` + sqldb.List(&args, ids))
	err = s.db.Write(ctx, func(tx sqldb.Querier) error {
		if s.db.Postgres { // first, because pruning also locks this row before any event
			if _, err := tx.ExecContext(ctx, s.db.Q(lockFeedRow)); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.feed set erasures = erasures + 1`)); err != nil {
			return err
		}
		result, err := tx.ExecContext(ctx, erase, args...)
		if err != nil {
			return err
		}
		n, err = result.RowsAffected()
		return err
	})
	return n, err
}
