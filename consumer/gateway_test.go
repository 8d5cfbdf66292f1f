package consumer_test

import (
	"context"
	"maps"
	"testing"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestAProxysAnswerIsAnOutage(t *testing.T) {
	faults := maps.Clone(testkit.GatewayFaults)
	faults["no route"] = testkit.NoRoute
	event := feed.Event{EntityType: "room", EntityID: "1", Type: "noted", Payload: []byte("1")}
	p := sinkkit.NewProducer(t, event)
	gateway := testkit.NewGateway(t, p.Conn.Target())
	p.Conn = feedkit.Dial(t, gateway.Addr)
	gateway.Fail(4, faults["404"])
	running := p.Run(consumer.Config{}, effectsink.New(p.DB, 1, func(_ context.Context, e consumer.Event) error {
		if len(e.Payload) == 0 {
			t.Errorf("event %d came over the plain contract, without its payload", e.ID)
		}
		return nil
	}))
	head := int64(1)
	running.AwaitCheckpoint(head)
	for _, answer := range faults {
		// One answer would lead to the plain contract, and two to a stop.
		for calls := 1; calls <= 2; calls++ {
			gateway.Fail(calls, answer)
			p.Add(event)
			head++
			running.AwaitCheckpoint(head)
		}
	}
}
