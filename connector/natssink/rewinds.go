package natssink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// countRewinds returns how often the checkpoint has been moved back, by whatever means, up to the batch.
// Every attempt at a batch gets the same count, on any replica.
func countRewinds(ctx context.Context, db sqldb.DB, b consumer.Batch) (int64, error) {
	var reached, rewinds int64
	err := sqldb.WhileBusy(ctx, func() error {
		const query = `select event_id, rewinds from outfeed.nats_rewinds where consumer = $1`
		return db.Pool.QueryRowContext(ctx, db.Q(query), b.Consumer).Scan(&reached, &rewinds)
	})
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return 0, fmt.Errorf("counting the sink's rewinds: %w", err)
	}
	if b.To.Valid && b.From.ID < reached {
		rewinds++
	}
	return rewinds, nil
}

// storeRewinds belongs in the transaction that moves the checkpoint.
func storeRewinds(ctx context.Context, db sqldb.DB, tx sqldb.Querier, b consumer.Batch, rewinds int64) error {
	_, err := tx.ExecContext(ctx, db.Q(`insert into outfeed.nats_rewinds (consumer, event_id, rewinds) values ($1, $2, $3)
		on conflict (consumer) do update set event_id = excluded.event_id, rewinds = excluded.rewinds`), b.Consumer, b.To.ID, rewinds)
	return err
}

// sender names the delivery that a batch is part of: a replay, or the sink's own since its last rewind.
// A stream takes each event once from each.
func sender(b consumer.Batch, rewinds int64) string {
	switch {
	case b.Replay != "":
		return b.Consumer + "\x00replay " + b.Replay
	case rewinds > 0:
		return fmt.Sprint(b.Consumer, "\x00rewind ", rewinds)
	}
	return b.Consumer
}

// dialect is what differs between databases.
type dialect interface {
	// boundIdling keeps a paused process from holding a transaction's locks against the replica that took over.
	boundIdling(ctx context.Context, tx sqldb.Querier) error
}

var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}
