package bench

import (
	"testing"
	"time"

	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func BenchmarkMemory(b *testing.B) {
	var servers, clients []float64
	for _, n := range []int{scaled(6_000_000), scaled(600_000)} {
		s := serve(b, history(b, n))
		_, client := commandRate(b, s.grpc, n)
		if client == 0 {
			b.Fatal("the client's memory was never sampled")
		}
		servers, clients = append(servers, peakMB(s.Pid())), append(clients, client)
		s.Kill()
	}
	const of = " peak memory in a full replay, against a replay of a tenth"
	report(b, figure{name: "Server's" + of, value: servers[0], reference: servers[1], unit: "MB", atMost: 1.2})
	report(b, figure{name: "Client's" + of, value: clients[0], reference: clients[1], unit: "MB", atMost: 1.2})
}

// Half of the subscribers use each service. Each reads until the server's pages have their full size, and then stops.
func BenchmarkStalledSubscribers(b *testing.B) {
	n := scaled(6_000_000)
	url := history(b, n)
	s := serve(b, dbtest.WithParam(b, url, "application_name", "stalled"))
	for range 25 {
		plain, err := outfeedv1.NewEventServiceClient(feedkit.Dial(b, s.grpc)).SubscribeEvents(b.Context(), &outfeedv1.EventSubscribeRequest{IncludePastEvents: true})
		for i := 0; i < 20_000 && err == nil; i++ {
			_, err = plain.Recv()
		}
		must(b, err)
		batches, err := outfeedv1.NewFeedServiceClient(feedkit.Dial(b, s.grpc)).Subscribe(b.Context(), &outfeedv1.SubscribeRequest{})
		for i := 0; i < 10 && err == nil; i++ {
			_, err = batches.Recv()
		}
		must(b, err)
	}
	db := dbtest.Open(b, url)
	quietSince := time.Now()
	testkit.Eventually(b, "three seconds in which the server holds no connection for a reader", func() bool {
		var busy bool
		must(b, db.Raw(`select exists (select from pg_stat_activity
			where application_name = 'stalled' and state <> 'idle' and query not like '%.pass(%' and query not like '%tracked%')`).Scan(&busy).Error)
		if busy {
			quietSince = time.Now()
		}
		return time.Since(quietSince) > 3*time.Second
	})
	consumerRate(b, s.grpc, n)
	report(b, figure{name: "Server's peak memory with 50 stalled subscribers and one replay", value: peakMB(s.Pid()), unit: "MB", atMost: 200})
}
