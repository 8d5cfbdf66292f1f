package bench

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/kafkakit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// Each peer's message holds what an event's own columns do. Their consumers do not decode it.
const peerMessage = `{"entityType":"user","entityId":"%s","eventType":"updated","tenantId":"tenant-7"}`

// jetStream starts one nats-server with file storage and default settings, publishes n messages, and
// returns a measurement: the rate at which an ordered consumer replays them.
func jetStream(b *testing.B, n int) func() float64 {
	addr := testkit.FreeAddr(b)
	host, port, _ := net.SplitHostPort(addr)
	testkit.Start(b, exec.CommandContext(b.Context(), testkit.Program(b, "nats-server"), "-js", "-sd", b.TempDir(), "-a", host, "-p", port)).WaitFor("Server is ready")
	conn, err := nats.Connect(addr)
	must(b, err)
	b.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(b, err)
	stream, err := js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "events", Subjects: []string{"events"}, Storage: jetstream.FileStorage})
	must(b, err)
	for i := 1; i <= n; i++ {
		message := fmt.Appendf(nil, peerMessage, fmt.Sprint(i%1_000_000))
		if i%5000 == 0 || i == n { // waiting for an acknowledgement now and then keeps the server from dropping any
			_, err = js.Publish(b.Context(), "events", message)
		} else {
			err = conn.Publish("events", message)
		}
		must(b, err)
	}
	if info, err := stream.Info(b.Context()); err != nil || info.State.Msgs != uint64(n) {
		b.Fatalf("the stream is %+v (%v)", info, err)
	}
	return func() float64 {
		return rate(n, func() {
			ordered, err := stream.OrderedConsumer(b.Context(), jetstream.OrderedConsumerConfig{})
			must(b, err)
			left, done := n, make(chan struct{})
			consuming, err := ordered.Consume(func(jetstream.Msg) {
				if left--; left == 0 {
					close(done)
				}
			}, jetstream.PullMaxMessages(4096))
			must(b, err)
			defer consuming.Stop()
			<-done
		})
	}
}

// kafkaLog starts one broker, gives a partition n messages with franz-go's defaults, and returns a
// measurement: the rate at which franz-go replays them. One replay warms the broker up beforehand.
func kafkaLog(b *testing.B, n int) func() float64 {
	addr := kafkakit.Start(b, kafkakit.Cluster{Size: 1, Fast: true})[0].Addr
	kafkakit.CreateTopic(b, addr, "events", 1, 1)
	producer := kafkakit.Client(b, addr)
	outcome := kgo.AbortingFirstErrPromise(producer)
	for i := 1; i <= n; i++ {
		record := &kgo.Record{Topic: "events", Value: fmt.Appendf(nil, peerMessage, fmt.Sprint(i%1_000_000))}
		producer.Produce(b.Context(), record, outcome.Promise())
	}
	must(b, outcome.Err())
	replay := func() float64 {
		return rate(n, func() {
			client := kafkakit.Client(b, addr, kgo.ConsumeTopics("events"))
			defer client.Close()
			for left := n; left > 0; {
				fetched := client.PollFetches(b.Context())
				must(b, fetched.Err())
				left -= fetched.NumRecords()
			}
		})
	}
	replay()
	return replay
}

// watermillRates fills watermill-sql's table with n messages, and returns its replay rate for each
// batch size. It is timed over the first seconds only, which is in its favour: its query passes over
// all that is already acknowledged, so it slows as it goes.
func watermillRates(b *testing.B, n int, batchSizes ...int) []float64 {
	db := dbtest.Open(b, dbtest.WithParam(b, dbtest.PostgresURL(b), "default_query_exec_mode", "cache_statement"))
	pool, err := db.DB()
	must(b, err)
	var rates []float64
	for i, size := range batchSizes {
		subscriber, err := wsql.NewSubscriber(wsql.BeginnerFromStdSQL(pool), wsql.SubscriberConfig{
			ConsumerGroup: fmt.Sprint(size), SchemaAdapter: wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: size},
			OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{},
		}, watermill.NopLogger{})
		must(b, err)
		must(b, subscriber.SubscribeInitialize("events"))
		if i == 0 {
			must(b, db.Exec(`insert into watermill_events (uuid, payload, metadata, transaction_id)
				select lpad(n::text, 36, '0'), format(?, n % 1000000)::json, '{}', pg_current_xact_id() from generate_series(1, ?::int) n`, peerMessage, n).Error)
			dbtest.Exec(b, db, "vacuum (freeze, analyze) watermill_events", "checkpoint")
		}
		ctx, cancel := context.WithCancel(b.Context())
		began, got := time.Now(), 0
		messages, err := subscriber.Subscribe(ctx, "events")
		must(b, err)
		for message := range messages {
			message.Ack()
			if got++; got == n || got%size == 0 && time.Since(began) > scaledTime(4*time.Second) {
				break
			}
		}
		rates = append(rates, float64(got)/time.Since(began).Seconds())
		cancel()
		must(b, subscriber.Close())
	}
	return rates
}
