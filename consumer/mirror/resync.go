package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// unseen is the rows that the table held when a replay from the start began, less those that it has met.
// A resync is under way for as long as there are any. They commit with the checkpoint, so a crash loses
// nothing, and they stay in the table meanwhile.
type unseen struct {
	*target
	consumer string
}

func (u unseen) marks() string { return u.db.Q("outfeed.mirror_unseen") }

func (u unseen) name() string { return u.db.literal(u.consumer) }

func (u unseen) any(ctx context.Context, q sqldb.Querier) (some bool, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		return q.QueryRowContext(ctx, "select exists (select 1 from "+u.marks()+" where consumer = "+u.name()+")").Scan(&some)
	})
	return some, err
}

func (u unseen) clear(ctx context.Context, tx sqldb.Querier) (int64, error) {
	return count(ctx, tx, "delete from "+u.marks()+" where consumer = "+u.name())
}

func (u unseen) markAll(ctx context.Context, tx sqldb.Querier) (int64, error) {
	return count(ctx, tx, fmt.Sprintf("insert into %s (consumer, row_key) select %s, %s from %s as t where true on conflict do nothing",
		u.marks(), u.name(), u.rowKey(), u.quoted()))
}

func (u unseen) forget(ctx context.Context, tx sqldb.Querier, rows []row) error {
	for in := range u.inputs(u.keysOf(rows), false) {
		keys := fmt.Sprintf("select %s from %s join %s as t on %s", u.rowKey(), in.from, u.quoted(), in.sameKey())
		among := u.db.among(keys)
		if _, err := tx.ExecContext(ctx, "delete from "+u.marks()+" where consumer = "+u.name()+" and row_key "+among, in.args...); err != nil {
			return err
		}
	}
	return nil
}

func (u unseen) remove(ctx context.Context, tx sqldb.Querier) (int64, error) {
	if some, err := u.any(ctx, tx); err != nil || !some {
		return 0, err
	}
	return u.db.deleteMany(ctx, tx, fmt.Sprintf("delete from %s as t where %s in (select row_key from %s where consumer = %s)",
		u.quoted(), u.rowKey(), u.marks(), u.name()))
}

// keysOf returns the rows with only their keys filled.
func (t *target) keysOf(rows []row) []row {
	filled := make([]byte, len(t.columns))
	for _, c := range t.key {
		filled[c.index] = 1
	}
	keys := make([]row, len(rows))
	for i, r := range rows {
		keys[i] = row{r.id, r.values, filled}
	}
	return keys
}

// resync is one batch's part in a resync.
type resync struct {
	unseen
	// reset drops an earlier resync. begin starts one, and finish removes the rows that it has not met.
	reset, begin, running, finish bool
	marked, removed               int64
}

func (s *Sink) planResync(ctx context.Context, b consumer.Batch) (r *resync, err error) {
	r = &resync{unseen: unseen{s.target, b.Consumer}}
	// Only a first start, a Restart and an operator's reset leave a checkpoint without a cursor.
	// A reset to any id but 0 skips events, so that a row's absence from the replay proves nothing.
	if r.reset = b.From.Cursor == ""; r.reset {
		r.begin = b.From.ID == 0
		return r, nil
	}
	if r.running, err = r.any(ctx, s.db.Pool); err != nil || !r.running || !b.CaughtUp || time.Now().Before(s.askAfter) {
		return r, err
	}
	described, _, err := s.producer.describe(ctx)
	if err != nil {
		return r, err
	}
	// The replay cannot have met the rows under a key that the table does not have.
	if err := s.target.adopt(described); err != nil {
		return r, err
	}
	switch backfill := described.GetTracking().GetBackfill(); backfill.GetStatus() {
	case pb.BackfillStatus_BACKFILL_STATUS_FINISHED:
		r.finish = b.To.ID >= backfill.GetFinishedAtId()
	case pb.BackfillStatus_BACKFILL_STATUS_RUNNING:
	default:
		if s.askAfter.IsZero() {
			s.log.WarnContext(ctx, "keeping rows that the replay has not met, until the producer has backfilled the type", "type", s.config.Type)
		}
		s.askAfter = time.Now().Add(2 * time.Second)
	}
	return r, nil
}

// step follows the writing of the rows that a batch found.
func (r *resync) step(ctx context.Context, tx sqldb.Querier, found []row) (err error) {
	if r.reset {
		_, err = r.clear(ctx, tx)
	}
	if err == nil && r.begin {
		r.marked, err = r.markAll(ctx, tx)
	}
	if err == nil && (r.running || r.marked > 0) {
		err = r.forget(ctx, tx, found)
	}
	if err == nil && r.finish {
		if r.removed, err = r.remove(ctx, tx); err == nil {
			_, err = r.clear(ctx, tx)
		}
	}
	if err != nil {
		return fmt.Errorf("resyncing table %q: %v", r.target, err) // not wrapped, since no event is the cause
	}
	return nil
}

func (r *resync) report(ctx context.Context, log *slog.Logger) {
	if r.marked > 0 {
		log.InfoContext(ctx, "replaying into a table that has rows; those that the producer lacks go at the end", "rows", r.marked)
	}
	if r.finish {
		log.InfoContext(ctx, "finished a resync", "removed", r.removed)
	}
}
