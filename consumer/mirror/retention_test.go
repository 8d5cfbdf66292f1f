package mirror_test

import (
	"context"
	"testing"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestANewMirrorLeavesOutAnErasedEntity(t *testing.T) {
	crossed(t, func(p *pair) {
		p.tamper(createItems)
		for _, id := range []string{"1", "2"} {
			e := feed.Event{EntityType: "item", EntityID: id, Type: "saved", ContentType: "application/json", Payload: []byte(`{"name":"x"}`)}
			must(p, p.feed.Append(p.source, e))
		}
		_, err := p.feed.Erase(p.Context(), feed.Filter{Types: []string{"item"}, Entities: []string{"1"}})
		must(p, err)
		p.start()
		p.caughtUp()
		p.expect("2 - x")
	})
}

// beforeSubscribing runs a function as each subscription opens.
type beforeSubscribing struct {
	grpc.ClientConnInterface
	run func()
}

func (c beforeSubscribing) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if method == pb.FeedService_Subscribe_FullMethodName {
		c.run()
	}
	return c.ClientConnInterface.NewStream(ctx, desc, method, opts...)
}

func TestVerifyTakesACompactedChangeForLag(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 2))
		running := p.start()
		p.caughtUp()
		running.stop()
		p.produce(`update items set name = 'new' where id = 1`)
		overtake := func() {
			others := feedkit.Events("item", 1000)[2:] // keeps the next update out of the page that passes the head
			for i := range others {
				others[i].Type = "noted"
			}
			must(p, p.feed.Append(p.source, others...))
			p.produce(`update items set name = name || 'er' where id = 1`,
				`update outfeed_events set time = time - 5400000000 where time > (unixepoch() - 3600) * 1000000`)
			_, err := p.feed.Prune(p.Context())
			must(p, err)
		}
		conn := beforeSubscribing{p.conn, overtake}
		report, err := mirror.New(p.copy, conn, mirror.Config{Type: "item", Table: "items"}).Verify(p.Context(), p.config, mirror.VerifyOptions{})
		must(p, err)
		if report.Differences != 0 || report.Behind != 1 {
			p.Errorf("got %+v", report)
		}
	}, "sqlite-sqlite")
}
