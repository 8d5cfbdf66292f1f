package dial

import (
	"context"
	"errors"

	"google.golang.org/grpc"
)

// LargeAnswers leaves room for the largest row that a producer sends, and for the description of many tables.
var LargeAnswers = grpc.MaxCallRecvMsgSize(256 << 20)

// Unreported keeps a consumer that uses conn from being listed at the producer.
func Unreported(conn grpc.ClientConnInterface) grpc.ClientConnInterface { return unreported{conn} }

type unreported struct{ grpc.ClientConnInterface }

func (c unreported) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if method == "/outfeed.v1.FeedService/ReportConsumer" {
		return nil, errors.ErrUnsupported
	}
	return c.ClientConnInterface.NewStream(ctx, desc, method, opts...)
}
