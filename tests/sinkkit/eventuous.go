package sinkkit

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/outfeed/outfeed/proto/eventuous/grpcprojection"
	"github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// Endpoint is a gRPC sink's endpoint with one checkpoint, in memory. Set its fields before Listen.
type Endpoint struct {
	grpcprojection.UnimplementedProjectionServer
	// Before, if set, sees each call of Project, and can delay or fail it.
	Before func(ctx context.Context, events []*grpcprojection.ProjectedEvent) error
	// Forgetful makes StoreCheckpoint do nothing.
	Forgetful bool

	mu       sync.Mutex
	events   []*grpcprojection.ProjectedEvent
	position *grpcprojection.GetCheckpointResponse_Position
}

// Listen serves the endpoint until the test ends, and returns its address.
func (e *Endpoint) Listen(t testing.TB, options ...grpc.ServerOption) string {
	server := grpc.NewServer(options...)
	grpcprojection.RegisterProjectionServer(server, e)
	return feedkit.Listen(t, server)
}

// Events returns the events of the calls that succeeded.
func (e *Endpoint) Events() []*grpcprojection.ProjectedEvent {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clip(e.events)
}

// Position returns the checkpoint, or -1 if it is unset.
func (e *Endpoint) Position() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.position == nil {
		return -1
	}
	return e.position.Position
}

func (e *Endpoint) SetPosition(position int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.position = &grpcprojection.GetCheckpointResponse_Position{Position: position}
}

func (e *Endpoint) Project(ctx context.Context, request *grpcprojection.ProjectRequest) (*grpcprojection.ProjectResponse, error) {
	if e.Before != nil {
		if err := e.Before(ctx, request.GetEvents()); err != nil {
			return nil, err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.events = append(e.events, request.GetEvents()...)
	return &grpcprojection.ProjectResponse{}, nil
}

func (e *Endpoint) GetCheckpoint(context.Context, *grpcprojection.GetCheckpointRequest) (*grpcprojection.GetCheckpointResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.position == nil {
		return &grpcprojection.GetCheckpointResponse{}, nil
	}
	return &grpcprojection.GetCheckpointResponse{Checkpoint: e.position}, nil
}

func (e *Endpoint) StoreCheckpoint(_ context.Context, request *grpcprojection.StoreCheckpointRequest) (*grpcprojection.StoreCheckpointResponse, error) {
	if !e.Forgetful {
		e.SetPosition(request.GetPosition())
	}
	return &grpcprojection.StoreCheckpointResponse{}, nil
}

// Sidecar returns the answers, of any number, to send after a request. Its error ends the stream.
type Sidecar func(ctx context.Context, request *projection.ProjectionRequest) ([]*projection.ProjectionResponse, error)

// Listen serves the sidecar until the test ends, and returns its address.
func (s Sidecar) Listen(t testing.TB) string {
	server := grpc.NewServer()
	projection.RegisterProjectionServer(server, sidecarServer{handle: s})
	return feedkit.Listen(t, server)
}

type sidecarServer struct {
	projection.UnimplementedProjectionServer
	handle Sidecar
}

func (s sidecarServer) Project(stream projection.Projection_ProjectServer) error {
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			<-stream.Context().Done() // as some real sidecars do
		}
		if err != nil {
			return err
		}
		answers, err := s.handle(stream.Context(), request)
		if err != nil {
			return err
		}
		for _, answer := range answers {
			if err := stream.Send(answer); err != nil {
				return err
			}
		}
	}
}

// Answer returns one answer, whose type URL has no host, as real sidecars send it.
func Answer(eventID string, operation proto.Message) []*projection.ProjectionResponse {
	value, _ := proto.MarshalOptions{Deterministic: true}.Marshal(operation) // only invalid UTF-8 fails
	return []*projection.ProjectionResponse{{EventId: eventID, Operation: &anypb.Any{TypeUrl: "/" + string(proto.MessageName(operation)), Value: value}}}
}
