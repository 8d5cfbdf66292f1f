package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestPartitionsKeepEachEntitysOrderThroughFailures(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	random := rand.New(rand.NewPCG(1, 2))
	events := make([]feed.Event, 600)
	for i := range events {
		events[i] = feed.Event{EntityType: "order", EntityID: fmt.Sprint(random.IntN(40)), Type: "updated"}
	}
	p.append(events...)

	var mu sync.Mutex
	handled, last := map[int64]int{}, map[string]int64{}
	sink := &memory{traits: consumer.Traits{Partitions: 5, MaxBatch: 16}}
	sink.before = func(ctx context.Context, b consumer.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		for id := int64(1); id <= b.To.ID; id++ {
			if handled[id] == 0 {
				t.Errorf("checkpoint %d passes event %d", b.To.ID, id)
			}
		}
		if random.IntN(20) == 0 {
			return errors.New("outage")
		}
		return b.Each(ctx, func(_ context.Context, e consumer.Event) error {
			if random.IntN(50) == 0 {
				return errors.New("flaky")
			}
			if e.ID <= last[e.EntityID] {
				t.Errorf("event %d came after %d", e.ID, last[e.EntityID])
			}
			last[e.EntityID] = e.ID
			handled[e.ID]++
			return nil
		})
	}
	start(t, p.conn, consumer.Config{}, sink).reach(600)
}

func TestSlowPartitionHoldsTheCheckpointButNotTheOthers(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, sqlite(t)), newLedger(t, db)
		p.add("order", 400)
		var handled atomic.Int64
		r := start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, effectsink.New(db, 8, func(ctx context.Context, e consumer.Event) error {
			if e.ID == 20 {
				<-ctx.Done()
				return nil // Not an acknowledgement: it was cancelled.
			}
			handled.Add(1)
			return nil
		}))
		testkit.Eventually(t, "the other partitions", func() bool { return handled.Load() > 320 })
		r.reach(19)
		r.stop()
		if c := l.checkpoint(); c.ID != 19 || len(l.letters()) > 0 {
			t.Fatalf("checkpoint %+v, dead letters %+v", c, l.letters())
		}

		again := &memory{stored: l.checkpoint()}
		start(t, p.conn, consumer.Config{}, again).reach(400)
		if got := again.ids(); got[0] != 20 || int64(len(got)) != 400-handled.Load() {
			t.Errorf("after %d events were handled, these came: %v", handled.Load(), got)
		}
	})
}

func TestFinishedPrefixIsStoredAtShutdown(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.add("order", 10)
	ctx, cancel := context.WithCancel(t.Context())
	sink := &memory{traits: consumer.Traits{Partitions: 1, MaxBatch: 1, BareID: true}, before: func(ctx context.Context, b consumer.Batch) error {
		if len(b.Events) > 0 && b.Events[0].ID == 7 {
			cancel()
		}
		return ctx.Err()
	}}
	must(t, consumer.Run(ctx, p.conn, consumer.Config{Name: "c"}, sink))
	if c := sink.checkpoint(); c != (consumer.Checkpoint{ID: 6, Valid: true}) {
		t.Errorf("checkpoint %+v", c)
	}
}
