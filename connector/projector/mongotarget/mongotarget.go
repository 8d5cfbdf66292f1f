// Package mongotarget runs a projector's operations on a MongoDB collection, at least once: the
// checkpoint is written after them, so a crash repeats the last batch. A repeated insert changes nothing.
package mongotarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/outfeed/outfeed/connector/internal/eventuous"
	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/consumer"
)

// Target is a [projector.Target] that keeps checkpoints in the collection outfeed_checkpoints of the same
// database. Use one Target for one consumer. It has no store for dead letters: give it one in [consumer.Config].
type Target struct {
	documents, checkpoints *mongo.Collection
	log                    *slog.Logger

	mu sync.Mutex
	// applied has the eventIds that ran in a batch which then failed. There is no rollback, so the retry
	// leaves them out. It holds for as long as the checkpoint is at appliedFrom.
	applied     map[string]bool
	appliedFrom consumer.Checkpoint
}

// New returns a target on a collection, whose client stays the caller's. A nil log is slog.Default().
func New(collection *mongo.Collection, log *slog.Logger) *Target {
	t := &Target{log: cmp.Or(log, slog.Default()), applied: map[string]bool{}}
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

type storedCheckpoint struct {
	Consumer string `bson:"_id"`
	EventID  int64  `bson:"event_id"`
	Cursor   string `bson:"cursor"`
}

// Load returns the stored checkpoint.
func (t *Target) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	var stored storedCheckpoint
	err := t.checkpoints.FindOne(ctx, bson.M{"_id": name}).Decode(&stored)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return consumer.Checkpoint{}, nil
	} else if err != nil {
		return consumer.Checkpoint{}, fmt.Errorf("reading the checkpoint: %w", err)
	}
	return consumer.Checkpoint{ID: stored.EventID, Cursor: stored.Cursor, Valid: true}, nil
}

// Apply runs the operations in order, and then moves the checkpoint.
func (t *Target) Apply(ctx context.Context, b consumer.Batch, operations []projector.Operation) error {
	if !b.To.Valid {
		_, err := t.write(ctx, operations)
		return err
	}
	// A copy that was paused while another took over must not write its stale operations.
	if stored, err := t.Load(ctx, b.Consumer); err != nil {
		return err
	} else if stored != b.From {
		return consumer.ErrMoved
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.appliedFrom != b.From {
		clear(t.applied)
		t.appliedFrom = b.From
	}
	var pending []projector.Operation
	for _, operation := range operations {
		if len(t.applied) == 0 || !t.applied[eventuous.ID(operation.Event)] {
			pending = append(pending, operation)
		}
	}
	done, err := t.write(ctx, pending)
	if err == nil {
		err = t.move(ctx, b)
	}
	if err != nil {
		for _, operation := range pending[:done] {
			t.applied[eventuous.ID(operation.Event)] = true
		}
		return err
	}
	t.appliedFrom = b.To
	for i := 0; i < len(b.Events) && len(t.applied) > 0; i++ {
		delete(t.applied, eventuous.ID(b.Events[i]))
	}
	return nil
}

func (t *Target) move(ctx context.Context, b consumer.Batch) error {
	to := storedCheckpoint{b.Consumer, b.To.ID, b.To.Cursor}
	var err error
	moved := false
	if b.From.Valid {
		from := bson.M{"_id": b.Consumer, "event_id": b.From.ID, "cursor": b.From.Cursor}
		if b.From.Cursor == "" {
			from["cursor"] = bson.M{"$in": bson.A{"", nil}} // An operator may have unset it.
		}
		var result *mongo.UpdateResult
		result, err = t.checkpoints.ReplaceOne(ctx, from, to)
		moved = err == nil && result.MatchedCount == 0
	} else {
		_, err = t.checkpoints.InsertOne(ctx, to)
		moved = mongo.IsDuplicateKeyError(err)
	}
	if moved {
		return consumer.ErrMoved
	} else if err != nil {
		return fmt.Errorf("storing the checkpoint: %w", err)
	}
	return nil
}
