package bench

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/connector/grpcsink"
	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/sqltarget"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

// sinkRate runs a sink from the start of a feed until its checkpoint reaches n, and returns its pace.
func sinkRate(b *testing.B, conn *grpc.ClientConn, sink consumer.Sink, n int) (perSecond float64, checkpoint int64) {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	var began time.Time
	must(b, consumer.Run(ctx, conn, consumer.Config{Name: "bench", Observe: func(s consumer.Status) {
		if began.IsZero() { // Opening the sink creates tables, which is no part of its pace.
			began = time.Now()
		}
		if checkpoint = s.Checkpoint; checkpoint >= int64(n) && perSecond == 0 {
			perSecond = float64(checkpoint) / time.Since(began).Seconds()
			cancel()
		}
	}}, sink))
	return perSecond, checkpoint
}

func BenchmarkGRPCSink(b *testing.B) {
	n := max(10_000, scaled(200_000))
	conn := feedkit.Dial(b, serve(b, history(b, n)).grpc)
	measure := func(cfg grpcsink.Config, n int) func() float64 {
		return func() float64 {
			endpoint := &sinkkit.Endpoint{}
			// The calls for the checkpoint are as slow as Project.
			addr := endpoint.Listen(b, grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				time.Sleep(5 * time.Millisecond)
				return next(ctx, request)
			}))
			perSecond, checkpoint := sinkRate(b, conn, grpcsink.New(feedkit.Dial(b, addr), cfg), n)
			seen := map[int64]int{}
			for _, e := range endpoint.Events() {
				seen[e.GetPosition()]++
			}
			for id := int64(1); id <= checkpoint; id++ {
				if seen[id] != 1 {
					b.Fatalf("event %d came %d times", id, seen[id])
				}
			}
			return perSecond
		}
	}
	rates := alternate(3, measure(grpcsink.Config{MaxBatch: 1}, 300), measure(grpcsink.Config{}, n), measure(grpcsink.Config{Partitions: 10}, n))
	report(b, figure{name: "gRPC sink at 5 ms a call, against one event per call", value: rates[1], reference: rates[0], unit: "events/s", atLeast: 50})
	report(b, figure{name: "The same with concurrency_limit 10", value: rates[2], reference: rates[0], unit: "events/s", atLeast: 50})
}

func BenchmarkPostgresProjector(b *testing.B) {
	n := max(10_000, scaled(200_000))
	conn := feedkit.Dial(b, serve(b, history(b, n)).grpc)
	statement := func(entity string) string {
		return "insert into counts values ('" + entity + "', 1) on conflict (entity) do update set n = counts.n + 1"
	}
	sidecar := feedkit.Dial(b, sinkkit.Sidecar(func(_ context.Context, r *projection.ProjectionRequest) ([]*projection.ProjectionResponse, error) {
		return sinkkit.Answer(r.GetEventId(), &projection.Execute{Sql: statement(r.GetStream())}), nil
	}).Listen(b))
	measure := func(cfg projector.Config, n int) func() float64 {
		return func() float64 {
			db := dbtest.Open(b, dbtest.PostgresURL(b))
			dbtest.Exec(b, db, "create table counts (entity text primary key, n int not null)")
			sink := projector.New(sidecar, sqltarget.New(db, ""), cfg)
			defer sink.Close()
			perSecond, _ := sinkRate(b, conn, sink, n)
			var exact bool
			must(b, db.Raw("select (select sum(n) from counts) = event_id from outfeed.checkpoints").Scan(&exact).Error)
			if !exact {
				b.Fatal("the statements that ran are not those up to the checkpoint")
			}
			return perSecond
		}
	}
	rates := alternate(3, measure(projector.Config{MaxBatch: 1}, n/40), measure(projector.Config{}, n))
	report(b, figure{name: "PostgreSQL projector, against one transaction per event", value: rates[1], reference: rates[0], unit: "events/s", atLeast: 5})
}
