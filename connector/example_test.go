package connector_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
)

// shoutConfig is the config of a kind of sink that prints events.
type shoutConfig struct{ Prefix string }

var shout = connector.SinkKind[shoutConfig]{
	Name:     "shout",
	Defaults: shoutConfig{Prefix: "news:"},
	Open: func(_ context.Context, env connector.SinkEnv, c shoutConfig) (consumer.Sink, func(), error) {
		sink := effectsink.New(env.DB, 1, func(_ context.Context, e consumer.Event) error {
			fmt.Println(c.Prefix, e.EntityType, e.EntityID, e.Type)
			return nil
		})
		sink.Schema = env.Schema
		return sink, nil, nil
	},
}

// A program runs a kind of its own beside its feed, and finds it in the status.
func Example() {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "example")
	must(err)
	defer os.RemoveAll(dir)
	db, err := dburl.Open(filepath.Join(dir, "shop.db")) // any GORM handle
	must(err)
	defer dburl.Close(db)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	f, err := feed.Open(ctx, db, feed.Config{Name: "shop"})
	must(err)
	conn, err := api.Dial(f)
	must(err)
	defer conn.Close()
	runner, err := connector.New(connector.Config{
		Feed: f, Conn: conn,
		Kinds: []connector.Kind{shout},
		Sinks: []connector.Sink{{ID: "town-crier", Kind: "shout", Rename: map[string]string{"paid": "is paid"}}},
	})
	must(err)
	defer runner.Close()
	var running sync.WaitGroup
	running.Go(func() { must(f.Run(ctx)) })
	running.Go(func() { must(runner.Run(ctx)) })
	must(f.Append(db, feed.Event{EntityType: "order", EntityID: "42", Type: "paid"}))

	// api.Handler(f, api.WithConnectors(runner)) serves the same status, and the dashboard.
	var sink connector.Connector
	for sink.Checkpoint < 1 {
		time.Sleep(10 * time.Millisecond)
		s, err := api.ReadStatus(ctx, f, runner, api.StatusLimits{Lag: time.Minute, Wait: time.Minute})
		must(err)
		sink = s.Sinks[0]
	}
	fmt.Println(sink.ID, sink.Kind, sink.State, sink.Checkpoint)
	stop()
	running.Wait()
	// Output:
	// news: order 42 is paid
	// town-crier shout running 1
}
