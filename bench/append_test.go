package bench

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// shop is a service with a table of accounts, a feed, and the plain outbox that it is compared with.
type shop struct {
	b  *testing.B
	db *gorm.DB
}

func newShop(b *testing.B) shop {
	s := shop{b, widePool(b, dbtest.PostgresURL(b))}
	dbtest.Exec(b, s.db,
		"create table accounts (id bigint primary key, balance bigint not null)",
		"insert into accounts select n, 0 from generate_series(0, 99999) n",
		`create table plain (id bigserial primary key, entity_type text not null, entity_id text not null,
			event_type text not null, tenant_id text not null, time timestamptz not null default clock_timestamp())`,
		"vacuum analyze accounts", "checkpoint")
	return s
}

// publisher writes an event in a transaction.
type publisher func(tx *gorm.DB, e feed.Event) error

// then calls done after publishing, which is the last step before the commit.
func (p publisher) then(done func()) publisher {
	return func(tx *gorm.DB, e feed.Event) error {
		defer done()
		return p(tx, e)
	}
}

func toFeed(f *feed.Feed) publisher {
	return func(tx *gorm.DB, e feed.Event) error { return f.Append(tx, e) }
}

// toPlain goes straight to the connection, as Append does.
func toPlain(tx *gorm.DB, e feed.Event) error {
	_, err := tx.Statement.ConnPool.ExecContext(context.Background(),
		"insert into plain (entity_type, entity_id, event_type, tenant_id) values ($1, $2, $3, $4)", e.EntityType, e.EntityID, e.Type, e.TenantID)
	return err
}

// pay is the business transaction: it updates one account and publishes an event.
func (s shop) pay(publish publisher, entityID string) error {
	return s.db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Exec("update accounts set balance = balance + 1 where id = ?", rand.IntN(100_000)).Error; err != nil {
			return err
		}
		return publish(tx, feed.Event{EntityType: "account", EntityID: entityID, Type: "paid", TenantID: "acme"})
	})
}

// throughput runs 16 writers for a while. The clock stops when settle has returned.
func (s shop) throughput(publish publisher, settle func(done int64)) float64 {
	var done atomic.Int64
	var writers errgroup.Group
	began := time.Now()
	for range 16 {
		writers.Go(func() error {
			for time.Since(began) < scaledTime(4*time.Second) {
				if err := s.pay(publish, strconv.Itoa(rand.IntN(100_000))); err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	must(s.b, writers.Wait())
	settle(done.Load())
	return float64(done.Load()) / time.Since(began).Seconds()
}

// Outfeed's time includes numbering every event and delivering it to a subscriber. Nobody reads the plain outbox.
func BenchmarkAppend(b *testing.B) {
	s := newShop(b)
	rates := alternate(5,
		func() float64 {
			f := feedkit.Open(b, s.db, feed.Config{})
			var seen atomic.Int64
			ctx, stop := context.WithCancel(b.Context())
			var subscriber errgroup.Group
			defer func() { stop(); _ = subscriber.Wait() }()
			watching := make(chan struct{})
			subscriber.Go(func() error {
				return watchFeed(f)(ctx, sync.OnceFunc(func() { close(watching) }), func(string) { seen.Add(1) })
			})
			<-watching
			defer feedkit.Run(b, f)()
			return s.throughput(toFeed(f), func(n int64) {
				testkit.Eventually(b, "the subscriber to have every event", func() bool { return seen.Load() == n })
			})
		},
		func() float64 { return s.throughput(toPlain, func(int64) {}) })
	report(b, figure{name: "Transactions with an append, 16 writers, against a `bigserial` outbox", value: rates[0], reference: rates[1], unit: "tx/s", atLeast: 0.85})
}
