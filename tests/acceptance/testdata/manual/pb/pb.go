// Package pb stands for the generated client of a user's service, in the manual's example of a pull source.
package pb

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

type WatchRequest struct{ After string }

type Order struct{ Id, Cursor string }

type OrdersClient struct{}

func NewOrdersClient(grpc.ClientConnInterface) OrdersClient { return OrdersClient{} }

// Watch has one order, which it sends to a caller without an offset.
func (OrdersClient) Watch(_ context.Context, r *WatchRequest, _ ...grpc.CallOption) (grpc.ServerStreamingClient[Order], error) {
	return &orders{sent: r.After != ""}, nil
}

type orders struct {
	grpc.ClientStream
	sent bool
}

func (o *orders) Header() (metadata.MD, error) { return metadata.MD{}, nil }

func (o *orders) Recv() (*Order, error) {
	if o.sent {
		return nil, io.EOF
	}
	o.sent = true
	return &Order{Id: "7", Cursor: "c7"}, nil
}
