package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// judge tells differences from lag, and repairs them. It does so under the checkpoint's lock: whatever
// the mirror has written is then among the recent events, and whatever it writes later wins.
func (v *verifier) judge(ctx context.Context) error {
	suspects := v.suspects
	if v.suspects, v.bytes = nil, 0; len(suspects) == 0 {
		return nil
	}
	all := len(suspects)
	// Most of the reading is done before the lock is taken.
	if err := v.recent.catchUp(ctx); err != nil {
		return err
	}
	err := v.db.write(ctx, func(tx sqldb.Querier) error {
		err := lockCheckpoint(ctx, v.db, tx, v.recent.cfg.Name)
		if err == nil {
			err = v.recent.catchUp(ctx)
		}
		switch {
		case err != nil:
			return err
		case suspects[0].Kind == Extra:
			suspects, err = v.judgeExtra(ctx, tx, suspects)
			return err
		}
		suspects = slices.DeleteFunc(suspects, func(s suspect) bool { return v.recent.ids[s.EntityID] })
		if !v.opts.Repair {
			return nil
		}
		return v.repair(ctx, tx, suspects)
	})
	if err != nil {
		return err
	}
	v.report.Behind += all - len(suspects)
	for _, s := range suspects {
		v.report.Differences++
		if s.Repaired = v.opts.Repair && s.Kind != Unfit; s.Repaired {
			v.report.Repaired++
		}
		if v.opts.Each != nil {
			v.opts.Each(s.Difference)
		}
	}
	return nil
}

// repair writes the producer's rows. One that the table rejects becomes Unfit.
func (v *verifier) repair(ctx context.Context, tx sqldb.Querier, suspects []suspect) error {
	var rows []row
	var ids []string
	for _, s := range suspects {
		if s.Kind != Unfit {
			rows, ids = append(rows, s.row), append(ids, s.EntityID)
		}
	}
	if _, err := tx.ExecContext(ctx, "savepoint repair"); err != nil {
		return err
	}
	failure := v.write(ctx, tx, changes{found: rows})
	if failure == nil {
		// The rows must look neither extra to this comparison, nor vanished to a resync.
		if err := v.match(ctx, tx, ids); err != nil {
			return err
		}
		return unseen{v.target, v.recent.cfg.Name}.forget(ctx, tx, rows)
	}
	if !v.db.rejected(failure) {
		return failure
	}
	if _, err := tx.ExecContext(ctx, "rollback to savepoint repair"); err != nil {
		return err
	}
	if len(suspects) == 1 {
		suspects[0].Difference = Difference{Kind: Unfit, EntityID: suspects[0].EntityID, Reason: failure.Error()}
		return nil
	}
	if err := v.repair(ctx, tx, suspects[:len(suspects)/2]); err != nil {
		return err
	}
	return v.repair(ctx, tx, suspects[len(suspects)/2:])
}

// judgeExtra returns the suspects that are still there and have no recent event. It goes by the table's
// keys, since the producer may spell an id otherwise than this database does.
func (v *verifier) judgeExtra(ctx context.Context, tx sqldb.Querier, suspects []suspect) ([]suspect, error) {
	// Under a new key, the producer's rows would all have failed to match.
	described, _, err := v.recent.producer.describe(ctx)
	if err != nil {
		return nil, err
	}
	if err := v.adopt(described); err != nil {
		return nil, err
	}
	recent, err := v.rowKeys(ctx, tx, slices.Collect(maps.Keys(v.recent.ids)))
	if err != nil {
		return nil, err
	}
	keys := []string{}
	for _, s := range suspects {
		if !recent[s.rowKey] {
			keys = append(keys, s.rowKey)
		}
	}
	list, _ := json.Marshal(keys) // strings cannot fail
	among := v.rowKey() + " in (" + v.db.elements() + ")"
	rows := " from " + v.quoted() + " as t where " + among
	if keys, err = sqldb.Column[string](ctx, tx, "select "+v.rowKey()+rows, string(list)); err == nil && v.opts.Repair {
		_, err = tx.ExecContext(ctx, "delete"+rows, string(list))
	}
	slices.Sort(keys)
	return slices.DeleteFunc(suspects, func(s suspect) bool { _, there := slices.BinarySearch(keys, s.rowKey); return !there }), err
}

// recent is a sink that collects the ids of the entities with events after a checkpoint.
type recent struct {
	producer producer
	cfg      consumer.Config
	at       consumer.Checkpoint
	ids      map[string]bool

	head int64
	stop context.CancelCauseFunc
}

var errCaughtUp = errors.New("caught up")

// catchUp reads every event that has committed by now.
func (r *recent) catchUp(ctx context.Context) error {
	_, feed, err := r.producer.describe(ctx)
	if err != nil {
		return err
	}
	r.head = feed.GetHead()
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	cfg := r.cfg
	cfg.Observe = func(s consumer.Status) {
		if s.ConnErr != nil {
			r.stop(s.ConnErr)
		}
	}
	if err = consumer.Run(ctx, unreported{r.producer.conn}, cfg, r); err == nil {
		err = context.Cause(ctx)
	}
	switch {
	case errors.Is(err, errCaughtUp):
		return nil
	case errors.Is(err, consumer.ErrRewound), errors.Is(err, consumer.ErrExpired):
		return fmt.Errorf("it must resync first, which it does when it runs: %w", err)
	}
	return err
}

// unreported keeps a reading from being listed at the producer, where it would pass for the mirror's progress.
type unreported struct{ grpc.ClientConnInterface }

func (c unreported) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if method == pb.FeedService_ReportConsumer_FullMethodName {
		return nil, errors.ErrUnsupported
	}
	return c.ClientConnInterface.NewStream(ctx, desc, method, opts...)
}

// Open asks for heartbeats, which tell that the head is reached. A refused checkpoint stops the reading
// before any Restart.
func (r *recent) Open(context.Context, string) (consumer.Traits, error) {
	return consumer.Traits{Resync: true}, nil
}

func (r *recent) Load(context.Context, string) (consumer.Checkpoint, error) { return r.at, nil }

func (r *recent) Apply(_ context.Context, b consumer.Batch) error {
	if b.Restart {
		return consumer.Permanent(consumer.ErrRewound)
	}
	for i := range b.Events {
		r.ids[b.Events[i].EntityID] = true
	}
	r.at = b.To
	// Passing the head is not enough: compaction may have replaced an event below it with one above.
	if b.CaughtUp && r.at.ID >= r.head {
		r.stop(errCaughtUp)
	}
	return nil
}
