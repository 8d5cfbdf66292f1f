package projector_test

import (
	"regexp"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestAPayloadsKeysAlwaysComeInOneOrder(t *testing.T) {
	requests := make(chan []byte, 1)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var request emptypb.Empty
		err := stream.RecvMsg(&request)
		requests <- request.ProtoReflect().GetUnknown()
		return err
	}))
	f := newFixture(t, feedkit.Listen(t, server), projector.Config{})
	event := consumer.Event{ID: 1, Payload: []byte(`{"k4": 1, "k2": 1, "k3": 1, "k1": 1}`)}
	for range 10 {
		_ = f.Apply(t.Context(), consumer.Batch{Events: []consumer.Event{event}})
		if request := <-requests; !regexp.MustCompile(`(?s)k1.*k2.*k3.*k4`).Match(request) {
			t.Fatalf("the sidecar got %q", request)
		}
	}
}
