// Package delivery names messages for a destination that drops repeats. A retry keeps its message's id,
// and what an operator sends again, by a replay or a rewind, gets a new one.
package delivery

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Configure is [consumer.Traits.Configure]. Rewinds are counted for one checkpoint, so with shards a
// destination would drop what a rewind sends again.
func Configure(cfg *consumer.Config) error {
	if cfg.Shards > 1 {
		return fmt.Errorf("Config.Shards is %d, but a webhook or NATS sink cannot be split; leave it out", cfg.Shards)
	}
	return nil
}

// Rewinds returns how often a checkpoint has been moved back, by whatever means, if it is at from now.
// Every replica gets the same count.
func Rewinds(ctx context.Context, db sqldb.DB, name string, from consumer.Checkpoint) (int64, error) {
	var reached, rewinds int64
	err := sqldb.WhileBusy(ctx, func() error {
		const query = `select event_id, rewinds from outfeed.rewinds where consumer = $1`
		return db.Pool.QueryRowContext(ctx, db.Q(query), name).Scan(&reached, &rewinds)
	})
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return 0, fmt.Errorf("counting the sink's rewinds: %w", err)
	}
	if from.ID < reached {
		rewinds++
	}
	return rewinds, nil
}

// Save is [consumer.Store.Save], and stores the count of rewinds with the checkpoint.
func Save(ctx context.Context, db sqldb.DB, store *consumer.Store, b consumer.Batch, rewinds int64) error {
	if !b.To.Valid {
		return store.Save(ctx, b)
	}
	return db.Write(ctx, func(tx sqldb.Querier) error {
		if err := dialects[db.Name()].boundIdling(ctx, tx); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, db.Q(`insert into outfeed.rewinds (consumer, event_id, rewinds) values ($1, $2, $3)
			on conflict (consumer) do update set event_id = excluded.event_id, rewinds = excluded.rewinds`), b.Consumer, b.To.ID, rewinds)
		if err != nil {
			return err
		}
		return store.Commit(ctx, tx, b)
	})
}

// Sender names the delivery that a batch is part of: a replay, or the sink's own since its last rewind.
// A destination takes each event once from each.
func Sender(b consumer.Batch, rewinds int64) string {
	switch {
	case b.Replay != "":
		return b.Consumer + "\x00replay " + b.Replay
	case rewinds > 0:
		return fmt.Sprint(b.Consumer, "\x00rewind ", rewinds)
	}
	return b.Consumer
}

// MessageID is the key by which a destination drops a repeat. The event's id alone would also drop another
// feed's event, and another sender's copy. So a digest follows it, of all that is fixed about the event,
// which its state is not. subject stands for the event's two types.
func MessageID(sender, subject string, e *consumer.Event) string {
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q %d %q %q ", sender, subject, e.Time.UnixMicro(), e.EntityID, e.TenantID)
	_, _ = digest.Write(e.Payload)
	return fmt.Sprintf("%d-%x", e.ID, digest.Sum(nil)[:12])
}

// dialect is what differs between databases.
type dialect interface {
	// boundIdling keeps a paused process from holding a transaction's locks against the replica that took over.
	boundIdling(ctx context.Context, tx sqldb.Querier) error
}

var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}
