package connector_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// moody is a kind of source and a kind of sink that do what their ids say.
func moody(mended *atomic.Bool, r *recorder) []connector.Kind {
	act := func(id string) error {
		switch {
		case mended.Load():
		case strings.HasPrefix(id, "panics"):
			panic("bug")
		case strings.HasPrefix(id, "fails"):
			return errors.New("away")
		case strings.HasPrefix(id, "gives-up"):
			return consumer.Permanent(errors.New("hopeless"))
		}
		return nil
	}
	return []connector.Kind{
		connector.SourceKind[struct{}]{Name: "moody", Prepare: func(_ context.Context, env connector.SourceEnv, _ struct{}) (connector.Task, func(), error) {
			return func(context.Context) error { return act(env.ID) }, nil, nil
		}},
		connector.SinkKind[struct{}]{Name: "moody", Open: func(_ context.Context, env connector.SinkEnv, _ struct{}) (consumer.Sink, func(), error) {
			return effectsink.New(env.DB, 1, r.handle), nil, act(env.Sink.ID)
		}},
	}
}

func TestAFailingConnectorAffectsNothingElse(t *testing.T) {
	w := onPostgres(t)
	var mended atomic.Bool
	w.kinds = moody(&mended, w.recorder)
	want := map[string]connector.State{
		"panics-in": connector.Retrying, "fails-in": connector.Retrying, "gives-up-in": connector.Stopped, "works-in": connector.Finished,
		"panics": connector.Stuck, "fails": connector.Stuck, "gives-up": connector.Stopped, "works": connector.Running,
	}
	var config connector.Config
	for _, id := range []string{"panics", "fails", "gives-up", "works"} {
		config.Sources = append(config.Sources, connector.Source{ID: id + "-in", Kind: "moody"})
		config.Sinks = append(config.Sinks, connector.Sink{ID: id, Kind: "moody"})
	}
	r := w.idle(config).run()
	for id, state := range want {
		r.awaitState(id, state, 0)
	}
	w.append(feedkit.Events("room", 1)...)
	w.expect("1 created")

	mended.Store(true)
	for _, sink := range config.Sinks {
		r.awaitState(sink.ID, connector.Running, 1)
	}
	r.awaitState("fails-in", connector.Finished, 0)
	r.awaitState("gives-up-in", connector.Stopped, 0)
}

func TestUpdateTouchesOnlyWhatChanged(t *testing.T) {
	w := onPostgres(t)
	sink := func(id, note string) connector.Sink {
		return connector.Sink{ID: id, Kind: "record", Config: recordConfig{Note: note}}
	}
	r := w.start(sink("kept", ""), sink("edited", "old"), sink("removed", ""))
	w.append(feedkit.Events("room", 1)...)
	w.expect("1 created", "1 created", "1 created")
	for _, id := range []string{"kept", "edited", "removed"} {
		r.awaitState(id, connector.Running, 1)
	}
	kept, edited := w.opened("kept").Load(), w.opened("edited").Load()

	err := r.Update(nil, []connector.Sink{{ID: "kept", Kind: "nope"}})
	if err == nil || !strings.Contains(err.Error(), "the kinds are record, grpc") {
		t.Errorf("a bad update: %v", err)
	}
	feedkit.Must(t, r.Update(nil, []connector.Sink{sink("kept", ""), sink("edited", "new"), sink("added", "")}))
	w.expect("1 created")
	w.append(feedkit.Events("room", 1)...)
	w.expect("2 created", "2 created", "2 created")
	if w.opened("kept").Load() != kept || w.opened("edited").Load() == edited {
		t.Errorf("the kept sink has been opened %d times, and the edited one %d", w.opened("kept").Load(), w.opened("edited").Load())
	}
	observer := w.idle(connector.Config{})
	testkit.Eventually(t, "the removed sink to leave the status", func() bool {
		s, err := observer.Status(t.Context())
		return err == nil && len(s.Sinks) == 3 && s.Sinks[0].ID == "added" && s.Sinks[2].ID == "kept"
	})
}

func TestAConnectorThatNeverStopsHoldsUpOnlyItsSuccessor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dbtest.Open(t, dbtest.SQLitePath(t)))
	unstuck, unstick := context.WithCancel(t.Context())
	defer unstick()
	var starts atomic.Int64
	w.kinds = append(w.kinds, connector.SourceKind[recordConfig]{
		Name: "deaf",
		Prepare: func(context.Context, connector.SourceEnv, recordConfig) (connector.Task, func(), error) {
			starts.Add(1)
			return func(context.Context) error { <-unstuck.Done(); return nil }, nil, nil
		},
	})
	deaf := func(note string) []connector.Source {
		return []connector.Source{{ID: "in", Kind: "deaf", Config: recordConfig{Note: note}}}
	}
	r := w.idle(connector.Config{Sources: deaf("first")}).run()
	r.awaitState("in", connector.Running, 0)

	feedkit.Must(t, r.Update(deaf("second"), nil))
	feedkit.Must(t, r.Update(deaf("third"), []connector.Sink{plainSink}))
	w.append(feedkit.Events("room", 1)...)
	w.expect("1 created")
	r.await("in", "waiting", func(c connector.Connector) bool { return strings.Contains(c.LastError, "that it replaces") })
	if starts.Load() != 1 {
		t.Errorf("%d copies of the source have started while the first runs", starts.Load())
	}
	unstick()
	r.awaitState("in", connector.Finished, 0)
}

func TestASinkRunsWithoutAFeedOfItsOwn(t *testing.T) {
	w := onPostgres(t)
	r := w.idle(connector.Config{DB: dbtest.Open(t, dbtest.SQLitePath(t)), Sinks: []connector.Sink{plainSink}}).run()
	w.append(feedkit.Events("room", 1)...)
	w.expect("1 created")
	r.awaitState("s", connector.Running, 1)
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	w := onPostgres(t)
	for want, sink := range map[string]connector.Sink{
		"id: is used twice":      plainSink,
		"id: want up to 128":     {ID: "a/b", Kind: "record"},
		"config: is a string":    {ID: "a", Kind: "record", Config: "text"},
		"uri: is required":       {ID: "a", Kind: "grpc"},
		"types: has no wildcard": {ID: "a", Kind: "record", From: connector.From{Types: []string{"*"}}},
	} {
		_, err := connector.New(connector.Config{Feed: w.feed, Kinds: w.kinds, Sinks: []connector.Sink{plainSink, sink}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALiveReportWinsOverThatOfAKilledReplica(t *testing.T) {
	w := onPostgres(t)
	w.append(feed.Event{EntityType: "room", EntityID: "poison", Type: "created"})
	killed, observer := w.start(plainSink), w.idle(connector.Config{})
	observer.awaitState("s", connector.Stuck, 0)
	// A kill leaves the last report as it was. This copy is ten seconds old, and counts as present for a minute.
	dbtest.Exec(t, w.db, `create table last_reports as select * from outfeed.reports where role = 'connector'`)
	killed.stop()
	dbtest.Exec(t, w.db, `update last_reports set session = 'killed', seen = seen - 10000, expires = expires + 3600000`,
		`insert into outfeed.reports select * from last_reports`)
	observer.awaitState("s", connector.Stuck, 0)

	w.reset(1)
	w.start(plainSink)
	observer.awaitState("s", connector.Running, 1)
}

func TestManySinksAllStart(t *testing.T) {
	w := onPostgres(t)
	const n = 300
	config := connector.Config{Logger: slog.New(slog.DiscardHandler)}
	for i := range n {
		config.Sinks = append(config.Sinks, connector.Sink{ID: fmt.Sprint("s", i), Kind: "record"})
	}
	w.append(feedkit.Events("room", 1)...)
	r := w.idle(config).run()
	testkit.Eventually(t, "every sink to deliver", func() bool {
		s, err := r.Status(t.Context())
		return err == nil && len(s.Sinks) == n && !slices.ContainsFunc(s.Sinks, func(c connector.Connector) bool { return c.Checkpoint != 1 })
	})
}
