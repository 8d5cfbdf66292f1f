package acceptance

import (
	"testing"

	"google.golang.org/grpc/metadata"

	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func firstResponse(t *testing.T, addr string, request *outfeedv1.SubscribeRequest) (*outfeedv1.SubscribeResponse, error) {
	conn := feedkit.Dial(t, addr)
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer sesame")
	stream, err := outfeedv1.NewFeedServiceClient(conn).Subscribe(ctx, request)
	must(t, err)
	return stream.Recv()
}
