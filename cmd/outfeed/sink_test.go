package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/internal/feedkit"
	"github.com/outfeed/outfeed/internal/sinkkit"
	"github.com/outfeed/outfeed/internal/testkit"
)

// recordingKind is `kind: record`, which notes "ID TYPE" for each event but those of the entity "poison".
type recordingKind struct {
	mu   sync.Mutex
	seen []string
}

func addRecordingKind(t *testing.T) *recordingKind {
	kinds, preparers := configKinds, maps.Clone(sinkPreparer)
	t.Cleanup(func() { configKinds, sinkPreparer = kinds, preparers })
	r := &recordingKind{}
	addConsumerKind(consumerKind[struct{}]{name: "record", build: func(_ context.Context, s *server, _ config.Sink, _ struct{}) (consumer.Sink, func(), error) {
		return effectsink.New(s.db, 1, func(_ context.Context, e consumer.Event) error {
			if e.EntityID == "poison" {
				return errors.New("indigestible")
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.seen = append(r.seen, fmt.Sprint(e.ID, " ", e.Type))
			return nil
		}), nil, nil
	}})
	return r
}

// expect waits for the next events, and forgets them.
func (r *recordingKind) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	testkit.Eventually(t, fmt.Sprint(want), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got, r.seen = append(got, r.seen...), nil
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("delivered %q, want %q", got, want)
	}
}

// serveSink runs a server with one sink in this process.
func serveSink(t *testing.T, database, sink string) (_ *configuredSink, stop func()) {
	file, _, err := config.Load(configFile(t, "{ database: '"+database+"', grpc: { bind: '127.0.0.1:0' }, http: { bind: '127.0.0.1:0' }, sinks: ["+sink+"] }"), configKinds)
	feedkit.Must(t, err)
	s := newServer(file, slog.New(slog.NewTextHandler(t.Output(), nil)))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- s.run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); feedkit.Must(t, <-done) })
	t.Cleanup(stop)
	testkit.Eventually(t, "the server", s.open.Load)
	return s.sinks[0], stop
}

func awaitSink(t *testing.T, k *configuredSink, state sinkState, checkpoint int64) sinkStatus {
	t.Helper()
	var status sinkStatus
	testkit.Eventually(t, fmt.Sprintf("the sink to be %s at %d", state, checkpoint), func() bool {
		status = k.status()
		return status.state == state && status.progress.Checkpoint == checkpoint
	})
	return status
}

func TestASinkFiltersRenamesAndSetsAside(t *testing.T) {
	r, database := addRecordingKind(t), dbtest.SQLitePath(t)
	k, _ := serveSink(t, database, `{ id: s, kind: record, dead_letters: true, from: { types: [room, guest] },
		rename: { created: V1.Created, room.created: V1.RoomAdded, V1.Created: twice } }`)
	appendEvents(t, database,
		feed.Event{EntityType: "room", EntityID: "1", Type: "created"},
		feed.Event{EntityType: "other", EntityID: "1", Type: "created"},
		feed.Event{EntityType: "guest", EntityID: "poison", Type: "created"},
		feed.Event{EntityType: "guest", EntityID: "1", Type: "created"},
		feed.Event{EntityType: "guest", EntityID: "1", Type: "left"})
	r.expect(t, "1 V1.RoomAdded", "4 V1.Created", "5 left")
	if blamed, ok := errors.AsType[*consumer.EventError](awaitSink(t, k, sinkRunning, 5).lastErr); !ok || blamed.Event.ID != 3 {
		t.Errorf("the last error is %v, want that of event 3", k.status().lastErr)
	}
	feedkit.Must(t, k.inspect(t.Context(), func(stored consumer.Checkpoint, store *consumer.Store) error {
		letters, err := store.DeadLetters(t.Context(), "s", 0, 10)
		if stored.ID != 5 || len(letters) != 1 || letters[0].Event.Type != "created" {
			t.Errorf("checkpoint %d, dead letters %+v", stored.ID, letters)
		}
		return err
	}))
}

func TestAStandbyReplaysRewindsAndTakesOver(t *testing.T) {
	r, database := addRecordingKind(t), dbtest.PostgresURL(t)
	first, stopFirst := serveSink(t, database, `{ id: s, kind: record }`)
	appendEvents(t, database, feedkit.Events("room", 3)...)
	r.expect(t, "1 created", "2 created", "3 created")
	awaitSink(t, first, sinkRunning, 3)

	standby, _ := serveSink(t, database, `{ id: s, kind: record }`)
	feedkit.Must(t, standby.replay(t.Context(), consumer.Range{After: 1, Until: 2}, nil))
	r.expect(t, "2 created")

	feedkit.Must(t, standby.rewind(t.Context(), 4))
	if err := awaitSink(t, first, sinkStopped, 4).lastErr; !errors.Is(err, consumer.ErrBeyondHead) {
		t.Errorf("stopped with %v", err)
	}
	appendEvents(t, database, feedkit.Events("room", 2)...)
	feedkit.Must(t, standby.rewind(t.Context(), 2))
	r.expect(t, "3 created", "4 created", "5 created")
	awaitSink(t, first, sinkRunning, 5)
	awaitSink(t, standby, sinkStandby, 0)

	stopFirst()
	appendEvents(t, database, feedkit.Events("room", 1)...)
	r.expect(t, "6 created")
	awaitSink(t, standby, sinkRunning, 6)
}

func TestReplayAndRewindWhereTheEndpointOwnsTheCheckpoint(t *testing.T) {
	var endpoint sinkkit.Endpoint
	database := dbtest.SQLitePath(t)
	k, _ := serveSink(t, database, fmt.Sprintf(`{ id: s, kind: grpc, config: { uri: %q } }`, endpoint.Listen(t)))
	appendEvents(t, database, feedkit.Events("room", 3)...)
	awaitSink(t, k, sinkRunning, 3)
	feedkit.Must(t, k.replay(t.Context(), consumer.Range{Until: 1}, nil))
	if endpoint.Position() != 3 {
		t.Errorf("the replay moved the checkpoint to %d", endpoint.Position())
	}
	feedkit.Must(t, k.rewind(t.Context(), 1))
	testkit.Eventually(t, "the sink to catch up again", func() bool { return endpoint.Position() == 3 })
	var got []int64
	for _, e := range endpoint.Events() {
		got = append(got, e.GetPosition())
	}
	if want := []int64{1, 2, 3, 1, 2, 3}; !slices.Equal(got, want) {
		t.Errorf("delivered %v, want %v", got, want)
	}
}

func TestAStoppedSinkStaysStoppedWhenItRegainsItsLease(t *testing.T) {
	r, database := addRecordingKind(t), dbtest.PostgresURL(t)
	k, _ := serveSink(t, database, `{ id: s, kind: record }`)
	feedkit.Must(t, k.rewind(t.Context(), 2))
	awaitSink(t, k, sinkStopped, 2)

	// Once the head has passed the checkpoint, the feed would take it, and events 1 and 2 be skipped.
	appendEvents(t, database, feedkit.Events("room", 3)...)
	dbtest.Exec(t, k.server.db, `update outfeed.sink_leases set holder = 'another', expires = 0`)
	testkit.Eventually(t, "the lease to come back", func() bool {
		var held bool
		k.server.db.Raw(`select exists (select from outfeed.sink_leases where holder <> 'another')`).Scan(&held)
		return held
	})
	awaitSink(t, k, sinkStopped, 2)
	feedkit.Must(t, k.rewind(t.Context(), 0))
	r.expect(t, "1 created", "2 created", "3 created")
}
