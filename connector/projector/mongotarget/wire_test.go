//go:build services

package mongotarget_test

import (
	"context"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/mongotarget"
	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

func field(number protowire.Number, content ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(content...))
}

// entry encodes a key of a Struct with its Value.
func entry(key string, value []byte) []byte { return field(1, field(1, []byte(key)), field(2, value)) }

func object(entries ...[]byte) []byte { return field(5, entries...) }

func number(n float64) []byte {
	encoded, _ := proto.Marshal(structpb.NewNumberValue(n))
	return encoded
}

func TestMongoKeepsTheOrderOfKeys(t *testing.T) {
	client, err := mongo.Connect(options.Client().ApplyURI("mongodb://" + sinkkit.Mongod(t)))
	feedkit.Must(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	documents := client.Database("app").Collection("scores")
	_, err = documents.InsertOne(t.Context(), bson.M{"_id": bson.D{{Key: "tenant", Value: 1}, {Key: "id", Value: 2}}})
	feedkit.Must(t, err)

	score := func(score, at float64) []byte {
		return field(1, object(entry("score", number(score)), entry("at", number(at))))
	}
	filter := field(1, entry("_id", object(entry("tenant", number(9)), entry("id", number(2)), entry("tenant", number(1)))))
	update := field(2, entry("$push", object(entry("best", object(
		entry("$each", field(6, score(5, 1), score(9, 2))),
		entry("$sort", object(entry("score", number(-1)), entry("at", number(1)))),
		entry("$slice", number(1)))))))
	sidecar := sinkkit.Sidecar(func(_ context.Context, r *pb.ProjectionRequest) ([]*pb.ProjectionResponse, error) {
		answer := sinkkit.Answer(r.GetEventId(), &pb.UpdateOne{})
		answer[0].Operation.Value = slices.Concat(filter, update)
		return answer, nil
	})
	sink := projector.New(feedkit.Dial(t, sidecar.Listen(t)), mongotarget.New(documents, nil), projector.Config{})
	t.Cleanup(sink.Close)
	sinkkit.NewProducer(t, feedkit.Events("game", 1)...).Run(consumer.Config{}, sink).AwaitCheckpoint(1)

	stored, err := documents.FindOne(t.Context(), bson.M{}).Raw()
	feedkit.Must(t, err)
	got, err := bson.MarshalExtJSON(stored, false, false)
	if want := `{"_id":{"tenant":1,"id":2},"best":[{"score":9,"at":2}]}`; string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}
