// Package effectsink handles events at least once, in parallel, for effects outside the database.
package effectsink

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
)

// Sink is a [consumer.Sink] that keeps its checkpoint in PostgreSQL or SQLite. Set its fields before
// its first use.
type Sink struct {
	// Schema holds the tables of checkpoints and dead letters: "outfeed" by default.
	Schema string

	db         *gorm.DB
	partitions int
	handle     func(ctx context.Context, e consumer.Event) error
	store      atomic.Pointer[consumer.Store]
}

// New returns a sink that calls handle from up to partitions goroutines, 1 to 1024. One entity's events
// come one at a time, in order.
//
// The checkpoint passes an event only when it and all before it are handled. After a crash, events come
// again, so handle must be safe to repeat. A clean stop repeats none. Each shard has partitions of its own.
func New(db *gorm.DB, partitions int, handle func(ctx context.Context, e consumer.Event) error) *Sink {
	return &Sink{db: db, partitions: partitions, handle: handle}
}

// Open creates the tables of checkpoints and dead letters, if they are missing.
func (s *Sink) Open(ctx context.Context, _ string) (consumer.Traits, error) {
	switch {
	case s.handle == nil:
		return consumer.Traits{}, consumer.Permanent(errors.New("effectsink: the handler is nil"))
	case s.partitions < 1:
		return consumer.Traits{}, consumer.Permanent(fmt.Errorf("effectsink: %d partitions; use at least 1", s.partitions))
	}
	store, err := consumer.OpenStore(ctx, s.db, s.Schema)
	if err != nil {
		return consumer.Traits{}, err
	}
	s.store.Store(store)
	// One event at a time lets the checkpoint follow a slow handler closely.
	return consumer.Traits{Partitions: s.partitions, MaxBatch: 1, Store: store}, nil
}

// Load returns the stored checkpoint.
func (s *Sink) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	return s.store.Load().Load(ctx, name)
}

// Apply handles the batch's events, and then stores its checkpoint.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	if err := b.Each(ctx, s.handle); err != nil {
		return err
	}
	return s.store.Load().Save(ctx, b)
}
