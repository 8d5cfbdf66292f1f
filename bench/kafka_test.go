package bench

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outfeed/outfeed/connector/kafkasink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/kafkakit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// The reference is franz-go with its defaults, which are idempotent and wait for all replicas. It uses no
// transaction, and its records are made before the clock starts.
func BenchmarkKafkaSink(b *testing.B) {
	n := max(10_000, scaled(1_000_000))
	conn := feedkit.Dial(b, serve(b, history(b, n)).grpc)
	broker := kafkakit.Start(b, kafkakit.Cluster{Size: 1, Fast: true})[0].Addr
	topics := 0
	newTopic := func() string {
		topics++
		topic := fmt.Sprint("events-", topics)
		kafkakit.CreateTopic(b, broker, topic, 4, 1)
		return topic
	}
	deliver := func(topic string) float64 {
		sink, err := kafkasink.New(kafkasink.Config{Brokers: []string{broker}, Topic: topic})
		must(b, err)
		defer sink.Close()
		// Creating the checkpoint's topic is no part of the sink's pace.
		_, err = sink.Open(b.Context(), "bench")
		must(b, err)
		testkit.Eventually(b, "the first checkpoint", func() bool {
			err := sink.Apply(b.Context(), consumer.Batch{To: consumer.Checkpoint{Valid: true}})
			return err == nil || errors.Is(err, consumer.ErrMoved)
		})
		perSecond, _ := sinkRate(b, conn, sink, n)
		return perSecond
	}

	// The first run warms the broker up, and gives the reference its records.
	first := newTopic()
	deliver(first)
	records := readTopic(b, broker, first, n)
	fromMemory := func() float64 {
		topic := newTopic()
		client := kafkakit.Client(b, broker)
		copies := make([]kgo.Record, n)
		for i, r := range records {
			copies[i] = kgo.Record{Topic: topic, Key: r.Key, Value: r.Value}
		}
		var failed atomic.Int64
		settle := func(_ *kgo.Record, err error) {
			if err != nil {
				failed.Add(1)
			}
		}
		perSecond := rate(n, func() {
			for i := range copies {
				client.Produce(b.Context(), &copies[i], settle)
			}
			must(b, client.Flush(b.Context()))
		})
		if failed.Load() > 0 {
			b.Fatalf("%d records failed", failed.Load())
		}
		return perSecond
	}
	rates := alternate(3, func() float64 { return deliver(newTopic()) }, fromMemory)
	report(b, figure{name: "Kafka sink, against franz-go producing the same records from memory", value: rates[0], reference: rates[1], unit: "events/s", atLeast: 0.5})
}

// readTopic returns a topic's committed records, which must be n different events.
func readTopic(b *testing.B, broker, topic string, n int) []*kgo.Record {
	records := kafkakit.Follow(b, broker, topic)
	testkit.Eventually(b, "the records", func() bool { return len(records()) >= n })
	ids := make(map[string]bool, n)
	for _, r := range records() {
		id, _, _ := bytes.Cut(r.Value, []byte(","))
		ids[string(id)] = true
	}
	if len(ids) != n || len(records()) != n {
		b.Fatalf("%d records have %d of %d events", len(records()), len(ids), n)
	}
	return records()
}
