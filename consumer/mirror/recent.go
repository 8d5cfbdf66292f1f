package mirror

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dial"
)

// recent is a sink that collects the ids of the entities with events after a checkpoint.
type recent struct {
	conn grpc.ClientConnInterface
	cfg  consumer.Config
	at   consumer.Checkpoint
	// ids is by type.
	ids map[string]map[string]bool

	head int64
	stop context.CancelCauseFunc
}

var errCaughtUp = errors.New("caught up")

// catchUp reads every event that has committed by now.
func (r *recent) catchUp(ctx context.Context) error {
	feed, err := describeFeed(ctx, r.conn, r.cfg.Types)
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
	if err = consumer.Run(ctx, dial.Unreported(r.conn), cfg, r); err == nil {
		err = context.Cause(ctx)
	}
	switch {
	case errors.Is(err, errCaughtUp):
		return nil
	case errors.Is(err, consumer.ErrRewound), errors.Is(err, consumer.ErrExpired):
		return fmt.Errorf("%w: %w", errMustResync, err)
	}
	return err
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
		e := &b.Events[i]
		if e.Type == "snapshot" { // which is no change
			continue
		}
		if r.ids[e.EntityType] == nil {
			r.ids[e.EntityType] = map[string]bool{}
		}
		r.ids[e.EntityType][e.EntityID] = true
	}
	r.at = b.To
	// Passing the head is not enough: compaction may have replaced an event below it with one above.
	if b.CaughtUp && r.at.ID >= r.head {
		r.stop(errCaughtUp)
	}
	return nil
}
