//go:build services

package mongotarget_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfeed/outfeed/connector/projector/mongotarget"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

func TestMongoRepeatsABatchThatHandsOverAUniqueValue(t *testing.T) {
	// The target dies once it has had this many answers.
	var answers int
	var die context.CancelFunc
	monitor := &event.CommandMonitor{Succeeded: func(context.Context, *event.CommandSucceededEvent) {
		answers--
		if answers == 0 {
			die()
		}
	}}
	client, err := mongo.Connect(options.Client().ApplyURI("mongodb://" + sinkkit.Mongod(t)).SetMonitor(monitor))
	feedkit.Must(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	checkpoints := client.Database("app").Collection("outfeed_checkpoints")
	restart := func(f *fixture) { f.Target = mongotarget.New(f.documents, slog.New(slog.DiscardHandler)) }
	start := func(t *testing.T, unique bool) *fixture {
		f := &fixture{t: t, ctx: t.Context(), documents: client.Database("app").Collection(fmt.Sprint(unique))}
		_, err := f.documents.DeleteMany(t.Context(), bson.M{})
		feedkit.Must(t, err)
		_, err = checkpoints.DeleteMany(t.Context(), bson.M{})
		feedkit.Must(t, err)
		_, err = f.documents.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{"k": 1}, Options: options.Index().SetUnique(unique)})
		feedkit.Must(t, err)
		restart(f)
		feedkit.Must(t, f.apply())
		return f
	}

	batch := []string{
		`InsertOne {"document": {"_id": "a", "k": 1}}`,
		`DeleteOne {"filter": {"_id": "a"}}`,
		`InsertOne {"document": {"_id": "b", "k": 1}}`,
		`UpdateOne {"filter": {"_id": "b"}, "update": {"$set": {"k": 2}}}`,
		`UpdateOne {"filter": {"_id": "b"}, "update": {"$set": {"k": 3}}}`,
		`InsertOne {"document": {"_id": "c", "k": 2}}`,
		`UpdateOne {"filter": {"k": 2}, "update": {"$set": {"n": 1}}}`,
	}
	const want = `{"k":3}{"k":2,"n":1}`

	t.Run("after a crash at any point, in batches of any size", func(t *testing.T) {
		for crash, survived := 1, false; !survived; crash++ {
			for _, size := range []int64{1, 7} {
				f := start(t, true)
				from, err := f.Load(t.Context(), t.Name())
				feedkit.Must(t, err)
				f.ctx, die = context.WithCancel(t.Context())
				answers = crash
				survived = f.applyFrom(from, batch...) == nil
				answers, f.ctx = 0, t.Context()
				restart(f)
				for i := int64(0); i < 7 && !survived; i += size {
					feedkit.Must(t, f.apply(batch[i:i+size]...))
				}
				f.expect(7, want)
			}
		}
	})

	t.Run("after a rewind", func(t *testing.T) {
		f := start(t, true)
		feedkit.Must(t, f.apply(batch[:3]...))
		_, err := checkpoints.DeleteMany(t.Context(), bson.M{})
		feedkit.Must(t, err)
		feedkit.Must(t, f.apply(batch[:3]...))
		f.expect(3, `{"k":1}`)
	})

	t.Run("a real conflict is rejected, and a rewind forgets the progress before it", func(t *testing.T) {
		f := start(t, true)
		conflict := append(batch[:3:3], `InsertOne {"document": {"_id": "c", "k": 1}}`, `DeleteOne {"filter": {"_id": "d"}}`)
		for range 2 {
			f.expectBlame(f.apply(conflict...), 4, "duplicate key")
			restart(f)
		}
		_, err := checkpoints.UpdateOne(t.Context(), bson.M{}, bson.M{"$set": bson.M{"event_id": 0, "cursor": ""}})
		feedkit.Must(t, err)
		feedkit.Must(t, f.apply(`InsertOne {"document": {"k": 5}}`))
		f.expect(1, `{"k":1}{"k":5}`)
	})

	t.Run("without a unique index, no progress is stored", func(t *testing.T) {
		f := start(t, false)
		answers = 0
		feedkit.Must(t, f.applyFrom(consumer.Checkpoint{Cursor: "c", Valid: true}, batch...))
		// The checkpoint is read and written, the indexes listed, and each run of one kind of write is a command.
		if -answers != 3+6 {
			t.Errorf("the batch took %d commands", -answers)
		}
	})
}

func TestMongoFindsTheUserInTheDatabaseOrInAdmin(t *testing.T) {
	addr := sinkkit.Mongod(t, "--auth")
	use := func(user, query string, work func(*mongo.Client) error) error {
		client, err := mongotarget.Connect(t.Context(), "mongodb://"+user+addr+"/app"+query)
		if err != nil {
			return err
		}
		defer client.Disconnect(t.Context())
		return work(client)
	}
	create := func(database, name, role string) func(*mongo.Client) error {
		return func(client *mongo.Client) error {
			command := bson.D{{Key: "createUser", Value: name}, {Key: "pwd", Value: "pw"}, {Key: "roles", Value: bson.A{role}}}
			return client.Database(database).RunCommand(t.Context(), command).Err()
		}
	}
	insert := func(client *mongo.Client) error {
		_, err := client.Database("app").Collection("c").InsertOne(t.Context(), bson.M{})
		return err
	}
	feedkit.Must(t, use("", "", create("admin", "root", "root")))
	feedkit.Must(t, use("root:pw@", "", create("app", "local", "readWrite")))
	feedkit.Must(t, use("local:pw@", "", insert))
	for user, query := range map[string]string{"root:wrong@": "", "root:pw@": "?authSource=app"} {
		if err := use(user, query, insert); err == nil || !strings.Contains(err.Error(), "Authentication") {
			t.Errorf("%s with %q: got %v", user, query, err)
		}
	}
}
