package pull

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/big"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/outfeed/outfeed/connector/grpcpull"
)

type message = dynamicpb.Message

// connect returns a connection that sends the configured headers. The caller closes it.
func (c Config) connect(log *slog.Logger) (*grpc.ClientConn, error) {
	return c.Dial(log, grpc.WithPerRPCCredentials(headers(c.Headers)))
}

type headers map[string]string

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h, nil
}

func (headers) RequireTransportSecurity() bool { return false }

// source returns the configuration of a source that calls through conn. ctx must last as long as it runs.
func (p *plan) source(ctx context.Context, conn grpc.ClientConnInterface) grpcpull.Config[message, message] {
	c := p.config
	source := grpcpull.Config[message, message]{
		ID:         p.id,
		Partitions: p.partitions,
		Request:    func(at grpcpull.Position) (*message, error) { return p.request(ctx, at) },
		Convert: func(at grpcpull.Position, response *message) (grpcpull.Page, error) {
			return p.convert(ctx, at, response)
		},
		QueueCapacity: c.QueueCapacity, Interval: c.Interval, Timeout: c.Timeout, MaxBackoff: c.MaxBackoff, DedupWindow: c.DedupWindow,
	}
	if !p.method.IsStreamingServer() {
		source.Poll = func(ctx context.Context, request *message, options ...grpc.CallOption) (*message, error) {
			response := dynamicpb.NewMessage(p.method.Output())
			return response, conn.Invoke(ctx, p.fullName, request, response, options...)
		}
		return source
	}
	source.Stream = func(ctx context.Context, request *message, options ...grpc.CallOption) (grpc.ServerStreamingClient[message], error) {
		s, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, p.fullName, options...)
		if err != nil {
			return nil, err
		}
		// EOF means that the server has answered already, and Recv tells how.
		if err := s.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return stream{s, p}, s.CloseSend()
	}
	return source
}

type stream struct {
	grpc.ClientStream
	plan *plan
}

func (s stream) Recv() (*message, error) {
	response := dynamicpb.NewMessage(s.plan.method.Output())
	return response, s.RecvMsg(response)
}

// request writes the offset, if there is one yet, into a partition's request.
func (p *plan) request(ctx context.Context, at grpcpull.Position) (*message, error) {
	request := proto.CloneOf(p.requests[at.Partition])
	if at.Offset == "" || p.offsetTo == nil {
		return request, nil
	}
	offset := at.Offset
	if n, ok := new(big.Int).SetString(offset, 10); ok && p.config.Offset.Inclusive {
		offset = n.Add(n, big.NewInt(1)).String()
	}
	value, err := p.codec.parse(ctx, p.offsetTo.last().target(), offset)
	if err != nil {
		return nil, fmt.Errorf("offset.to cannot take the stored offset: %w", err)
	}
	return request, p.offsetTo.set(request, value)
}
