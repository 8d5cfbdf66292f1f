package consumer

import (
	"context"
	"fmt"
	"runtime/debug"

	"go.opentelemetry.io/otel/trace"

	"github.com/outfeed/outfeed/internal/ids"
	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/shard"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// Sink is where events go and where a consumer's checkpoint is kept. The loop does the retrying: a
// method tries once and returns. Any error is retried with backoff, unless it is [Permanent].
type Sink interface {
	// Open prepares the sink for the named consumer and says how to feed it. Each Run or Replay calls it
	// first, until it succeeds. Whoever made the sink closes it.
	Open(ctx context.Context, name string) (Traits, error)

	// Load returns the stored checkpoint, or the zero value if there is none. Run also calls it about
	// once a second, and follows a checkpoint that somebody else has moved.
	Load(ctx context.Context, name string) (Checkpoint, error)

	// Apply handles b.Events in order and, if b.To is valid, stores it as the checkpoint, no earlier than
	// their effects. If it can tell that the stored checkpoint is not b.From, it returns [ErrMoved].
	//
	// An error leaves the checkpoint as it was. Use [Blame] if one event is the cause: only then can it
	// become a dead letter. After any other error the loop starts again with a batch of one event.
	Apply(ctx context.Context, b Batch) error
}

// Traits says how the loop feeds a sink.
type Traits struct {
	// State asks for each entity's state with its event, whatever [Config.State] says.
	State bool

	// StateAcrossTenants is for a sink that keeps a copy. An entity that has another tenant than its event
	// is found, if the consumer may see that tenant, so that [StateGone] means that it sees none.
	StateAcrossTenants bool

	// Target names what this sink alone may write to in its Store's database, such as a table. It is part of
	// the checkpoint's purpose, and a second running consumer with the same Target is refused.
	Target string

	// MaxBatch is the most events in one Apply. 0 means as many as arrived together, up to 4096.
	// Above that, what arrives during one Apply shares the next.
	MaxBatch int

	// MaxTransaction, if above 0, keeps each of the producer's transactions in one Apply, even beyond
	// MaxBatch. One that has more matching events than this, or over 64 MiB of them, comes in parts, and so
	// does one with a dead letter. It does not go with Partitions.
	MaxTransaction int

	// Partitions is 0 for a sink that takes events and checkpoint together. Its calls never overlap, but for
	// those of different shards, and the events of a failed Apply are all sent again.
	//
	// Above 0, delivery is at least once. Events are divided by entity, and each partition has one Apply
	// at a time, without a checkpoint. If it blames an event, those before it count as handled. Beside
	// these calls come Load, and Apply without events to store the finished prefix: while events flow,
	// when they stop, and once more after Run is cancelled.
	Partitions int

	// BareID says that the sink stores only [Checkpoint.ID]. Its checkpoints have no cursor, so they show
	// a restore that lost events up to them, but not one that lost only newer state, nor another feed.
	BareID bool

	// Resync is for a sink, without partitions, that can rebuild itself. On [ErrRewound] or [ErrExpired],
	// or with a changed filter or Target, Run sends it a batch with Restart set and replays from the oldest
	// event kept. It is also given every heartbeat, as a batch without events whose To may equal its From.
	Resync bool

	// Copier is set by a mirror, which [Run] sends the rows of tracked tables.
	Copier Copier

	// Store is the store that holds the sink's checkpoint, if one does. The sink passes every batch, with
	// or without events, to [Store.Commit] or [Store.Save]. Dead letters then commit with the checkpoint.
	Store *Store

	// Configure, if set, may complete the consumer's Config, or refuse one that does not suit the sink.
	Configure func(*Config) error
}

// Checkpoint is how far a consumer has come. A sink stores ID and Cursor and gives them back unchanged.
type Checkpoint struct {
	// ID is the id up to which every event is handled. With a filter it can exceed the last event's.
	ID int64
	// Cursor ties ID to the feed and its history. It is opaque.
	// If it is empty, the consumer resumes from the bare id.
	Cursor string
	// Valid is false if there is no checkpoint. A valid one at ID 0 means the oldest event kept.
	Valid bool
}

// Batch is the work for one [Sink.Apply].
type Batch struct {
	// Consumer is [Config.Name].
	Consumer string
	// Events is in id order and may be empty. The slice is reused after Apply; its elements may be kept.
	Events []Event
	// From is the checkpoint before the batch and To the one after it. Both are zero if the batch leaves
	// the checkpoint alone: in a partition, in a Replay, and when a dead letter is retried.
	From, To Checkpoint
	// CaughtUp says that To had reached the feed's head when the batch was sent.
	CaughtUp bool
	// Restart begins a resync: there are no events, and To is the start of the feed. See [Traits.Resync].
	Restart bool
	// Replay is empty in a [Run]. In a [Replay] it is text that all its batches share, and no other's.
	Replay string
	// Opening marks a subscription's first response. The producer may have been configured anew before it.
	Opening bool
	// Rows is for a [Copier], in place of Events.
	Rows []*pb.SubscribeRowsResponse
	// SetAside is set once Rows have been rejected often enough. It stores a dead letter for one of them.
	SetAside func(ctx context.Context, tx Tx, blamed *EventError) error

	// The dead letter to add or to remove in the checkpoint's transaction.
	failed, retried *DeadLetter
	tracer          trace.Tracer
	// purpose must still be the checkpoint's for it to move, unless it is zero.
	purpose purpose
	skips   *ids.Skips
	// shard says whose checkpoint moves, and lease, unless it is nil, must still be held for that.
	shard shard.Shard
	lease *lease.Lease
}

// Count is [Status.Count] for a sink. Count(0, e.ID) numbers events as if no id had been skipped.
func (b Batch) Count(after, until int64) int64 { return countIDs(b.skips, after, until) }

// Each calls handle for each event in turn, and stops at the first error or panic, which it blames on
// that event. Once ctx is cancelled it returns an error, whatever handle returned.
func (b Batch) Each(ctx context.Context, handle func(ctx context.Context, e Event) error) error {
	for i := range b.Events {
		if err := b.handleOne(ctx, &b.Events[i], handle); err != nil {
			return Blame(b.Events[i], err)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// panicError keeps the stack out of the message, which is stored and shown in tables.
type panicError struct {
	value any
	stack []byte
}

func (p *panicError) Error() string { return fmt.Sprintf("panic: %v", p.value) }

func recovering(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value, debug.Stack()}
		}
	}()
	return fn()
}
