package connector_test

import (
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/grpcsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestASinkFiltersRenamesAndSetsAside(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dbtest.Open(t, dbtest.SQLitePath(t)))
	r := w.start(connector.Sink{
		ID: "s", Kind: "record", DeadLetters: true, From: connector.From{Types: []string{"room", "guest"}},
		Rename: map[string]string{"created": "V1.Created", "room.created": "V1.RoomAdded", "V1.Created": "twice"},
	})
	w.append(
		feed.Event{EntityType: "room", EntityID: "1", Type: "created"},
		feed.Event{EntityType: "other", EntityID: "1", Type: "created"},
		feed.Event{EntityType: "guest", EntityID: "poison", Type: "created"},
		feed.Event{EntityType: "guest", EntityID: "1", Type: "created"},
		feed.Event{EntityType: "guest", EntityID: "1", Type: "left"})
	w.expect("1 V1.RoomAdded", "4 V1.Created", "5 left")
	sink := r.awaitState("s", connector.Running, 5)
	if !strings.Contains(sink.LastError, "event 3") || sink.DeadLetters != 1 {
		t.Errorf("the sink is %+v", sink)
	}
	letters, _, err := r.DeadLetters(t.Context(), "s", 0, 10)
	if err != nil || len(letters) != 1 || letters[0].EventType != "created" {
		t.Errorf("dead letters %+v, %v", letters, err)
	}
}

func TestAStandbyReplaysRewindsAndTakesOver(t *testing.T) {
	w := onPostgres(t)
	first := w.start(plainSink)
	w.append(feedkit.Events("room", 3)...)
	w.expect("1 created", "2 created", "3 created")
	first.awaitState("s", connector.Running, 3)

	standby := w.start(plainSink)
	feedkit.Must(t, standby.Replay(t.Context(), "s", connector.Start{After: 1}, 2))
	w.expect("2 created")
	standby.rewind(2)
	w.expect("3 created")
	first.awaitState("s", connector.Running, 3)

	first.stop()
	w.append(feedkit.Events("room", 1)...)
	w.expect("4 created")
	standby.awaitState("s", connector.Running, 4)
}

func TestReplayAndRewindWhereTheEndpointOwnsTheCheckpoint(t *testing.T) {
	w := onPostgres(t)
	var endpoint sinkkit.Endpoint
	r := w.start(connector.Sink{ID: "s", Kind: "grpc", Config: grpcsink.Config{Endpoint: connector.Endpoint{URI: []string{endpoint.Listen(t)}}}})
	w.append(feedkit.Events("room", 3)...)
	r.awaitState("s", connector.Running, 3)
	replay, err := r.ReplayHere(t.Context(), "s", connector.Start{}, 1, nil)
	if err != nil || replay.Delivered != 1 || endpoint.Position() != 3 {
		t.Errorf("the replay ended as %+v with %v, and left the checkpoint at %d", replay, err, endpoint.Position())
	}
	r.rewind(1)
	testkit.Eventually(t, "the sink to catch up again", func() bool { return endpoint.Position() == 3 })
	var got []int64
	for _, e := range endpoint.Events() {
		got = append(got, e.GetPosition())
	}
	want := []int64{1, 2, 3, 1, 2, 3}
	if !slices.Equal(got, want) {
		t.Errorf("delivered %v, want %v", got, want)
	}
}

func TestAStopHoldsOnEveryReplicaUntilTheCheckpointMoves(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		w := newWorld(t, db)
		w.reset(2)
		first := w.start(plainSink)
		first.awaitState("s", connector.Stopped, 2)
		first.stop()

		// Once the head has passed the checkpoint, the feed would take it, and events 1 and 2 be skipped.
		w.append(feedkit.Events("room", 3)...)
		opens := w.opened("s").Load()
		second := w.start(plainSink)
		testkit.Eventually(t, "the second replica's turn", func() bool { return w.opened("s").Load() > opens })
		feedkit.Must(t, second.Replay(t.Context(), "s", connector.Start{}, 1))
		second.awaitReplay(connector.ReplayFinished, 1)
		w.expect("1 created")
		sink := second.awaitState("s", connector.Stopped, 2)
		if !strings.Contains(sink.LastError, "beyond the head") {
			t.Errorf("it stopped with %q", sink.LastError)
		}

		w.reset(0)
		w.expect("1 created", "2 created", "3 created")
		second.awaitState("s", connector.Running, 3)
	})
}

func TestARewindToTheRefusedCheckpointEndsAStop(t *testing.T) {
	w := onPostgres(t)
	w.reset(2)
	r := w.start(plainSink)
	r.awaitState("s", connector.Stopped, 2)
	w.append(feedkit.Events("room", 3)...)
	r.rewind(2)
	w.expect("3 created")
}

func TestASinkDoesNotStandByForAnotherWithItsID(t *testing.T) {
	w := onPostgres(t)
	first := w.start(connector.Sink{ID: "s", Kind: "record", From: connector.From{Types: []string{"room"}}})
	w.append(append(feedkit.Events("guest", 1), feedkit.Events("room", 1)...)...)
	w.expect("2 created")
	first.awaitState("s", connector.Running, 2)

	second := w.start(connector.Sink{ID: "s", Kind: "record", From: connector.From{Types: []string{"guest"}}})
	refused := func(want string) {
		second.await("s", "refused", func(c connector.Connector) bool {
			return c.State == connector.Stopped && strings.Contains(c.LastError, want)
		})
	}
	refused("a name of its own")
	first.stop()
	refused("reset the checkpoint")
	second.rewind(0)
	w.expect("1 created")
}
