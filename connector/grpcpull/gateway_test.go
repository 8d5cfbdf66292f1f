package grpcpull_test

import (
	"maps"
	"testing"

	"google.golang.org/grpc"

	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestAProxysAnswerIsAnOutage(t *testing.T) {
	faults := maps.Clone(testkit.GatewayFaults)
	faults["no route"] = testkit.NoRoute
	// Each call that gets through brings one event.
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	outfeedv1.RegisterEventServiceServer(server, upstream{serve: func(partition string, after int64, out sender) error {
		return upTo(after+1)(partition, after, out)
	}})
	gateway := testkit.NewGateway(t, feedkit.Listen(t, server))
	c := pulling(t, nil)
	c.Stream = outfeedv1.NewEventServiceClient(feedkit.Dial(t, gateway.Addr)).SubscribeEvents

	gateway.Fail(2, faults["404"])
	r := run(t, dbtest.Open(t, dbtest.SQLitePath(t)), c)
	last := int64(1)
	r.expect("default", feedkit.Range(1, last))
	for _, answer := range faults {
		gateway.Fail(2, answer)
		last++
		r.expect("default", feedkit.Range(1, last))
	}
}
