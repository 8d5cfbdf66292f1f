package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	dialer "github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/fault"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// eachService runs a test against FeedService and against the published contract.
func eachService(t *testing.T, test func(t *testing.T, cfg consumer.Config)) {
	t.Parallel()
	for name, service := range map[string]string{"batches": "", "plain": "outfeed.v1.EventService"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, consumer.Config{Name: "c", Service: service})
		})
	}
}

func TestResetAndBlackHoledConnections(t *testing.T) {
	eachService(t, func(t *testing.T, cfg consumer.Config) {
		p, sink := newProducer(t, sqlite(t)), &memory{}
		proxy := testkit.NewProxy(t, p.addr)
		r := start(t, dial(t, proxy.Addr), cfg, sink)
		for i, disturb := range []func(){func() {}, proxy.Cut, proxy.Blackhole} {
			disturb()
			p.add("order", 2)
			r.reach(int64(2*i + 2))
		}
		expectIDs(t, sink.ids(), ids(1, 6))
		if !strings.Contains(r.log.String(), "missed its heartbeats") {
			t.Errorf("log: %s", r.log.String())
		}

		proxy.Refuse(true)
		proxy.Cut()
		r.until("the outage to show", func(s consumer.Status) bool { return !s.Connected && s.ConnErr != nil && s.Err == nil })
		proxy.Refuse(false)
		r.until("the reconnection", func(s consumer.Status) bool { return s.Connected && s.ConnErr == nil && s.Head == 6 })
	})
}

func TestBlackHoleUnderTheBinarysConnection(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	proxy := testkit.NewProxy(t, p.addr)
	conn, err := dialer.Config{URI: []string{proxy.Addr}}.Dial(nil)
	must(t, err)
	defer conn.Close()
	r := start(t, conn, consumer.Config{}, &memory{})
	p.add("order", 1)
	r.reach(1)
	proxy.Blackhole()
	p.add("order", 1)
	r.reach(2)
	r.stop()
}

func TestSeveralAddresses(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	// A replica that listens, but whose feed has shut down.
	stopped := feedkit.Open(t, p.db, feed.Config{Attach: true})
	feedkit.Run(t, stopped)()
	silent, last := testkit.NewProxy(t, p.addr), testkit.NewProxy(t, p.addr)
	addrs := []string{testkit.FreeAddr(t), feedkit.Serve(t, stopped).Target(), silent.Addr, last.Addr}

	conn := dial(t, addrs...)
	sinks := []*memory{{}, {}}
	first, second := start(t, conn, consumer.Config{}, sinks[0]), start(t, conn, consumer.Config{}, sinks[1])
	p.add("order", 1)
	first.reach(1)
	second.reach(1)
	silent.Refuse(true)
	silent.Blackhole()
	p.add("order", 1)
	first.reach(2)
	second.reach(2)
	for _, sink := range sinks {
		expectIDs(t, sink.ids(), ids(1, 2))
	}

	described, err := pb.NewFeedServiceClient(dial(t, addrs[0], last.Addr)).Describe(t.Context(), &pb.DescribeRequest{})
	if err != nil || described.GetHead() != 2 {
		t.Errorf("a unary call gave %v, %v", described, err)
	}
	must(t, conn.Close())
	if err := first.wait(); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("after Close, Run returned %v", err)
	}
}

// The handler outlasts the watchdog while the stream is full.
func TestSlowHandlerKeepsItsStreamAndReadsBoundedly(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	events := feedkit.Events("blob", 24)
	for i := range events {
		events[i].Payload = bytes.Repeat([]byte{byte(i)}, 300<<10)
	}
	p.append(events...)
	conn := &tap{ClientConnInterface: p.conn}
	var readAhead int64
	sink := &memory{before: func(_ context.Context, b consumer.Batch) error {
		if b.To.ID == 1 {
			time.Sleep(4 * time.Second)
			readAhead = conn.messages.Load()
		}
		return nil
	}}
	start(t, conn, consumer.Config{Heartbeat: time.Second}, sink).reach(24)
	if streams := conn.streams.Load(); streams != 1 || readAhead < 3 || readAhead > 4 {
		t.Errorf("%d streams; %d messages were read while the second was handled", streams, readAhead)
	}
	for i, e := range sink.events() {
		if !bytes.Equal(e.Payload, events[i].Payload) {
			t.Errorf("the payload of event %d differs", e.ID)
		}
	}
}

func TestProducerSlowerThanTheWatchdogGetsThrough(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.feed.Resolve("order", state.Func(func(context.Context, []state.Key) ([]state.Entity, error) {
		time.Sleep(1200 * time.Millisecond)
		return nil, nil
	}))
	p.add("order", 1)
	start(t, p.conn, consumer.Config{State: true}, &memory{}).reach(1)
}

func TestStateAnswers(t *testing.T) {
	eachService(t, func(t *testing.T, cfg consumer.Config) {
		p, sink := newProducer(t, sqlite(t)), &memory{traits: consumer.Traits{State: true}}
		text := func(n int) []byte { return fmt.Appendf(nil, `{"a":"%s"}`, strings.Repeat("x", n)) }
		var up atomic.Bool
		p.feed.Resolve("order", state.Func(func(_ context.Context, keys []state.Key) (found []state.Entity, _ error) {
			if !up.Load() {
				return nil, errors.New("the database is down")
			}
			for _, key := range keys {
				switch key.ID {
				case "1":
				case "2":
					found = append(found, state.Entity{ID: key.ID, JSON: text(5 << 20)})
				default: // Together these pass 4 MB.
					found = append(found, state.Entity{ID: key.ID, JSON: text(900 << 10)})
				}
			}
			return found, nil
		}))
		p.add("order", 8)
		p.add("unresolved", 1)
		cfg.Heartbeat = 5 * time.Second
		r := start(t, p.conn, cfg, sink)
		r.until("the failed read", func(s consumer.Status) bool { return errors.Is(s.ConnErr, fault.ErrUnavailable) })
		if got := sink.events(); len(got) > 0 {
			t.Fatalf("delivered %+v while the state could not be read", got[0])
		}
		up.Store(true)
		r.reach(9)
		var got []string
		for _, e := range sink.events() {
			got = append(got, e.State.Status.String())
			if (e.State.Status == consumer.StateFound) != bytes.Equal(e.State.JSON, text(900<<10)) {
				t.Errorf("event %d has %d bytes of state", e.ID, len(e.State.JSON))
			}
		}
		if want := "gone too_large found found found found found found none"; strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	})
}

func TestFilters(t *testing.T) {
	eachService(t, func(t *testing.T, cfg consumer.Config) {
		p, sink := newProducer(t, sqlite(t)), &memory{}
		match := feed.Event{EntityType: "order", EntityID: "7", Type: "paid", TenantID: "acme"}
		events := []feed.Event{match, match, match, match, match}
		events[0].EntityType, events[1].EntityID, events[2].Type, events[3].TenantID = "x", "x", "x", "x"
		p.append(events...)
		cfg.Types, cfg.Entities, cfg.EventTypes, cfg.Tenants = []string{"order", "order"}, []string{"7"}, []string{"paid"}, []string{"acme"}
		start(t, p.conn, cfg, sink).reach(5)
		expectIDs(t, sink.ids(), []int64{5})
		if e := sink.events()[0]; e.EntityType != "order" || e.EntityID != "7" || e.Type != "paid" || e.TenantID != "acme" || time.Since(e.Time).Abs() > time.Hour {
			t.Errorf("event %+v", e)
		}
	})
}

func TestClosedClientConnStopsRun(t *testing.T) {
	t.Parallel()
	conn := feedkit.Dial(t, newProducer(t, sqlite(t)).addr)
	r := start(t, conn, consumer.Config{}, &memory{})
	r.until("a connection", func(s consumer.Status) bool { return s.Connected })
	must(t, conn.Close())
	if err := r.wait(); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("Run returned %v", err)
	}
}

func TestIdleStreamOnADefaultServerStaysOpen(t *testing.T) {
	eachService(t, func(t *testing.T, cfg consumer.Config) {
		p := newProducer(t, sqlite(t))
		proxy := testkit.NewProxy(t, p.addr)
		conn := &tap{ClientConnInterface: dial(t, proxy.Addr)}
		cfg.Heartbeat = 500 * time.Millisecond
		r := start(t, conn, cfg, &memory{})
		r.until("a connection", func(s consumer.Status) bool { return s.Connected })
		time.Sleep(5 * time.Second) // three of the watchdog's periods
		p.add("order", 1)
		r.reach(1)
		if conn.streams.Load() != 1 || proxy.Accepted() != 1 {
			t.Errorf("an idle feed took %d streams on %d connections", conn.streams.Load(), proxy.Accepted())
		}
	})
}
