//go:build services

package natssink_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/outfeed/outfeed/connector/natssink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func connect(t *testing.T, addr string) (*nats.Conn, jetstream.JetStream) {
	conn, err := nats.Connect(addr, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	feedkit.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	feedkit.Must(t, err)
	return conn, js
}

// until repeats a request that a cluster cannot answer while it elects a leader.
func until[T any](t *testing.T, what string, request func(context.Context) (T, error)) (result T) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var err error
		result, err = request(ctx)
		return err == nil
	})
	return result
}

// newStream takes the subjects below its name.
func newStream(t *testing.T, js jetstream.JetStream, cfg jetstream.StreamConfig) jetstream.Stream {
	cfg.Subjects = []string{cfg.Name + ".>"}
	return until(t, "the stream", func(ctx context.Context) (jetstream.Stream, error) { return js.CreateStream(ctx, cfg) })
}

func messages(t *testing.T, stream jetstream.Stream) (all []*jetstream.RawStreamMsg) {
	info := until(t, "the stream's state", func(ctx context.Context) (*jetstream.StreamInfo, error) { return stream.Info(ctx) })
	for i := range info.State.Msgs {
		seq := info.State.FirstSeq + i
		all = append(all, until(t, "a message", func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return stream.GetMsg(ctx, seq) }))
	}
	return all
}

func ids(t *testing.T, stream jetstream.Stream) (ids []int64) {
	for _, message := range messages(t, stream) {
		var body struct{ ID int64 }
		feedkit.Must(t, json.Unmarshal(message.Data, &body))
		ids = append(ids, body.ID)
	}
	return ids
}

func TestNATS(t *testing.T) {
	conn, js := connect(t, sinkkit.NATS(t, 1)[0].Addr)
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	publish := func(t *testing.T, subject, name string, events ...consumer.Event) error {
		sink := natssink.New(conn, db, natssink.Config{Subject: subject})
		_, err := sink.Open(t.Context(), name)
		feedkit.Must(t, err)
		return sink.Apply(t.Context(), consumer.Batch{Consumer: name, Events: events})
	}
	e := consumer.Event{ID: 1, Time: time.Unix(1e9, 0), EntityType: "room", EntityID: "7", Type: "created"}

	t.Run("subjects and bodies", func(t *testing.T) {
		stream := newStream(t, js, jetstream.StreamConfig{Name: "shape"})
		plain, odd := e, e
		plain.Payload, plain.State = []byte(`{"n": 9007199254740993}`), consumer.State{Status: consumer.StateFound, JSON: []byte(`{"a":"<b>"}`)}
		odd.EntityType, odd.Type, odd.Payload, odd.Metadata = "a b\r\n*>", "V1.Zoë%", []byte{0xff}, map[string]string{"Nats-Rollup": "all"}
		feedkit.Must(t, publish(t, "shape", "sink", plain, odd))
		const head = `{"id":1,"time":"2001-09-09T01:46:40.000000Z","entity_type":`
		want := []string{
			`shape.room.created ` + head + `"room","entity_id":"7","event_type":"created","tenant_id":"","transaction_id":1,"payload":{"n":9007199254740993},"state_status":"found","state":{"a":"<b>"}}`,
			`shape.a%20b%0D%0A%2A%3E.V1%2EZo%C3%AB%25 ` + head + `"a b\r\n*>","entity_id":"7","event_type":"V1.Zoë%","tenant_id":"","transaction_id":1,"payload_base64":"/w==","metadata":{"Nats-Rollup":"all"}}`,
		}
		var got []string
		for _, message := range messages(t, stream) {
			got = append(got, message.Subject+" "+string(message.Data))
			if !strings.HasPrefix(message.Header.Get("Nats-Msg-Id"), "1-") || len(message.Header) != 1 {
				t.Errorf("headers: %v", message.Header)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got\n%s", strings.Join(got, "\n"))
		}
	})

	t.Run("only the same event is a duplicate", func(t *testing.T) {
		stream := newStream(t, js, jetstream.StreamConfig{Name: "keys"})
		retried, restored, foreign := e, e, e
		retried.State = consumer.State{Status: consumer.StateGone}
		restored.Time, foreign.Payload = e.Time.Add(time.Microsecond), []byte("1")
		for i, step := range []struct {
			subject, sink string
			event         consumer.Event
			stored        int
		}{{"keys", "a", e, 1}, {"keys", "a", retried, 1}, {"keys", "a", restored, 2}, {"keys", "a", foreign, 3}, {"keys", "b", e, 4}, {"keys.more", "a", e, 5}} {
			feedkit.Must(t, publish(t, step.subject, step.sink, step.event))
			if got := len(messages(t, stream)); got != step.stored {
				t.Fatalf("after step %d the stream has %d messages, want %d", i, got, step.stored)
			}
		}
	})

	t.Run("a failed message is not overtaken by its entity's next", func(t *testing.T) {
		stream := newStream(t, js, jetstream.StreamConfig{Name: "order", MaxMsgSize: 1000})
		large, other, next := e, e, e
		large.Payload, other.ID, other.EntityID, next.ID = make([]byte, 2000), 2, "8", 3
		if blamed, ok := errors.AsType[*consumer.EventError](publish(t, "order", "sink", large, other, next)); !ok || blamed.Event.ID != 1 {
			t.Errorf("got %v", blamed)
		}
		// The server answers this after whatever was in flight.
		other.ID = 4
		feedkit.Must(t, publish(t, "order", "sink", other))
		if got := ids(t, stream); !slices.Equal(got, []int64{2, 4}) {
			t.Errorf("the stream has %v", got)
		}
	})

	t.Run("a missing stream blocks, and a message over the limit is set aside", func(t *testing.T) {
		events := feedkit.Events("room", 3)
		events[1].Payload = make([]byte, 1<<20)
		p := sinkkit.NewProducer(t, events...)
		r := p.Run(consumer.Config{DeadLetterAfter: 2}, natssink.New(conn, p.DB, natssink.Config{Subject: "late"}))
		if err := r.AwaitBlocked(0, 4); !strings.Contains(err.Error(), "no stream takes the subjects late.>") {
			t.Errorf("blocked by %v", err)
		}
		stream := newStream(t, js, jetstream.StreamConfig{Name: "late"})
		r.AwaitCheckpoint(3)
		letters, err := p.Store().DeadLetters(t.Context(), "sink", 0, 9)
		if got := ids(t, stream); !slices.Equal(got, []int64{1, 3}) || err != nil || len(letters) != 1 || letters[0].Event.ID != 2 {
			t.Errorf("the stream has %v, with %d dead letters (%v)", got, len(letters), err)
		}
	})
}

func TestANATSClusterLosesItsLeader(t *testing.T) {
	const entities, total = 10, 1000
	nodes := sinkkit.NATS(t, 3)
	_, js := connect(t, nodes[0].Addr)
	stream := newStream(t, js, jetstream.StreamConfig{Name: "events", Replicas: 3})
	info := until(t, "a leader", func(ctx context.Context) (*jetstream.StreamInfo, error) { return stream.Info(ctx) })
	leader := nodes[slices.IndexFunc(nodes, func(n sinkkit.NATSNode) bool { return n.Name == info.Cluster.Leader })]

	events := make([]feed.Event, total)
	for i := range events {
		events[i] = feed.Event{EntityType: "room", EntityID: fmt.Sprint(i % entities), Type: "updated"}
	}
	p := sinkkit.NewProducer(t, events...)
	conn, _ := connect(t, leader.Addr)
	flowing, err := conn.SubscribeSync("events.>")
	feedkit.Must(t, err)
	r := p.Run(consumer.Config{DeadLetterAfter: 1}, natssink.New(conn, p.DB, natssink.Config{Subject: "events", Timeout: time.Second}))
	for range 100 {
		_, err := flowing.NextMsg(testkit.Patience)
		feedkit.Must(t, err)
	}
	leader.Kill()
	feedkit.Must(t, flowing.Unsubscribe())
	p.Add(events[:entities]...)
	r.AwaitCheckpoint(total + entities)

	got := ids(t, stream)
	var last [entities]int64
	for _, id := range got {
		if before := last[id%entities]; id != before+entities && (before > 0 || id > entities) {
			t.Fatalf("event %d follows %d of the same entity", id, before)
		}
		last[id%entities] = id
	}
	if len(got) != total+entities || !strings.Contains(r.Log.String(), "the sink failed") {
		t.Errorf("the stream has %d events, or the sink never noticed the loss", len(got))
	}
}
