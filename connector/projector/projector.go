// Package projector streams events to a sidecar that serves projection.Projection, the contract of
// Eventuous Connector's projectors, and applies the operations that it answers with to a database.
//
// Each [Target] is a package of its own, so that a program links only the driver that it uses: sqltarget
// for PostgreSQL and SQLite, mssqltarget for SQL Server, and mongotarget for MongoDB.
package projector

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/connector/internal/eventuous"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/rpcerr"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
)

const maxPartitions = 1024

// Sink is a [consumer.Sink] whose checkpoint is in its target. Close it when the consumer has stopped.
type Sink struct {
	conn   grpc.ClientConnInterface
	target Target
	cfg    Config

	mu    sync.Mutex
	lanes map[int]*lane
}

// New returns a sink for the sidecar behind conn. conn and the target's database stay the caller's.
func New(conn grpc.ClientConnInterface, target Target, cfg Config) *Sink {
	cfg.Partitions, cfg.MaxBatch = cmp.Or(cfg.Partitions, eventuous.DefaultPartitions), cmp.Or(cfg.MaxBatch, eventuous.DefaultMaxBatch)
	cfg.Timeout, cfg.Logger = cmp.Or(cfg.Timeout, 10*time.Second), cmp.Or(cfg.Logger, slog.Default())
	return &Sink{conn: conn, target: target, cfg: cfg, lanes: map[int]*lane{}}
}

// Open prepares the target. It does not call the sidecar.
func (s *Sink) Open(ctx context.Context, _ string) (consumer.Traits, error) {
	switch {
	case s.conn == nil || s.target == nil:
		return consumer.Traits{}, consumer.Permanent(errors.New("projector: the connection or the target is nil"))
	case s.cfg.Partitions < 0 || s.cfg.Partitions > maxPartitions:
		return consumer.Traits{}, consumer.Permanent(errors.New("projector: Partitions must be from 1 to 1024"))
	case s.cfg.MaxBatch < 0 || s.cfg.Timeout < 0:
		return consumer.Traits{}, consumer.Permanent(errors.New("projector: MaxBatch and Timeout cannot be negative"))
	}
	store, err := s.target.Open(ctx)
	// To the loop there are no partitions: one checkpoint commits with all of a batch's operations.
	traits := consumer.Traits{State: true, MaxBatch: s.cfg.MaxBatch, Store: store, Configure: eventuous.Configure}
	if target, ok := s.target.(Transactional); ok {
		traits.MaxTransaction = target.MaxTransaction()
	}
	return traits, err
}

// Load returns the target's checkpoint.
func (s *Sink) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	return s.target.Load(ctx, name)
}

// Apply sends the batch's events to the sidecar, and gives the target their operations in event order.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	questions, err := s.ask(ctx, b.Events)
	if err != nil {
		return err
	}
	operations := make([]Operation, 0, len(questions))
	for _, q := range questions {
		message, err := decode(q.answer.GetOperation())
		if err != nil {
			return consumer.Blame(q.event, err)
		}
		if _, ignore := message.(*pb.Ignore); !ignore {
			operations = append(operations, Operation{Event: q.event, Message: message, Encoded: q.answer.GetOperation().GetValue()})
		}
	}
	return s.target.Apply(ctx, b, operations)
}

// Close ends the streams to the sidecar, and waits for their goroutines.
func (s *Sink) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lane := range s.lanes {
		lane.close()
	}
	clear(s.lanes)
}

// ask returns an answered question for each event.
func (s *Sink) ask(ctx context.Context, events []consumer.Event) ([]question, error) {
	if len(events) == 0 {
		return nil, nil
	}
	questions := make([]question, len(events))
	partitions := map[int][]*question{}
	for i, e := range events {
		mapped, err := eventuous.Map(e)
		if err != nil {
			return nil, err
		}
		questions[i] = question{event: e, request: &pb.ProjectionRequest{
			EventType: e.Type, EventId: mapped.ID, Stream: mapped.Stream, EventPayload: mapped.Payload, Metadata: mapped.Metadata,
		}}
		p := int(crc32.ChecksumIEEE([]byte(mapped.Stream)) % uint32(s.cfg.Partitions))
		partitions[p] = append(partitions[p], &questions[i])
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	for p, theirs := range partitions {
		if s.lanes[p] == nil {
			s.lanes[p] = &lane{newStream(s.conn, &s.cfg)}
		}
		lane := s.lanes[p]
		group.Go(func() error { return lane.ask(ctx, theirs) })
	}
	return questions, group.Wait()
}

// lane is a partition's latest stream.
type lane struct{ *stream }

// ask goes on over a new stream when one breaks after some answers. A transaction is one batch however
// long it is, and would otherwise never get through a connection that does not last as long.
func (l *lane) ask(ctx context.Context, questions []*question) error {
	for {
		if l.ended() {
			l.stream = newStream(l.conn, l.cfg)
		}
		err := l.exchange(ctx, questions)
		answered := slices.IndexFunc(questions, func(q *question) bool { return q.answer == nil })
		if answered <= 0 || rpcerr.Of(err) != rpcerr.Unreachable {
			return err
		}
		l.cfg.Logger.WarnContext(ctx, "the stream to the sidecar broke; sending the rest again", "error", err)
		questions = questions[answered:]
		for _, q := range questions {
			q.answer = nil
		}
	}
}
