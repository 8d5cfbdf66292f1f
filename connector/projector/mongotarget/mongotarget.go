// Package mongotarget runs a projector's operations on a MongoDB collection, at least once: the
// checkpoint is written after them, so a crash repeats the last batch. A repeated insert changes nothing.
package mongotarget

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/consumer"
)

// Target is a [projector.Target] that keeps checkpoints in the collection outfeed_checkpoints of the same
// database. Use one Target for one consumer. It has no store for dead letters: give it one in [consumer.Config].
type Target struct {
	documents, checkpoints *mongo.Collection
	log                    *slog.Logger

	mu sync.Mutex
	// ran can be ahead of the stored progress, after a failure.
	ran progress
}

// New returns a target on a collection, whose client stays the caller's. A nil log is slog.Default().
func New(collection *mongo.Collection, log *slog.Logger) *Target {
	t := &Target{log: cmp.Or(log, slog.Default())}
	if collection != nil {
		// A secondary's checkpoint could be stale.
		primary := options.Collection().SetReadPreference(readpref.Primary())
		t.documents, t.checkpoints = collection.Clone(primary), collection.Database().Collection("outfeed_checkpoints", primary)
	}
	return t
}

// Open does not contact the server: collections appear with their first document.
func (t *Target) Open(context.Context) (*consumer.Store, error) {
	if t.documents == nil {
		return nil, consumer.Permanent(errors.New("mongotarget: the collection is nil"))
	}
	return nil, nil
}

// Apply runs the operations in order, and then moves the checkpoint.
func (t *Target) Apply(ctx context.Context, b consumer.Batch, operations []projector.Operation) error {
	if !b.To.Valid {
		_, err := t.run(ctx, operations, func(int) error { return nil })
		return err
	}
	checkpoint, stored, err := t.load(ctx, b.Consumer)
	if err != nil {
		return err
	}
	// A copy that was paused while another took over must not write its stale operations.
	if checkpoint != b.From {
		return consumer.ErrMoved
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.ran, stored = t.ran.at(b.From), stored.at(b.From)
	if stored.EventID > t.ran.EventID {
		t.ran = stored
	}
	pending := slices.DeleteFunc(slices.Clone(operations), t.ran.covers)
	done, err := t.run(ctx, pending, func(n int) error {
		if !b.From.Valid {
			return nil // A consumer stores its start before it applies an event.
		}
		return t.store(ctx, b, b.From, t.ran.with(pending[:n]))
	})
	t.ran = t.ran.with(pending[:done])
	if err == nil {
		err = t.store(ctx, b, b.To, t.ran.after(b.To))
	}
	if err == nil {
		t.ran = t.ran.after(b.To)
	}
	return err
}
