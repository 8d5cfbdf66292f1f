// Package natssink publishes events to NATS JetStream: each entity's in order, and each event once, as
// long as a retry falls within the stream's duplicate window. A replay, or a rewind of the checkpoint,
// stores its events again. The stream must exist.
package natssink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/internal/delivery"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// maxBatch stays below the 4,000 unacknowledged messages at which the client stalls.
const maxBatch = 1000

// Sink is a [consumer.Sink] that keeps its checkpoint in PostgreSQL or SQLite.
type Sink struct {
	conn  *nats.Conn
	db    *gorm.DB
	cfg   Config
	store atomic.Pointer[consumer.Store]
}

// New returns a sink that publishes through conn and keeps its checkpoint in db. Both stay the caller's.
// Connect with nats.MaxReconnects(-1), since a connection that has given up stops the consumer.
func New(conn *nats.Conn, db *gorm.DB, cfg Config) *Sink {
	cfg.Timeout = cmp.Or(cfg.Timeout, 5*time.Second)
	return &Sink{conn: conn, db: db, cfg: cfg}
}

// Open creates the tables of checkpoints and dead letters, if they are missing.
func (s *Sink) Open(ctx context.Context, _ string) (consumer.Traits, error) {
	if s.conn == nil {
		return consumer.Traits{}, consumer.Permanent(errors.New("natssink: the connection is nil"))
	}
	if err := s.cfg.Validate(); err != nil {
		return consumer.Traits{}, consumer.Permanent(fmt.Errorf("natssink: %w", err))
	}
	store, err := consumer.OpenStore(ctx, s.db, s.cfg.Schema)
	if err != nil {
		return consumer.Traits{}, err
	}
	s.store.Store(store)
	return consumer.Traits{State: s.cfg.State, MaxBatch: maxBatch, Store: store, Configure: delivery.Configure}, nil
}

// Load returns the stored checkpoint.
func (s *Sink) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	return s.store.Load().Load(ctx, name)
}

// Apply publishes the batch's events, and stores its checkpoint once all are acknowledged.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	db, err := sqldb.New(s.db, s.cfg.Schema)
	if err != nil {
		return err
	}
	from := b.From
	if !b.To.Valid { // A dead letter's retry is no rewind.
		from.ID = math.MaxInt64
	}
	rewinds, err := delivery.Rewinds(ctx, db, b.Consumer, from)
	if err != nil {
		return err
	}
	if len(b.Events) > 0 {
		if err := s.publish(ctx, b, delivery.Sender(b, rewinds)); err != nil {
			return err
		}
	}
	return delivery.Save(ctx, db, s.store.Load(), b, rewinds)
}

// publish keeps many messages in flight, but never two of one entity. A message can fail, as in an
// election, while the next one is stored, and its retry would then come after its successor.
func (s *Sink) publish(ctx context.Context, b consumer.Batch, sender string) error {
	js, err := jetstream.New(s.conn, jetstream.WithPublishAsyncTimeout(s.cfg.Timeout))
	if err != nil {
		return err
	}
	// Whatever is still in flight after a failure is forgotten with the publisher.
	defer js.CleanupPublisher()

	acks := make([]jetstream.PubAckFuture, 0, len(b.Events))
	acked := 0
	await := func(n int) error {
		for ; acked < n; acked++ {
			select {
			case <-acks[acked].Ok():
			case err := <-acks[acked].Err():
				return s.explain(b.Events[acked], acks[acked].Msg(), err)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	type entity struct{ kind, id string }
	upTo := make(map[entity]int, len(b.Events))
	for i, e := range b.Events {
		key := entity{e.EntityType, e.EntityID}
		if err := await(upTo[key]); err != nil {
			return err
		}
		upTo[key] = i + 1
		message, err := newMessage(s.cfg.Subject, sender, e)
		if err != nil {
			return consumer.Blame(e, err)
		}
		// The loop does the retrying.
		ack, err := js.PublishMsgAsync(message, jetstream.WithRetryAttempts(0))
		if err != nil {
			return s.explain(e, message, err)
		}
		acks = append(acks, ack)
	}
	return await(len(acks))
}

// JetStream's refusals of a message for its own size.
const (
	codeMessageTooLarge jetstream.ErrorCode = 10054
	codeHeaderTooLarge  jetstream.ErrorCode = 10097
)

func (s *Sink) explain(e consumer.Event, message *nats.Msg, err error) error {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, nats.ErrMaxPayload), refused && (refusal.ErrorCode == codeMessageTooLarge || refusal.ErrorCode == codeHeaderTooLarge):
		return consumer.Blame(e, fmt.Errorf("its message has %d bytes: %w", len(message.Data), err))
	case errors.Is(err, nats.ErrConnectionClosed):
		return consumer.Permanent(err)
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		err = fmt.Errorf("%w; no stream takes the subjects %s.>, or it has no leader", err, s.cfg.Subject)
	case !s.conn.IsConnected():
		err = fmt.Errorf("not connected to NATS: %w", err)
	case errors.Is(err, jetstream.ErrAsyncPublishTimeout) && s.conn.LastError() != nil:
		// The server reports a missing permission on the connection, and never answers the message.
		err = fmt.Errorf("%w; the connection's last error: %w", err, s.conn.LastError())
	}
	return fmt.Errorf("publishing event %d to %s: %w", e.ID, message.Subject, err)
}
