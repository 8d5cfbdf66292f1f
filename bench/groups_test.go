package bench

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func BenchmarkShards(b *testing.B) {
	perShard := max(50, scaled(1000))
	measure := func(shards int) func() float64 {
		n := shards * perShard
		url := dbtest.PostgresURL(b)
		source := dbtest.Open(b, url)
		must(b, feedkit.Open(b, source, feed.Config{}).Append(source, feedkit.Events("order", n)...))
		conn := feedkit.Dial(b, serve(b, url).grpc)
		return func() float64 {
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			var began atomic.Pointer[time.Time] // Creating the tables and the shards is no part of the pace.
			var handled atomic.Int64
			sink := gormsink.New(widePool(b, dbtest.PostgresURL(b)), func(*gorm.DB, consumer.Event) error {
				began.CompareAndSwap(nil, new(time.Now()))
				time.Sleep(5 * time.Millisecond)
				handled.Add(1)
				return nil
			})
			var perSecond float64
			must(b, consumer.Run(ctx, conn, consumer.Config{Name: "bench", Shards: shards, Observe: func(s consumer.Status) {
				if s.Checkpoint >= int64(n) && perSecond == 0 {
					perSecond = float64(n) / time.Since(*began.Load()).Seconds()
					cancel()
				}
			}}, sink))
			if handled.Load() != int64(n) {
				b.Fatalf("%d events were handled %d times", n, handled.Load())
			}
			return perSecond
		}
	}
	rates := alternate(3, measure(1), measure(8))
	report(b, figure{name: "8 shards with a handler of 5 ms, against one", value: rates[1], reference: rates[0], unit: "events/s", atLeast: 6})
}
