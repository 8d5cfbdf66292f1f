package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var errPaused = errors.New("paused")

// world is a producer under retention, with a reader and a mirror that each run only when told to.
type world struct {
	*pair
	rapid *rapid.T
	// all is every event that the feed has had, whether or not it was pruned since.
	all []feed.Event

	cursor   string
	position int64
	// began is the head at which the reader last started from 0.
	began int64

	expiries, resyncs int
}

func (w *world) must(err error) {
	if err != nil {
		w.rapid.Fatal(err)
	}
}

func (w *world) events(after int64) []feed.Event {
	events, _, err := feedkit.Replay(w.Context(), w.feed, feed.Subscription{})
	w.must(err)
	return slices.DeleteFunc(events, func(e feed.Event) bool { return e.ID <= after })
}

func (w *world) write() {
	id, tenant := rapid.IntRange(1, 5).Draw(w.rapid, "id"), rapid.SampledFrom([]string{"a", "b"}).Draw(w.rapid, "tenant")
	switch rapid.SampledFrom([]string{"put", "put", "move", "delete", "delete", "append"}).Draw(w.rapid, "write") {
	case "put":
		w.must(w.source.Exec(`insert into items values (?, ?, ?) on conflict (id) do update set name = excluded.name`,
			id, tenant, fmt.Sprint(rapid.IntRange(0, 99).Draw(w.rapid, "name"))).Error)
	case "move":
		w.must(w.source.Exec(`update items set org = case org when 'a' then 'b' else 'a' end where id = ?`, id).Error)
	case "delete":
		w.must(w.source.Exec(`delete from items where id = ?`, id).Error)
	case "append":
		w.must(w.feed.Append(w.source, feed.Event{EntityType: "item", EntityID: fmt.Sprint(id), TenantID: tenant, Type: "viewed"}))
	}
}

func (w *world) record() { w.all = append(w.all, w.events(int64(len(w.all)))...) }

func (w *world) prune() {
	w.record()
	w.expire()
}

// read takes up to some events. It must get every one that is kept, and may miss no entity's last word
// and no appended event without an error, unless it was dropped by age and is from before its start.
func (w *world) read(most int) {
	w.record()
	kept := w.events(w.position)
	if w.cursor == "" {
		w.began = w.head()
	}
	from := w.position
	var got []feed.Event
	s := feed.Subscription{Start: feed.Start{Cursor: w.cursor}, UntilHead: true, MaxBatchEvents: 1}
	err := w.feed.Subscribe(w.Context(), s, func(b feed.Batch) error {
		if got, w.cursor, w.position = append(got, b.Events...), b.Cursor, b.Position; len(got) >= most {
			return errPaused
		}
		return nil
	})
	if errors.Is(err, feed.ErrExpired) {
		if len(kept) == len(w.all[from:]) {
			w.rapid.Fatalf("the reader at %d expired, though it lost nothing: %v", from, err)
		}
		w.cursor, w.position = "", 0
		w.expiries++
		return
	} else if !errors.Is(err, errPaused) {
		w.must(err)
	}
	ids := feedkit.IDs(got)
	// The feed's memory may still serve an event that compaction has removed, so there can be more.
	missed := slices.DeleteFunc(feedkit.IDs(kept), func(id int64) bool { return id > w.position || slices.Contains(ids, id) })
	if len(missed) > 0 || !slices.IsSorted(ids) || len(slices.Compact(append([]int64{from}, ids...))) != len(ids)+1 {
		w.rapid.Fatalf("from %d to %d the reader got %v, and missed %v", from, w.position, ids, missed)
	}
	for _, e := range w.all[from:w.position] {
		superseded := e.Type != "viewed" && slices.ContainsFunc(w.all[e.ID:], func(n feed.Event) bool {
			return n.Type != "viewed" && n.EntityID == e.EntityID && n.TenantID == e.TenantID
		})
		agedOut := (e.Type == "deleted" || e.Type == "viewed") && e.ID <= w.began
		if !slices.Contains(ids, e.ID) && !superseded && !agedOut {
			w.rapid.Fatalf("the reader missed %+v without an error", e)
		}
	}
}

// pausable lets a mirror be stopped after any batch.
type pausable struct {
	consumer.Sink
	after func(consumer.Batch) (stop bool)
}

func (s pausable) Apply(ctx context.Context, b consumer.Batch) error {
	err := s.Sink.Apply(ctx, b)
	if err != nil || s.after(b) {
		return consumer.Permanent(errors.Join(errPaused, err))
	}
	return nil
}

// mirror runs the mirror for some batches, or until it has caught up, and says whether it has.
func (w *world) mirror(batches int) (caughtUp bool) {
	err := consumer.Run(w.Context(), w.conn, w.config, pausable{w.sink(), func(b consumer.Batch) bool {
		if b.Restart {
			w.resyncs++
		}
		batches--
		caughtUp = endsCut(b)
		return batches == 0 || caughtUp
	}})
	if err == nil || err.Error() != `consumer "copy": paused` {
		w.rapid.Fatalf("the mirror ended with %v", err)
	}
	return caughtUp
}

func (w *world) compare() {
	if got, want := lines(w, w.copy, itemLines), lines(w, w.source, itemLines); !slices.Equal(got, want) {
		w.rapid.Fatalf("the mirror has caught up with %q, want %q", got, want)
	}
}

func TestResumableAndConvergentUnderRetention(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.config.Logger, p.config.MaxBackoff = slog.New(slog.DiscardHandler), time.Millisecond
		// The cases follow one another in one world, which makes a long history of short ones.
		w := &world{pair: p}
		testkit.Check(p.T, func(t *rapid.T) {
			w.rapid = t
			for range rapid.IntRange(2, 8).Draw(t, "steps") {
				switch rapid.SampledFrom([]string{"write", "write", "prune", "read", "mirror"}).Draw(t, "step") {
				case "write":
					for range rapid.IntRange(1, 4).Draw(t, "writes") {
						w.write()
					}
				case "prune":
					w.prune()
				case "read":
					w.read(rapid.IntRange(1, 30).Draw(t, "events"))
				case "mirror":
					if w.mirror(rapid.IntRange(1, 4).Draw(t, "batches")) {
						w.compare()
					}
				}
			}
		})
		p.start()
		p.converges()
		if p.Logf("%d events, %d expiries, %d resyncs", len(w.all), w.expiries, w.resyncs); w.expiries == 0 || w.resyncs == 0 {
			p.Error("retention never overtook the reader or the mirror, so the property was not tried")
		}
	})
}
