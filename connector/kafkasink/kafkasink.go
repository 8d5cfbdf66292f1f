// Package kafkasink produces events to Apache Kafka, keyed by entity. Each batch is one transaction, which
// also holds the checkpoint, so a reader with the isolation level read_committed gets each event once.
package kafkasink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/check"
)

// maxBatch is large because a broker takes about 10 ms over a transaction of any size.
const maxBatch = 32768

// Sink is a [consumer.Sink] that keeps its checkpoint in Kafka. Use one Sink for one consumer. It has no
// store for dead letters: give it one in [consumer.Config].
type Sink struct {
	cfg    Config
	client *kgo.Client
	// rename is what a Runner does to event types before they arrive here.
	rename map[string]string

	mu          sync.Mutex
	checkpoints checkpoints
	// producer is nil until there is something to write, so that a copy which only looks fences nobody.
	producer *producer
}

// New returns a sink, without touching a network. Close it when it is done.
func New(cfg Config) (*Sink, error) {
	if err := check.Failures(cfg.Validate()); err != nil {
		return nil, fmt.Errorf("kafkasink: %w", err)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 30*time.Second)
	client, err := cfg.newClient(kgo.RequestRetries(2)) // The loop does the retrying.
	if err != nil {
		return nil, err
	}
	return &Sink{cfg: cfg, client: client}, nil
}

// Close closes the sink's connections.
func (s *Sink) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropProducer()
	s.client.Close()
}

// Open does not call Kafka.
func (s *Sink) Open(_ context.Context, name string) (consumer.Traits, error) {
	topic := s.cfg.checkpointTopic(name)
	if err := s.cfg.checkCheckpointTopic(topic); err != nil {
		return consumer.Traits{}, consumer.Permanent(fmt.Errorf("kafkasink: %w", err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checkpoints.topic != topic {
		s.checkpoints = checkpoints{client: s.client, topic: topic}
	}
	return consumer.Traits{State: s.cfg.State, MaxBatch: maxBatch}, nil
}

// Load returns the last committed checkpoint.
func (s *Sink) Load(ctx context.Context, _ string) (consumer.Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := s.bound(ctx)
	defer cancel()
	known := s.checkpoints.last
	checkpoint, err := s.checkpoints.load(ctx)
	if err != nil {
		return checkpoint, s.explainSilence(s.checkpointError(err))
	}
	if checkpoint != known { // Whoever moved it has fenced the producer, or deleted the topic.
		s.dropProducer()
	}
	return checkpoint, nil
}

// Apply commits the batch's records and its checkpoint in one transaction.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	if len(b.Events) == 0 && !b.To.Valid {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := s.bound(ctx)
	defer cancel()
	reused := s.producer != nil
	err := s.apply(ctx, b)
	if reused && errors.Is(err, kerr.MessageTooLarge) {
		// A producer asks for a topic's limit once, and an operator may have raised it since.
		s.dropProducer()
		err = s.apply(ctx, b)
	}
	if err == nil {
		return nil
	}
	s.dropProducer()
	if b.To.Valid && (errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch)) {
		return fmt.Errorf("%w: %w", consumer.ErrMoved, err)
	}
	return s.explainSilence(err)
}

func (s *Sink) apply(ctx context.Context, b consumer.Batch) error {
	if err := s.takeOver(ctx, b); err != nil {
		return err
	}
	if !b.To.Valid {
		return s.producer.commit(ctx, s.records(b.Events), nil)
	}
	if s.checkpoints.last != b.From {
		return consumer.ErrMoved
	}
	checkpoint := s.checkpoints.record(b.To)
	if err := s.producer.commit(ctx, s.records(b.Events), checkpoint); err != nil {
		return err
	}
	s.checkpoints.committed(b.To, checkpoint)
	return nil
}

// takeOver makes a producer, and then reads the checkpoint. From there on, nobody else can move it without
// making this producer's commits fail. A replay has an id of its own, so that it runs beside the sink.
func (s *Sink) takeOver(ctx context.Context, b consumer.Batch) (err error) {
	id := s.checkpoints.topic
	if b.Replay != "" {
		id += ".replay." + b.Replay
	}
	if s.producer != nil && s.producer.id == id {
		return nil
	}
	s.dropProducer()
	s.producer, err = newProducer(ctx, s.cfg, id)
	if err != nil || b.Replay != "" {
		return err
	}
	if err := s.checkpoints.prepare(ctx); err != nil {
		return s.checkpointError(err)
	}
	if _, err := s.checkpoints.loadSettled(ctx); err != nil {
		return s.checkpointError(err)
	}
	return nil
}

func (s *Sink) dropProducer() {
	if s.producer != nil {
		s.producer.client.Close()
		s.producer = nil
	}
}

func (s *Sink) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.cfg.Timeout, fmt.Errorf("no acknowledgement from Kafka within %s", s.cfg.Timeout))
}

// explainSilence names the usual causes of a call that the client gave up on without one.
func (s *Sink) explainSilence(err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fmt.Errorf("no answer from Kafka at %s within %s; check brokers, tls, and the addresses that the brokers advertise: %w",
		strings.Join(s.cfg.Brokers, ", "), s.cfg.Timeout, err)
}

func (s *Sink) checkpointError(err error) error {
	return fmt.Errorf("the checkpoint's topic %s: %w", s.checkpoints.topic, err)
}
