package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// listed waits until f lists a reader that passes the test.
func listed(t *testing.T, f *feed.Feed, what string, test func(feed.Consumer) bool) (found feed.Consumer) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		all, err := f.Consumers(t.Context())
		must(t, err)
		i := slices.IndexFunc(all, test)
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func is(name string, state feed.ConsumerState, checkpoint int64) func(feed.Consumer) bool {
	return func(c feed.Consumer) bool { return c.Name == name && c.State == state && c.Checkpoint == checkpoint }
}

func TestEveryReplicaTellsIdleFromStuckFromGone(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p := newProducer(t, db)
		other := feedkit.Open(t, db, feed.Config{Attach: true})
		p.add("order", 3)
		p.add("user", 4)
		var broken atomic.Bool
		broken.Store(true)
		orders := &memory{before: func(ctx context.Context, b consumer.Batch) error {
			if broken.Load() {
				return failing(2, errors.New("no such account\x00\xff"+strings.Repeat("é", 5000)))(ctx, b)
			}
			return nil
		}}
		start(t, p.conn, consumer.Config{Name: "idle"}, &memory{})
		gone := start(t, p.conn, consumer.Config{Name: "gone", Types: []string{"user"}}, &memory{})
		stuck := start(t, p.conn, consumer.Config{Name: "stuck", Types: []string{"order"}}, orders)
		start(t, p.conn, consumer.Config{Name: "plain", Service: "outfeed.v1.EventService", Types: []string{"order"}}, &memory{})
		listed(t, other, "the one that will leave", is("gone", feed.ConsumerIdle, 7))
		gone.stop()
		p.add("order", 2)
		p.add("user", 1)

		listed(t, other, "the idle one", is("idle", feed.ConsumerIdle, 10))
		if c := listed(t, other, "the one that left", is("gone", feed.ConsumerDisconnected, 7)); c.Lag.Count != 1 || c.Copies != 0 {
			t.Errorf("got %+v", c)
		}
		c := listed(t, other, "the stuck one", is("stuck", feed.ConsumerStuck, 1))
		if c.Lag.Count != 4 || c.Lag.Age <= 0 || !strings.Contains(c.LastError, "no such account") || len(c.LastError) > 2100 {
			t.Errorf("got %+v", c)
		}
		listed(t, other, "the connection", func(c feed.Consumer) bool { return c.Connection && c.LastSent == 9 && c.State == feed.ConsumerIdle })

		stuck.stop()
		listed(t, other, "the stuck one to leave", is("stuck", feed.ConsumerDisconnected, 1))
		broken.Store(false)
		start(t, p.conn, consumer.Config{Name: "stuck", Types: []string{"order"}}, orders)
		if c := listed(t, other, "its recovery", is("stuck", feed.ConsumerIdle, 10)); !strings.Contains(c.LastError, "no such account") || c.Attempts != 0 {
			t.Errorf("after a restart: %+v", c)
		}

		must(t, other.ForgetConsumer(t.Context(), "", "gone"))
		if all, err := other.Consumers(t.Context()); err != nil || len(all) != 3 {
			t.Errorf("after forgetting one: %+v, %v", all, err)
		}
	})
}

// deaf is a connection on which reports never get through.
type deaf struct {
	grpc.ClientConnInterface
	asked atomic.Bool
}

func (c *deaf) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if method != pb.FeedService_ReportConsumer_FullMethodName {
		return c.ClientConnInterface.NewStream(ctx, desc, method, opts...)
	}
	c.asked.Store(true)
	<-ctx.Done()
	return nil, ctx.Err()
}

// older is a connection to a server from before the call existed.
type older struct{ grpc.ClientConnInterface }

func (c older) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.ClientConnInterface.NewStream(ctx, desc, strings.Replace(method, "ReportConsumer", "Unknown", 1), opts...)
}

func TestReportsThatFailHoldNothingUp(t *testing.T) {
	p := newProducer(t, sqlite(t))
	p.add("order", 3)
	hanging := &deaf{ClientConnInterface: p.conn}
	for _, conn := range []grpc.ClientConnInterface{hanging, older{p.conn}} {
		r := start(t, conn, consumer.Config{}, &memory{})
		r.reach(3)
		r.stop()
		if log := r.log.String(); log != "" {
			t.Errorf("logged %s", log)
		}
	}
	if !hanging.asked.Load() {
		t.Error("no report was tried")
	}
}
