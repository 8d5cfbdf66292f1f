// Package grpcsink pushes events to an endpoint that serves grpc_projection.Projection, the contract of
// Eventuous Connector's gRPC sink. Delivery is at least once, and in order for each entity.
package grpcsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/connector/internal/eventuous"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/rpcerr"
	pb "github.com/outfeed/outfeed/proto/eventuous/grpcprojection"
)

// maxRequestBytes keeps a call with several events well below the 4 MiB that servers accept by default.
const maxRequestBytes = 1 << 20

// Sink is a [consumer.Sink] whose checkpoint the endpoint keeps, under the consumer's name. Use one Sink
// for one consumer. It has no store for dead letters: give it one in [consumer.Config].
type Sink struct {
	client     pb.ProjectionClient
	cfg        Config
	checkpoint checkpoint
}

// New returns a sink for the endpoint behind conn, which stays the caller's.
func New(conn grpc.ClientConnInterface, cfg Config) *Sink {
	cfg.Partitions, cfg.MaxBatch = cmp.Or(cfg.Partitions, eventuous.DefaultPartitions), cmp.Or(cfg.MaxBatch, eventuous.DefaultMaxBatch)
	cfg.Timeout, cfg.Logger = cmp.Or(cfg.Timeout, 30*time.Second), cmp.Or(cfg.Logger, slog.Default())
	s := &Sink{cfg: cfg}
	if conn != nil {
		s.client = pb.NewProjectionClient(conn)
	}
	return s
}

// Open checks the configuration. It does not call the endpoint.
func (s *Sink) Open(context.Context, string) (consumer.Traits, error) {
	switch {
	case s.client == nil:
		return consumer.Traits{}, consumer.Permanent(errors.New("grpcsink: the connection is nil"))
	case s.cfg.Partitions < 0 || s.cfg.MaxBatch < 0 || s.cfg.Timeout < 0:
		return consumer.Traits{}, consumer.Permanent(errors.New("grpcsink: Partitions, MaxBatch and Timeout cannot be negative"))
	}
	return consumer.Traits{State: true, MaxBatch: s.cfg.MaxBatch, Partitions: s.cfg.Partitions, BareID: true, Configure: eventuous.Configure}, nil
}

// Apply calls Project with the batch's events, and then StoreCheckpoint if it has a checkpoint.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	if n := len(b.Events); n > 0 && !b.To.Valid {
		s.checkpoint.sending(b.Events[n-1].ID)
	}
	for events := b.Events; len(events) > 0; {
		request, err := pack(b, events)
		if err != nil {
			return err
		}
		n := len(request.Events)
		if err := s.project(ctx, request); n == 1 && rpcerr.Of(err).BlamesRequest() {
			return consumer.Blame(events[0], err)
		} else if err != nil {
			return err
		}
		events = events[n:]
	}
	if !b.To.Valid {
		return nil
	}
	return s.store(ctx, b)
}

func (s *Sink) project(ctx context.Context, request *pb.ProjectRequest) error {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	if _, err := s.client.Project(ctx, request); err != nil {
		return fmt.Errorf("calling Project: %w", err)
	}
	return nil
}

// pack returns a request with as many of the first events as fit. It fails only for the very first,
// because those before a blamed event count as delivered.
func pack(b consumer.Batch, events []consumer.Event) (*pb.ProjectRequest, error) {
	request := &pb.ProjectRequest{Events: make([]*pb.ProjectedEvent, 0, len(events))}
	size := 0
	for i, e := range events {
		mapped, err := eventuous.Map(e)
		if err != nil && i == 0 {
			return nil, err
		} else if err != nil {
			break
		}
		projected := &pb.ProjectedEvent{
			EventType: e.Type, EventId: mapped.ID, Stream: mapped.Stream, EventNumber: -1, Position: e.ID,
			EventPayload: mapped.Payload, Metadata: mapped.Metadata,
		}
		if number := b.Count(0, e.ID); number <= math.MaxInt32 {
			projected.EventNumber = int32(number)
		}
		if size += proto.Size(projected); i > 0 && size > maxRequestBytes {
			break
		}
		request.Events = append(request.Events, projected)
	}
	return request, nil
}
