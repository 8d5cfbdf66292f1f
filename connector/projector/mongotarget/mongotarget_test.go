//go:build services

package mongotarget_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/mongotarget"
	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

type fixture struct {
	*mongotarget.Target
	t         *testing.T
	ctx       context.Context
	documents *mongo.Collection
	log       testkit.Buffer
}

// apply runs operations, each written as "Name JSON", as the events that follow the checkpoint.
func (f *fixture) apply(operations ...string) error {
	from, err := f.Load(f.t.Context(), f.t.Name())
	feedkit.Must(f.t, err)
	return f.applyFrom(from, operations...)
}

func (f *fixture) applyFrom(from consumer.Checkpoint, texts ...string) error {
	b := consumer.Batch{Consumer: f.t.Name(), From: from, To: consumer.Checkpoint{ID: from.ID + int64(len(texts)), Cursor: "c", Valid: true}}
	var operations []projector.Operation
	for i, text := range texts {
		name, fields, _ := strings.Cut(text, " ")
		messageType, err := protoregistry.GlobalTypes.FindMessageByName(pb.File_eventuous_projection_projection_proto.Package().Append(protoreflect.Name(name)))
		feedkit.Must(f.t, err)
		message := messageType.New().Interface()
		feedkit.Must(f.t, protojson.Unmarshal([]byte(fields), message))
		b.Events = append(b.Events, consumer.Event{ID: from.ID + int64(i+1), Time: time.Unix(1e9, 0)})
		operations = append(operations, projector.Operation{Event: b.Events[i], Message: message})
	}
	return f.Apply(f.ctx, b, operations)
}

// expect compares the documents, without their _id, in the order that they were inserted.
func (f *fixture) expect(checkpoint int64, want string) {
	f.t.Helper()
	cursor, err := f.documents.Find(f.t.Context(), bson.M{}, options.Find().SetProjection(bson.M{"_id": 0}))
	feedkit.Must(f.t, err)
	got := ""
	for cursor.Next(f.t.Context()) {
		text, err := bson.MarshalExtJSON(cursor.Current, false, false)
		feedkit.Must(f.t, err)
		got += string(text)
	}
	if stored, err := f.Load(f.t.Context(), f.t.Name()); got != want || stored.ID != checkpoint || err != nil {
		f.t.Errorf("got %s at %d (%v)\nwant %s at %d", got, stored.ID, err, want, checkpoint)
	}
}

func (f *fixture) expectBlame(err error, id int64, message string) {
	f.t.Helper()
	if blamed, ok := errors.AsType[*consumer.EventError](err); !ok || blamed.Event.ID != id || !strings.Contains(err.Error(), message) {
		f.t.Errorf("got %v, want event %d blamed with %q", err, id, message)
	}
}

func TestMongo(t *testing.T) {
	client, err := mongo.Connect(options.Client().ApplyURI("mongodb://" + sinkkit.Mongod(t)))
	feedkit.Must(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	run := func(name string, test func(t *testing.T, f *fixture)) {
		t.Run(name, func(t *testing.T) {
			f := &fixture{t: t, ctx: t.Context(), documents: client.Database("app").Collection(name)}
			f.Target = mongotarget.New(f.documents, slog.New(slog.NewTextHandler(&f.log, nil)))
			test(t, f)
		})
	}

	run("all six operations", func(t *testing.T, f *fixture) {
		feedkit.Must(t, f.apply(
			`InsertOne {"document": {"at": {"$date": "2020-01-02T03:04:05Z"}, "big": {"$numberLong": "9007199254740993"}, "half": 0.5}}`,
			`InsertMany {"documents": [{"k": 1}, {"k": 1}, {"k": 2}, {"k": 2}, {"k": 3}, {"k": 3}, {"k": 4}, {"k": 4}]}`,
			`InsertMany {}`,
			`UpdateOne {"filter": {"k": 1}, "update": {"$set": {"one": true}}}`,
			`UpdateMany {"filter": {"k": 2}, "update": {"$set": {"many": true}}}`,
			`DeleteOne {"filter": {"k": 3}}`,
			`DeleteMany {"filter": {"k": {"$gte": 4}}}`,
			`UpdateOne {"filter": {"k": 5}, "update": {"$inc": {"n": 1}}}`,
			`UpdateMany {"filter": {"k": 6}, "update": {"$inc": {"n": 1}}}`))
		f.expect(9, `{"at":{"$date":"2020-01-02T03:04:05Z"},"big":9007199254740993,"half":0.5}{"k":1,"one":true}{"k":1}`+
			`{"k":2,"many":true}{"k":2,"many":true}{"k":3}{"k":5,"n":1}{"k":6,"n":1}`)
		feedkit.Must(t, f.apply(`DeleteMany {"filter": {}}`))
		f.expect(10, "")
	})

	run("redelivered inserts", func(t *testing.T, f *fixture) {
		_, err := f.documents.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{"k": 1}, Options: options.Index().SetUnique(true)})
		feedkit.Must(t, err)
		feedkit.Must(t, f.apply(`InsertOne {"document": {"_id": "a", "k": 1}}`, `InsertMany {"documents": [{"k": 2}]}`))
		_, err = client.Database("app").Collection("outfeed_checkpoints").DeleteOne(t.Context(), bson.M{"_id": t.Name()})
		feedkit.Must(t, err)
		// As after a crash in the middle of the InsertMany.
		feedkit.Must(t, f.apply(`InsertOne {"document": {"_id": "a", "k": 1}}`, `InsertMany {"documents": [{"k": 2}, {"k": 3}]}`, `InsertOne {"document": {"k": 4}}`))
		f.expect(3, `{"k":1}{"k":2}{"k":3}{"k":4}`)
		if !strings.Contains(f.log.String(), "documents=2 first_event=1") {
			t.Errorf("logged %q", f.log.String())
		}
		f.expectBlame(f.apply(`InsertOne {"document": {"_id": "another", "k": 1}}`), 4, "duplicate key")
	})

	run("a retry repeats nothing that ran", func(t *testing.T, f *fixture) {
		const count = `UpdateOne {"filter": {"_id": 1}, "update": {"$inc": {"n": 1}}}`
		f.expectBlame(f.apply(count, count, `UpdateOne {"filter": {}, "update": {"$frob": {"n": 1}}}`, count), 3, "$frob")
		feedkit.Must(t, f.apply(count))
		feedkit.Must(t, f.apply(count, count))
		f.expect(3, `{"n":3}`)
	})

	run("bad operations", func(t *testing.T, f *fixture) {
		for operation, message := range map[string]string{
			`DeleteMany {}`: "filter: is missing",
			`InsertOne {}`:  "document: is missing",
			`UpdateOne {"filter": {}, "update": {"name": "x"}}`:    "must consist of operators",
			`InsertOne {"document": {"at": {"$date": "Tuesday"}}}`: "Tuesday",
			`Execute {"sql": "select 1"}`:                          "does not take",
		} {
			f.expectBlame(f.apply(`InsertOne {"document": {}}`, operation), 2, message)
		}
		f.expectBlame(f.apply(`DeleteOne {"filter": {"$frob": 1}}`), 1, "$frob")
		f.expectBlame(f.apply(`InsertOne {"document": {"_id": [1]}}`), 1, "_id")
		f.expect(0, "")
	})

	run("a stale copy writes nothing", func(t *testing.T, f *fixture) {
		feedkit.Must(t, f.apply(`InsertOne {"document": {"k": 1}}`))
		if err := f.applyFrom(consumer.Checkpoint{}, `DeleteMany {"filter": {}}`); !errors.Is(err, consumer.ErrMoved) {
			t.Errorf("got %v", err)
		}
		f.expect(1, `{"k":1}`)
	})
}
