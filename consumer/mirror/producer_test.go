package mirror_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// opened returns a sink that a test calls in the loop's place.
func (p *pair) opened(conn grpc.ClientConnInterface) *mirror.Sink {
	p.Helper()
	sink, config := mirror.New(p.copy, conn, mirror.Config{Type: "item", Table: "items"}), p.config
	traits, err := sink.Open(p.Context(), config.Name)
	must(p, err)
	must(p, traits.Configure(&config))
	return sink
}

// following is the batch that takes the stored checkpoint past e.
func (p *pair) following(e consumer.Event) consumer.Batch {
	return consumer.Batch{
		Consumer: p.config.Name, Events: []consumer.Event{e}, From: p.checkpoint(), To: consumer.Checkpoint{ID: e.ID, Cursor: "next", Valid: true},
	}
}

// pausing is a server's stream that calls a function after its first response.
type pausing struct {
	grpc.ServerStream
	after func()
}

func (s *pausing) SendMsg(m any) error {
	err := s.ServerStream.SendMsg(m)
	if s.after != nil {
		s.after()
		s.after = nil
	}
	return err
}

func TestCompactionDuringALookUpDeletesNoRow(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.tamper(createItems)
		resolver := state.Func(func(context.Context, []state.Key) ([]state.Entity, error) {
			return []state.Entity{{ID: "7", TenantID: "a", JSON: []byte(`{"org": "a", "name": "x"}`)}}, nil
		})
		p.feed.Resolve("item", resolver)
		changed := feed.Event{EntityType: "item", EntityID: "7", TenantID: "a", Type: "changed"}
		must(p, p.feed.Append(p.source, changed))
		r := p.start()
		p.caughtUp()
		r.stop()
		must(p, p.feed.Append(p.source, feed.Event{EntityType: "item", EntityID: "7", Type: "viewed"}))

		// Another replica has none of these events in memory.
		server := grpc.NewServer(grpc.WaitForHandlers(true), grpc.StreamInterceptor(
			func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
				return handle(srv, &pausing{stream, func() {
					must(p, p.feed.Append(p.source, changed))
					p.produce(`update outfeed_events set time = time - 5400000000 where time > (unixepoch() - 3600) * 1000000`)
					_, err := p.feed.Prune(p.Context())
					must(p, err)
				}})
			}))
		replica := feedkit.Open(p, p.source, retention)
		replica.Resolve("item", resolver)
		feedkit.Run(p, replica)
		must(p, api.Register(server, replica))
		sink := p.opened(feedkit.Dial(p, feedkit.Listen(p, server)))
		viewed := consumer.Event{ID: p.head(), EntityID: "7", Type: "viewed", State: consumer.State{Status: consumer.StateGone}}
		must(p, sink.Apply(p.Context(), p.following(viewed)))
		p.expect("7 a x")
	}, "sqlite-sqlite")
}

func (p *pair) publish(entityType, payload string) {
	p.Helper()
	must(p, p.feed.Append(p.source, feed.Event{
		EntityType: entityType, EntityID: "1", Type: "changed", ContentType: "application/json", Payload: []byte(payload),
	}))
}

func TestARetriedPayloadDoesNotUndoANewerOne(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.tamper(createItems)
		p.config.DeadLetterAfter = 1
		p.start()
		p.publish("item", `{"name": "old", "size": 1}`)
		p.caughtUp()
		p.tamper(`alter table items add column size int`)
		p.publish("item", `{"name": "new"}`)
		p.caughtUp()
		store := p.store()
		must(p, store.Retry(p.Context(), "copy", 1))
		testkit.Eventually(p, "the retry", func() bool {
			letters, err := store.CountDeadLetters(p.Context())
			return err == nil && len(letters) == 0
		})
		p.expect("1 - new")
	}, "sqlite-sqlite")
}

func TestABlockingEventThatARestoreReplacedIsReadAgain(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.tamper(createItems)
		p.publish("order", `{"total": 12}`)
		lost := consumer.Event{ID: 1, EntityType: "item", EntityID: "1", State: consumer.State{Status: consumer.StateTooLarge}}
		if err := p.opened(p.conn).Apply(p.Context(), p.following(lost)); !errors.Is(err, consumer.ErrMoved) {
			p.Errorf("got %v, want ErrMoved", err)
		}
	}, "sqlite-sqlite")
}

func TestDeletingARowWhoseKeyDoesNotFitUnblocks(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(createItems, `insert into items values (1, 'a', 'x'), (3000000000, 'a', 'x')`)
		p.tamper(`create table items (id int primary key, org text, name text)`)
		p.track(itemsTable())
		p.blockedOn(p.start(), "3000000000", "out of range")
		p.produce(`delete from items where id > 1`, fill(2, 2))
		p.converges()
	}, "sqlite-postgres")
}

func TestOwnColumnsAreLeftAloneOnceATypeIsTracked(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.both(createItems, fill(2, 2))
		p.tamper(`alter table items add column note text default 'own'`)
		p.publish("item", `{"note": "own"}`)
		p.start()
		p.caughtUp()
		p.produce(fill(1, 1))
		p.track(itemsTable())
		p.converges()
		if got := lines(p, p.copy, `select coalesce(note, '-') from items`); !slices.Equal(got, []string{"own", "own"}) {
			p.Errorf("the mirror's own column has %q", got)
		}
	}, "sqlite-sqlite")
}

// reportCounter counts the streams of reports on a connection.
type reportCounter struct {
	grpc.ClientConnInterface
	reports atomic.Int64
}

func (c *reportCounter) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if method == pb.FeedService_ReportConsumer_FullMethodName {
		c.reports.Add(1)
	}
	return c.ClientConnInterface.NewStream(ctx, desc, method, opts...)
}

func TestTheProducerListsTheMirrorWithItsTypeAndNeverAVerify(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 2))
		r := p.start()
		p.converges()
		testkit.Eventually(p, "the mirror to be listed with its type", func() bool {
			all, err := p.feed.Consumers(p.Context())
			must(p, err)
			return len(all) == 1 && slices.Equal(all[0].Filter.Types, []string{"item"})
		})
		r.stop()
		conn := &reportCounter{ClientConnInterface: p.conn}
		_, err := mirror.New(p.copy, conn, mirror.Config{Type: "item", Table: "items"}).Verify(p.Context(), p.config, mirror.VerifyOptions{})
		if n := conn.reports.Load(); err != nil || n > 0 {
			p.Errorf("verify reported %d times under the mirror's name, and returned %v", n, err)
		}
	}, "sqlite-sqlite")
}

func TestADeadLetterIsRetriedAfterCompaction(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(createItems)
		p.tamper(createPicky)
		p.track(itemsTable())
		p.produce(`insert into items values (1, 'a', 'bad')`)
		p.config.DeadLetterAfter = 1
		r := p.start()
		p.caughtUp()
		r.stop()
		p.produce(`update items set name = 'small'`)
		p.expire()
		store := p.store()
		if n, err := store.RetryAll(p.Context(), "copy"); n == 0 || err != nil {
			p.Fatalf("marked %d dead letters: %v", n, err)
		}
		replica := feedkit.Open(p, p.source, retention) // which has none of the events in memory
		feedkit.Run(p, replica)
		p.conn = feedkit.Serve(p, replica)
		p.start()
		testkit.Eventually(p, "the retry", func() bool {
			letters, err := store.CountDeadLetters(p.Context())
			return err == nil && len(letters) == 0
		})
		p.converges()
	}, "sqlite-sqlite")
}
