//go:build services

package connectors

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.mongodb.org/mongo-driver/v2/bson"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

func TestOperatingNATS(t *testing.T) {
	t.Parallel()
	addr := sinkkit.NATS(t, 1)[0].Addr
	delivered := natsStream(t, addr)
	conn, err := nats.Connect(addr)
	feedkit.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	feedkit.Must(t, err)
	limit := func(bytes int32) {
		_, err := js.UpdateStream(t.Context(), jetstream.StreamConfig{Name: "events", Subjects: []string{"events.>"}, MaxMsgSize: bytes})
		feedkit.Must(t, err)
	}
	limit(pickyBytes)
	runOperations(t, picky{
		sink:      fmt.Sprintf(`kind: nats, config: { uri: "nats://%s", subject: events }`, addr),
		delivered: delivered,
		mend:      func() { limit(-1) },
	})
}

func TestOperatingMongo(t *testing.T) {
	t.Parallel()
	addr := sinkkit.Mongod(t)
	counters := collection(t, addr, "counters")
	validate := func(command string, validator bson.M) {
		feedkit.Must(t, counters.Database().RunCommand(t.Context(), bson.D{{Key: command, Value: "counters"}, {Key: "validator", Value: validator}}).Err())
	}
	validate("create", bson.M{"pad": bson.M{"$lt": pickyBytes}})
	sidecar := sinkkit.Sidecar(func(_ context.Context, r *projection.ProjectionRequest) ([]*projection.ProjectionResponse, error) {
		pad := r.GetEventPayload().GetFields()["Pad"].GetStringValue()
		text := fmt.Appendf(nil, `{"filter": {"_id": 0}, "update": {"$set": {"pad": %d}, "$push": {"runs": {"n": %d}}}}`, len(pad), deliveryOf(r.GetEventPayload()).N)
		var update projection.UpdateOne
		err := protojson.Unmarshal(text, &update)
		return sinkkit.Answer(r.GetEventId(), &update), err
	}).Listen(t)
	runOperations(t, picky{
		sink: fmt.Sprintf(`kind: projector, config: { uri: "http://%s", target: "mongodb://%s/app", collection: counters }`, sidecar, addr),
		delivered: func() (history []delivery) {
			for _, counter := range documents[struct{ Runs []delivery }](t, counters) {
				history = append(history, counter.Runs...)
			}
			return history
		},
		mend: func() { validate("collMod", bson.M{}) },
	})
}
