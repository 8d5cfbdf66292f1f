package mirror

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// scope is what decides, at the producer, which rows a mirror has and what an id means. The events before
// a change to it do not lead to the rows after it. Its JSON form is stored.
type scope struct {
	Key []string `json:"key"`
	// Tenants is empty for all.
	Tenants []string `json:"tenants,omitempty"`
}

// keepScope records the target's scope. If the checkpoint was reached under another, or the table has been
// emptied since, it moves the checkpoint to the start of the feed, which begins a resync, and returns ErrMoved.
func (s *Sink) keepScope(ctx context.Context, b consumer.Batch) error {
	tenants := s.tenants
	if len(tenants) == 0 {
		tenants = s.target.visibleTenants
	}
	text, _ := json.Marshal(scope{Key: names(s.target.key), Tenants: slices.Compact(slices.Sorted(slices.Values(tenants)))}) // strings cannot fail
	now := string(text)
	if now == s.scope {
		return nil
	}
	restart, err := s.emptied(ctx, b)
	if err != nil {
		return err
	}
	err = s.db.Write(ctx, func(tx sqldb.Querier) error {
		was, err := sqldb.Column[string](ctx, tx, s.db.Q(`select scope from outfeed.mirror_scopes where consumer = $1`), b.Consumer)
		if err != nil {
			return err
		}
		restart = !b.Restart && (restart || len(was) > 0 && was[0] != now)
		if restart {
			_, err = tx.ExecContext(ctx, s.db.Q(`update outfeed.checkpoints set event_id = 0, cursor = '' where consumer = $1`), b.Consumer)
			if err != nil {
				return err
			}
		}
		_, err = tx.ExecContext(ctx, s.db.Q(`insert into outfeed.mirror_scopes (consumer, scope) values ($1, $2)
			on conflict (consumer) do update set scope = excluded.scope`), b.Consumer, now)
		return err
	})
	if err != nil {
		return err
	}
	s.scope = now
	if restart {
		s.log.WarnContext(ctx, "resyncing, since the table was emptied, or its key or tenants have changed", "scope", now)
		return consumer.ErrMoved
	}
	return nil
}

// emptied says that the table has no rows behind a checkpoint that the mirror reached, while the producer has some.
func (s *Sink) emptied(ctx context.Context, b consumer.Batch) (bool, error) {
	if s.target.tracking == nil || b.From.ID == 0 || b.From.Cursor == "" {
		return false, nil
	}
	var filled bool
	err := sqldb.WhileBusy(ctx, func() error {
		return s.db.Pool.QueryRowContext(ctx, "select exists (select 1 from "+s.target.quoted()+")").Scan(&filled)
	})
	if err != nil || filled {
		return false, err
	}
	page, err := s.producer.list(ctx, s.tenants, "")
	return len(page.GetEntities()) > 0, err
}
