package bench

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// watcher calls seen with each new event's entity id until ctx ends, and ready once it is watching.
type watcher func(ctx context.Context, ready func(), seen func(entityID string)) error

func watchFeed(f *feed.Feed) watcher {
	return func(ctx context.Context, ready func(), seen func(string)) error {
		return f.Subscribe(ctx, feed.Subscription{Start: feed.Start{Now: true}}, func(b feed.Batch) error {
			ready()
			for _, e := range b.Events {
				seen(e.EntityID)
			}
			return nil
		})
	}
}

// pollPlain asks for new rows again as soon as it has an answer.
func (s shop) pollPlain(ctx context.Context, ready func(), seen func(string)) error {
	var last int64
	must(s.b, s.db.Raw("select coalesce(max(id), 0) from plain").Scan(&last).Error)
	pool, err := s.db.DB()
	for ready(); err == nil; {
		var events []feed.Event
		events, err = sqldb.All(ctx, pool, func(e *feed.Event) []any {
			return []any{&e.ID, &e.EntityType, &e.EntityID, &e.Type, &e.TenantID, &e.Time}
		},
			"select id, entity_type, entity_id, event_type, tenant_id, time from plain where id > $1 order by id", last)
		for _, e := range events {
			last = e.ID
			seen(e.EntityID)
		}
	}
	return err
}

// delay returns the median milliseconds from a writer's call of commit until the watcher has the event,
// at 500 transactions a second with random gaps. One writer commits them, so the plain outbox loses none.
func (s shop) delay(publish publisher, watch watcher) float64 {
	n := int(500 * scaledTime(4*time.Second).Seconds())
	committing, arrived := make([]time.Time, n), make([]time.Time, n)
	ctx, stop := context.WithTimeout(s.b.Context(), testkit.Patience)
	defer stop()
	watching := make(chan struct{})
	var group errgroup.Group
	group.Go(func() error {
		return watch(ctx, sync.OnceFunc(func() { close(watching) }), func(entityID string) {
			i, _ := strconv.Atoi(entityID)
			if arrived[i] = time.Now(); i == n-1 {
				stop()
			}
		})
	})
	<-watching
	random := rand.New(rand.NewPCG(1, 2))
	for i, due := 0, time.Now(); i < n; i++ {
		due = due.Add(time.Duration(random.ExpFloat64() * float64(2*time.Millisecond)))
		time.Sleep(time.Until(due))
		must(s.b, s.pay(publish.then(func() { committing[i] = time.Now() }), strconv.Itoa(i)))
	}
	ended := group.Wait()
	delays := make([]float64, n)
	for i := range delays {
		if arrived[i].IsZero() {
			s.b.Fatalf("event %d never arrived: %v", i, ended)
		}
		delays[i] = arrived[i].Sub(committing[i]).Seconds() * 1000
	}
	return median(delays)
}

func BenchmarkDelay(b *testing.B) {
	s := newShop(b)
	calm := alternate(3,
		func() float64 {
			f := feedkit.Open(b, s.db, feed.Config{})
			defer feedkit.Run(b, f)()
			return s.delay(toFeed(f), watchFeed(f))
		},
		func() float64 { return s.delay(toPlain, s.pollPlain) })
	report(b, figure{name: "Median delay from commit to handler at 500 tx/s, against tight polling of a `bigserial` outbox", value: calm[0], reference: calm[1], unit: "ms", atMost: 3})

	// The open transaction keeps vacuum from removing any row that has been numbered since.
	f := feedkit.Start(b, s.db)
	open := s.db.Begin()
	defer open.Rollback()
	must(b, f.Append(open, feedkit.Events("held", 1)...))
	for range scaled(400) {
		must(b, f.Append(s.db, feedkit.Events("filler", 1000)...))
	}
	beside := alternate(3, func() float64 { return s.delay(toFeed(f), watchFeed(f)) })
	report(b, figure{name: "That delay beside a transaction left open over " + number(float64(1000*scaled(400))) + " events, against the calm one", value: beside[0], reference: calm[0], unit: "ms", atMost: 2})
}
