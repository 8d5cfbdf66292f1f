package grpcsink

import (
	"context"
	"fmt"
	"sync"

	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/eventuous/grpcprojection"
)

// checkpoint decides which of an endpoint's answers to believe. The loop keeps asking, so that it can
// follow a reset, but Eventuous asks only once, and endpoints written for it take liberties afterwards.
type checkpoint struct {
	mu sync.Mutex
	// known is what was last loaded or stored, once loaded is set.
	known  consumer.Checkpoint
	loaded bool
	// sent is the highest id that a partition has been given.
	sent int64
	// tested says that a stored position has been read back, and forgets that the answer was lower.
	tested, forgets bool
}

func (c *checkpoint) sending(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sent = max(c.sent, id)
}

// heard returns the checkpoint to go on from, given the endpoint's answer.
func (c *checkpoint) heard(answer consumer.Checkpoint) consumer.Checkpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.loaded:
		c.known, c.loaded = answer, true
	case c.forgets: // Following it would send the same events for ever.
	case answer.ID == c.known.ID: // Some endpoints report 0 as unset.
	case answer.ID > c.known.ID && answer.ID <= c.sent:
		// The endpoint notes positions in Project, which can pass a slower partition's events.
	default:
		c.known, c.sent = answer, 0
	}
	return c.known
}

// stored notes a successful StoreCheckpoint, and reports whether to read it back.
func (c *checkpoint) stored(to consumer.Checkpoint) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = to
	return !c.tested && to.ID > 0
}

func (c *checkpoint) readBack(answer consumer.Checkpoint) (forgets bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tested, c.forgets = true, answer.ID < c.known.ID
	return c.forgets
}

// Load calls GetCheckpoint. After the first call it disregards an answer that has run ahead to an event
// in flight, and any answer of an endpoint that did not keep the first checkpoint it was given.
func (s *Sink) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	answer, err := s.ask(ctx, name)
	if err != nil {
		return consumer.Checkpoint{}, err
	}
	return s.checkpoint.heard(answer), nil
}

func (s *Sink) ask(ctx context.Context, name string) (consumer.Checkpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	answer, err := s.client.GetCheckpoint(ctx, &pb.GetCheckpointRequest{CheckpointId: name})
	switch {
	case err != nil:
		return consumer.Checkpoint{}, fmt.Errorf("calling GetCheckpoint: %w", err)
	case answer.GetPosition() < 0:
		return consumer.Checkpoint{}, fmt.Errorf("GetCheckpoint answered position %d; leave it unset for the beginning", answer.GetPosition())
	}
	return consumer.Checkpoint{ID: answer.GetPosition(), Valid: answer.GetCheckpoint() != nil}, nil
}

func (s *Sink) store(ctx context.Context, b consumer.Batch) error {
	// The contract has no compare-and-set. Looking first keeps a busy sink from overwriting a reset.
	if current, err := s.Load(ctx, b.Consumer); err != nil {
		return err
	} else if current != b.From {
		return consumer.ErrMoved
	}
	call, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	if _, err := s.client.StoreCheckpoint(call, &pb.StoreCheckpointRequest{CheckpointId: b.Consumer, Position: b.To.ID}); err != nil {
		return fmt.Errorf("calling StoreCheckpoint: %w", err)
	}
	if s.checkpoint.stored(b.To) {
		if answer, err := s.ask(ctx, b.Consumer); err == nil && s.checkpoint.readBack(answer) {
			s.cfg.Logger.WarnContext(ctx, "the endpoint did not keep its checkpoint, so events will come again after a restart",
				"stored", b.To.ID, "answered", answer.ID)
		}
	}
	return nil
}
