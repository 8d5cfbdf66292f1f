package bench

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

// countedFeed runs a feed with one tracked table. queryRate returns how many messages a second it sent
// to the database while during ran.
func countedFeed(b *testing.B, url string) (f *feed.Feed, queryRate func(during func()) float64) {
	var writes atomic.Int64
	config, err := pgx.ParseConfig(url)
	must(b, err)
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return countingConn{conn, &writes}, err
	}
	pool := stdlib.OpenDB(*config)
	b.Cleanup(func() { _ = pool.Close() })
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: pool}))
	must(b, err)
	dbtest.Exec(b, db, "create table things (id bigint primary key)")
	f = feedkit.Start(b, db)
	must(b, f.Track(b.Context(), "things", feed.Table{Type: "thing", Columns: []string{"id"}}))
	return f, func(during func()) float64 {
		before, began := writes.Load(), time.Now()
		during()
		return float64(writes.Load()-before) / time.Since(began).Seconds()
	}
}

func BenchmarkIdle(b *testing.B) {
	url := dbtest.StartStockServer(b, "autovacuum=off").NewDatabase() // nothing else in it writes
	f, queryRate := countedFeed(b, url)
	_, err := outfeedv1.NewFeedServiceClient(feedkit.Serve(b, f)).Subscribe(b.Context(), &outfeedv1.SubscribeRequest{})
	must(b, err)
	time.Sleep(2 * time.Second) // for polling to slow down
	db := dbtest.Open(b, url)
	nextTransaction := func() (id float64) {
		must(b, db.Raw("select pg_snapshot_xmax(pg_current_snapshot())::text::float8").Scan(&id).Error)
		return id
	}
	before := nextTransaction()
	queries := queryRate(func() { time.Sleep(10 * time.Second) })
	report(b, figure{name: "Queries of an idle feed with a subscriber and a tracked table", value: queries, unit: "a second", atMost: 25})
	report(b, figure{name: "Writing transactions in the whole server meanwhile", value: nextTransaction() - before, unit: "in 10 s"})
}

func BenchmarkFanOut(b *testing.B) {
	var queries []float64
	for _, subscribers := range []int{1000, 1} {
		b.Run("", func(b *testing.B) {
			url := dbtest.PostgresURL(b)
			f, queryRate := countedFeed(b, url)
			writer, client := dbtest.Open(b, url), outfeedv1.NewEventServiceClient(feedkit.Serve(b, f))
			const events = 150
			var group errgroup.Group
			for range subscribers {
				stream, err := client.SubscribeEvents(b.Context(), &outfeedv1.EventSubscribeRequest{})
				must(b, err)
				_, _ = stream.Header()
				group.Go(func() error {
					for id := int64(1); id <= events; id++ {
						if e, err := stream.Recv(); err != nil || e.GetId() != id {
							b.Errorf("event %d: got %v, %v", id, e, err)
							return err
						}
					}
					return nil
				})
			}
			queries = append(queries, queryRate(func() {
				tick := time.Tick(time.Second / 30)
				for range events {
					<-tick
					must(b, f.Append(writer, feedkit.Events("order", 1)...))
				}
				must(b, group.Wait())
			}))
		})
	}
	report(b, figure{name: "Queries for 1,000 caught-up subscribers, which each get all of 30 events a second, against one", value: queries[0], reference: queries[1], unit: "a second", atMost: 1})
}
