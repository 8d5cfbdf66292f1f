package feed_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) {
	// GORM never ends the goroutine of its PrepareStmt cache.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"))
}

var must = feedkit.Must

// follower is a subscription that waits in its handler until the test takes each batch.
type follower struct {
	t       *testing.T
	batches chan feed.Batch
	err     error // once batches is closed
	last    feed.Batch
}

// follow returns once the subscription's start is fixed.
func follow(t *testing.T, f *feed.Feed, s feed.Subscription) *follower {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	w := &follower{t: t, batches: make(chan feed.Batch)}
	go func() {
		defer close(w.batches)
		w.err = f.Subscribe(ctx, s, func(b feed.Batch) error {
			b.Events = slices.Clone(b.Events)
			w.batches <- b
			return nil
		})
	}()
	t.Cleanup(func() { cancel(); _, _ = w.drain() })
	if first := w.next(); len(first.Events) > 0 {
		t.Fatal("the first batch has events")
	}
	return w
}

func (w *follower) next() feed.Batch {
	w.t.Helper()
	select {
	case b, ok := <-w.batches:
		if !ok {
			w.t.Fatalf("the subscription ended: %v", w.err)
		}
		w.last = b
	case <-time.After(testkit.Patience):
		w.t.Fatal("no batch came")
	}
	return w.last
}

// through returns the events up to a position.
func (w *follower) through(position int64) (events []feed.Event) {
	w.t.Helper()
	for w.last.Position < position {
		events = append(events, w.next().Events...)
	}
	return events
}

// drain returns the remaining events and how the subscription ended.
func (w *follower) drain() (events []feed.Event, err error) {
	for b := range w.batches {
		events, w.last = append(events, b.Events...), b
	}
	return events, w.err
}

func replay(t *testing.T, f *feed.Feed, s feed.Subscription) ([]feed.Event, string) {
	t.Helper()
	events, cursor, err := feedkit.Replay(t.Context(), f, s)
	must(t, err)
	return events, cursor
}

func resume(t *testing.T, f *feed.Feed, cursor string) ([]feed.Event, error) {
	events, _, err := feedkit.Replay(t.Context(), f, feed.Subscription{Start: feed.Start{Cursor: cursor}})
	return events, err
}

func expectIDs(t *testing.T, events []feed.Event, want ...int64) {
	t.Helper()
	if got := feedkit.IDs(events); !slices.Equal(got, want) {
		t.Fatalf("got %d events %v…, want %d %v…", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

// backdate makes the numbered events up to an id two days older.
func backdate(t *testing.T, f *feed.Feed, db *gorm.DB, through int64) {
	t.Helper()
	_, err := f.Describe(t.Context())
	must(t, err)
	update := "update outfeed.events set time = time - interval '48 hours', high_time = high_time - interval '48 hours' where id <= ?"
	if db.Name() == "sqlite" {
		update = "update outfeed_events set time = time - 172800000000, high_time = high_time - 172800000000 where id <= ?"
	}
	must(t, db.Exec(update, through).Error)
}
