package mongotarget

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/consumer"
)

type storedCheckpoint struct {
	Consumer string   `bson:"_id"`
	EventID  int64    `bson:"event_id"`
	Cursor   string   `bson:"cursor"`
	Progress progress `bson:"progress,omitempty"`
}

// progress says which events beyond a checkpoint have had their operations run. There is no rollback, so a
// retry leaves those out.
type progress struct {
	// It holds only at this checkpoint, so that it does not outlast an operator's move.
	FromID     int64  `bson:"from_id"`
	FromCursor string `bson:"from_cursor"`
	// The events' highest id and latest time. The time tells apart new events that reuse ids after a restore.
	EventID int64 `bson:"event_id"`
	Micros  int64 `bson:"micros"`
}

// IsZero lets the driver leave it out.
func (p progress) IsZero() bool { return p.EventID == 0 }

// at returns p if it holds at c, and otherwise no progress from c.
func (p progress) at(c consumer.Checkpoint) progress {
	if p.FromID == c.ID && p.FromCursor == c.Cursor {
		return p
	}
	return progress{FromID: c.ID, FromCursor: c.Cursor}
}

func (p progress) covers(o projector.Operation) bool {
	return o.Event.ID <= p.EventID && o.Event.Time.UnixMicro() <= p.Micros
}

func (p progress) with(ran []projector.Operation) progress {
	for _, o := range ran {
		p.EventID = o.Event.ID
		p.Micros = max(p.Micros, o.Event.Time.UnixMicro())
	}
	return p
}

// after returns what remains once the checkpoint has moved: a retry's batches can be shorter.
func (p progress) after(to consumer.Checkpoint) progress {
	if to.ID <= p.FromID || to.ID >= p.EventID {
		return progress{}
	}
	p.FromID, p.FromCursor = to.ID, to.Cursor
	return p
}

// Load returns the stored checkpoint.
func (t *Target) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	checkpoint, _, err := t.load(ctx, name)
	return checkpoint, err
}

func (t *Target) load(ctx context.Context, name string) (consumer.Checkpoint, progress, error) {
	var stored storedCheckpoint
	err := t.checkpoints.FindOne(ctx, bson.M{"_id": name}).Decode(&stored)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return consumer.Checkpoint{}, progress{}, nil
	} else if err != nil {
		return consumer.Checkpoint{}, progress{}, fmt.Errorf("reading the checkpoint: %w", err)
	}
	return consumer.Checkpoint{ID: stored.EventID, Cursor: stored.Cursor, Valid: true}, stored.Progress, nil
}

// store replaces the checkpoint b.From.
func (t *Target) store(ctx context.Context, b consumer.Batch, at consumer.Checkpoint, ran progress) error {
	to := storedCheckpoint{b.Consumer, at.ID, at.Cursor, ran}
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
