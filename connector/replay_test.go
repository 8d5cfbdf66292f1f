package connector_test

import (
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestAReplayResumesAfterARestartWithItsCounts(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		w := newWorld(t, db)
		events := feedkit.Events("room", 4)
		events[1].EntityID = "poison"
		w.append(events...)
		sink := connector.Sink{ID: "s", Kind: "record", DeadLetters: true, From: connector.From{Start: connector.StartNow}}
		w.limit.Store(3)
		first := w.start(sink)
		feedkit.Must(t, first.Replay(t.Context(), "s", connector.Start{}, 0))
		first.awaitReplay(connector.ReplayRunning, 3)
		first.stop()
		w.expect("1 created", "3 created")

		w.limit.Store(0)
		replay := w.start(sink).awaitReplay(connector.ReplayFinished, 4)
		w.expect("4 created")
		if replay.Delivered != 3 || replay.Rejected != 1 || replay.Until != 4 || replay.Error != "" || len(w.replays) != 1 {
			t.Errorf("the replay ended as %+v, under the ids %v", replay, w.replays)
		}
	})
}

func TestAReplayThatFindsALaterHeadCountsUpToIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dbtest.Open(t, dbtest.SQLitePath(t)))
	w.append(feedkit.Events("room", 2)...)
	r := w.idle(connector.Config{Sinks: []connector.Sink{plainSink}})
	feedkit.Must(t, r.Replay(t.Context(), "s", connector.Start{}, 0))
	w.append(feedkit.Events("room", 2)...)

	replay := r.run().awaitReplay(connector.ReplayFinished, 4)
	if replay.Until != 4 || replay.Done != 4 || replay.Total != 4 || replay.Delivered != 4 {
		t.Errorf("got %+v", replay)
	}
}

func TestAReplayCountsTheEventsThatAreAllRejected(t *testing.T) {
	w := onPostgres(t)
	poison := feed.Event{EntityType: "room", EntityID: "poison", Type: "created"}
	w.append(poison, poison)
	r := w.start(connector.Sink{ID: "s", Kind: "record", DeadLetters: true, From: connector.From{Start: connector.StartNow}})
	feedkit.Must(t, r.Replay(t.Context(), "s", connector.Start{}, 0))
	replay := r.awaitReplay(connector.ReplayFailed, 2)
	if replay.Delivered != 0 || replay.Rejected != 2 {
		t.Errorf("the replay ended as %+v", replay)
	}
}

func TestAnyReplicaCancelsAReplay(t *testing.T) {
	w := onPostgres(t)
	w.append(feedkit.Events("room", 3)...)
	w.limit.Store(1)
	sender := w.start(plainSink)
	w.expect("1 created", "2 created", "3 created")
	other := w.idle(connector.Config{Sinks: []connector.Sink{plainSink}})
	feedkit.Must(t, other.Replay(t.Context(), "s", connector.Start{}, 0))
	w.expect("1 created")
	other.await("s", "held up in its replay", func(c connector.Connector) bool { return strings.Contains(c.Replay.Error, "away") })
	err := sender.Replay(t.Context(), "s", connector.Start{}, 1)
	if err == nil || !strings.Contains(err.Error(), "already") {
		t.Errorf("a second replay: %v", err)
	}

	feedkit.Must(t, other.CancelReplay(t.Context(), "s"))
	sender.awaitReplay(connector.ReplayCancelled, 1)
	if other.CancelReplay(t.Context(), "s") == nil {
		t.Error("it was cancelled twice")
	}
	// The sender gets to the next replay only by giving up the one that is held up.
	feedkit.Must(t, other.Replay(t.Context(), "s", connector.Start{}, 1))
	other.awaitReplay(connector.ReplayFinished, 1)
	w.expect("1 created")
}

func TestAReplaysProgressLeavesOutSkippedIDs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dbtest.Open(t, dbtest.SQLitePath(t)))
	w.append(feedkit.Events("room", 2)...)
	r := w.start(plainSink)
	r.awaitState("s", connector.Running, 2)
	feedkit.SkipYear(t, feedkit.Open(t, w.db, feed.Config{Attach: true}), w.db)
	w.append(feedkit.Events("room", 2)...)

	feedkit.Must(t, r.Replay(t.Context(), "s", connector.Start{After: 1}, 0))
	replay := r.await("s", "replayed", func(c connector.Connector) bool { return c.Replay.State == connector.ReplayFinished }).Replay
	if replay.Done != 3 || replay.Total != 3 || replay.Delivered != 3 {
		t.Errorf("got %+v", replay)
	}
}
