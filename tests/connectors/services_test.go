//go:build services

package connectors

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func collection(t *testing.T, addr, name string) *mongo.Collection {
	client, err := mongo.Connect(options.Client().ApplyURI("mongodb://" + addr))
	feedkit.Must(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	return client.Database("app").Collection(name)
}

func documents[T any](t *testing.T, c *mongo.Collection) (all []T) {
	cursor, err := c.Find(t.Context(), bson.M{}, options.Find().SetSort(bson.M{"_id": 1}))
	feedkit.Must(t, err)
	feedkit.Must(t, cursor.All(t.Context(), &all))
	return all
}

func TestSuiteOnMongo(t *testing.T) {
	runSuite(t, func(tr *trouble) target {
		addr := sinkkit.Mongod(t)
		proxy, counters := testkit.NewProxy(t, addr), collection(t, addr, "counters")
		to := projectorTarget(t, tr, fmt.Sprintf(`target: "mongodb://%s/app", collection: counters`, proxy.Addr), func(d delivery) proto.Message {
			var update projection.UpdateOne
			if err := protojson.Unmarshal(fmt.Appendf(nil, `{"filter": {"_id": %d}, "update": {"$push": {"runs": {"entity": %[1]d, "n": %d}}}}`, d.Entity, d.N), &update); err != nil {
				t.Error(err)
			}
			return &update
		}, proxy)
		to.delivered = func() (history []delivery) {
			for _, counter := range documents[struct{ Runs []delivery }](t, counters) {
				history = append(history, counter.Runs...)
			}
			return history
		}
		return to
	})
}

// natsStream creates the stream of "events.>", and returns a function that lists its payloads.
func natsStream(t *testing.T, url string, settings ...nats.Option) func() []delivery {
	conn, err := nats.Connect(url, settings...)
	feedkit.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	feedkit.Must(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "events", Subjects: []string{"events.>"}})
	feedkit.Must(t, err)
	var history []delivery
	return func() []delivery {
		for {
			message, err := stream.GetMsg(t.Context(), uint64(len(history)+1))
			if err != nil {
				return history
			}
			var body struct{ Payload delivery }
			feedkit.Must(t, json.Unmarshal(message.Data, &body))
			history = append(history, body.Payload)
		}
	}
}

func TestSuiteOnNATS(t *testing.T) {
	runSuite(t, func(*trouble) target {
		addr := sinkkit.NATS(t, 1)[0].Addr
		proxy := testkit.NewProxy(t, addr)
		return target{
			sink:      fmt.Sprintf(`kind: nats, config: { uri: "nats://%s", subject: events }`, proxy.Addr),
			delivered: natsStream(t, addr),
			once:      true,
			proxies:   []*testkit.Proxy{proxy, proxy},
			stall:     func(bool) { proxy.Blackhole() },
		}
	})
}

func TestNATSWithTLSAndAToken(t *testing.T) {
	ca := testkit.NewCA(t)
	cert, key := ca.Issue("nats.test", "127.0.0.1")
	addr := sinkkit.NATS(t, 1, fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true }", cert, key, ca.File), "authorization { token: open-sesame }")[0].Addr
	delivered := natsStream(t, "tls://"+addr, nats.RootCAs(ca.File), nats.ClientCert(cert, key), nats.Token("open-sesame"))
	p := newProducer(t, dbtest.SQLitePath(t))
	p.add(feed.Event{EntityType: "room", EntityID: "1", Type: "created"})
	r := p.serve(`sinks:
  - { id: right, kind: nats, config: { uri: "tls://%s", subject: events, ca: %q, cert: %q, key: %q, server_name: nats.test, token: open-sesame } }
  - { id: wrong, kind: nats, config: { uri: "tls://%[1]s", subject: events, ca: %q, cert: %q, key: %q, token: open-barley } }`, addr, ca.File, cert, key)
	r.WaitFor(`sink=wrong error="connecting to NATS: nats: Authorization Violation`)
	testkit.Eventually(t, "the event", func() bool { return len(delivered()) == 1 })
}

func TestTheExampleSidecarInNode(t *testing.T) {
	t.Parallel()
	dir, sidecar, mongod := filepath.Join(testkit.Root(), "examples", "sidecar-node"), testkit.FreeAddr(t), sinkkit.Mongod(t)
	testkit.Start(t, exec.Command(testkit.Program(t, "node"), filepath.Join(dir, "sidecar.js"), sidecar)).WaitFor("listening")
	config, err := os.ReadFile(filepath.Join(dir, "outfeed.yaml"))
	feedkit.Must(t, err)
	p := newProducer(t, dbtest.SQLitePath(t))
	p.add(
		feed.Event{EntityType: "booking", EntityID: "a", Type: "created", Payload: []byte(`{"room": 7, "guest": {"name": "Zoë", "pets": [], "tags": ["", 0, false, null]}}`)},
		feed.Event{EntityType: "booking", EntityID: "b", Type: "created"},
		feed.Event{EntityType: "booking", EntityID: "b", Type: "deleted"},
		feed.Event{EntityType: "booking", EntityID: "a", Type: "viewed"},
		feed.Event{EntityType: "booking", EntityID: "a", Type: "paid"})
	p.serve("%s", strings.NewReplacer("127.0.0.1:9091", sidecar, "127.0.0.1:27017", mongod).Replace(string(config)))

	bookings := collection(t, mongod, "bookings")
	var got []bson.Raw
	testkit.Eventually(t, "the payment", func() bool {
		got = documents[bson.Raw](t, bookings)
		return len(got) > 0 && got[0].Lookup("paidAt").Type == bson.TypeDateTime
	})
	text, err := bson.MarshalExtJSON(got[0], false, false)
	feedkit.Must(t, err)
	if want := `{"_id":"a","room":7,"guest":{"name":"Zoë","pets":[],"tags":["",0,false,null]},"paid":true,"paidAt"`; len(got) != 1 || !strings.HasPrefix(string(text), want) {
		t.Errorf("%d bookings, the first %s", len(got), text)
	}
}
