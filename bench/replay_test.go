package bench

import (
	"bytes"
	"context"
	"os"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/outfeed/outfeed/consumer"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// plainRate replays n events through subscribeEvents with the stock generated client.
func plainRate(b *testing.B, addr string, n int) float64 {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	client := outfeedv1.NewEventServiceClient(feedkit.Dial(b, addr))
	return rate(n, func() {
		stream, err := client.SubscribeEvents(ctx, &outfeedv1.EventSubscribeRequest{IncludePastEvents: true})
		must(b, err)
		for id := int64(1); id <= int64(n); id++ {
			if e, err := stream.Recv(); err != nil || e.GetId() != id {
				b.Fatalf("event %d: got %v, %v", id, e, err)
			}
		}
	})
}

// counter is a sink that only checks the order of its events.
type counter struct {
	b       *testing.B
	n, last int64
}

func (*counter) Open(context.Context, string) (consumer.Traits, error) { return consumer.Traits{}, nil }

func (*counter) Load(context.Context, string) (consumer.Checkpoint, error) {
	return consumer.Checkpoint{}, nil
}

func (c *counter) Apply(_ context.Context, batch consumer.Batch) error {
	for i := range batch.Events {
		if batch.Events[i].ID <= c.last {
			c.b.Errorf("event %d came after %d", batch.Events[i].ID, c.last)
		}
		c.n, c.last = c.n+1, batch.Events[i].ID
	}
	return nil
}

// consumerRate replays the n events of some types, or of all, through the Go consumer.
func consumerRate(b *testing.B, addr string, n int, types ...string) float64 {
	conn, err := consumer.Dial([]string{addr}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(b, err)
	defer func() { _ = conn.Close() }()
	return rate(n, func() {
		sink := &counter{b: b}
		must(b, consumer.Replay(b.Context(), conn, consumer.Config{Name: "bench", Types: types}, consumer.Range{}, sink))
		if sink.n != int64(n) {
			b.Fatalf("got %d events of %d", sink.n, n)
		}
	})
}

// commandRate runs `outfeed replay --json` into a pipe, and also returns that process's peak memory.
func commandRate(b *testing.B, addr string, n int) (perSecond, megabytes float64) {
	cmd := testkit.Command(b, "replay", "--json", "--addr", addr)
	out, err := cmd.StdoutPipe()
	must(b, err)
	lines := 0
	perSecond = rate(n, func() {
		must(b, cmd.Start())
		buffer := make([]byte, 1<<20)
		for reads := 0; err == nil; reads++ {
			var size int
			size, err = out.Read(buffer)
			if lines += bytes.Count(buffer[:size], []byte{'\n'}); reads%256 == 0 {
				megabytes = max(megabytes, peakMB(cmd.Process.Pid))
			}
		}
		must(b, cmd.Wait())
	})
	if lines != n {
		b.Fatalf("got %d lines for %d events", lines, n)
	}
	return perSecond, megabytes
}

// BenchmarkReplay leaves out the peers if OUTFEED_BENCH_PEERS is 0, since loading them takes minutes.
func BenchmarkReplay(b *testing.B) {
	n := scaled(6_000_000)
	url, rare := history(b, n), max(1, n/10_000)
	s := serve(b, url)
	measurements := []func() float64{
		func() float64 { return copyRate(b, url, n) },
		func() float64 { return consumerRate(b, s.grpc, n) },
		func() float64 { return plainRate(b, s.grpc, n) },
		func() float64 { perSecond, _ := commandRate(b, s.grpc, n); return perSecond },
		func() float64 { return consumerRate(b, s.grpc, rare, "rare") },
	}
	withPeers := os.Getenv("OUTFEED_BENCH_PEERS") != "0"
	if withPeers {
		measurements = append(measurements, jetStream(b, n), kafkaLog(b, n))
	}
	rates := alternate(3, measurements...)
	copied, batches, plain := rates[0], rates[1], rates[2]
	of := " of " + number(float64(n)) + " events, against `COPY`"
	report(b, figure{name: "Go consumer's replay" + of, value: batches, reference: copied, unit: "events/s", atLeast: 0.8})
	report(b, figure{name: "`subscribeEvents` replay" + of, value: plain, reference: copied, unit: "events/s", atLeast: 0.25})
	report(b, figure{name: "`outfeed replay --json`" + of, value: rates[3], reference: copied, unit: "events/s", atLeast: 0.5})
	report(b, figure{
		name:  "Replay of a type with 1 event in " + number(float64(n/rare)) + ", against the full replay",
		value: 1000 * float64(rare) / rates[4], reference: 1000 * float64(n) / batches, unit: "ms", atMost: 0.01,
	})
	if !withPeers {
		return
	}

	batchSizes := []int{100, 1000, 10_000, 100_000} // the default comes first
	nats, watermill := rates[5], watermillRates(b, n, batchSizes...)
	best := slices.Index(watermill, slices.Max(watermill))
	bestBatch := "batches of " + number(float64(batchSizes[best]))
	report(b, figure{name: "Go consumer's replay, against JetStream's ordered consumer", value: batches, reference: nats, unit: "events/s", atLeast: 4})
	report(b, figure{name: "Go consumer's replay, against Kafka read by franz-go", value: batches, reference: rates[6], unit: "events/s"})
	report(b, figure{name: "`subscribeEvents` replay, against JetStream's ordered consumer", value: plain, reference: nats, unit: "events/s", atLeast: 1.2})
	report(b, figure{name: "Go consumer's replay, against watermill-sql at its best (" + bestBatch + ")", value: batches, reference: watermill[best], unit: "events/s", atLeast: 30})
	report(b, figure{name: "Go consumer's replay, against watermill-sql's default (batches of 100)", value: batches, reference: watermill[0], unit: "events/s"})
	drawChart(b, "Replay of "+number(float64(n))+" events, in events a second",
		bar{"Outfeed, Go consumer", batches, true}, bar{"Outfeed, subscribeEvents", plain, true},
		bar{"JetStream, ordered consumer", nats, false}, bar{"Kafka, franz-go", rates[6], false}, bar{"PostgreSQL COPY", copied, false},
		bar{"watermill-sql, " + bestBatch, watermill[best], false}, bar{"watermill-sql, default", watermill[0], false})
}

// BenchmarkInProcess is for -cpuprofile: it has the server and the client in the profiled process.
func BenchmarkInProcess(b *testing.B) {
	n := scaled(600_000)
	addr := feedkit.Serve(b, feedkit.Start(b, widePool(b, history(b, n)))).Target()
	b.Run("consumer", func(b *testing.B) { b.ReportMetric(consumerRate(b, addr, n), "events/s") })
	b.Run("subscribeEvents", func(b *testing.B) { b.ReportMetric(plainRate(b, addr, n), "events/s") })
}
