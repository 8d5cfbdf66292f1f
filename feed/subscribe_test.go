package feed_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"
	"pgregory.net/rapid"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestNothingIsSkippedBetweenReplayAndTail(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Start(t, db)
		pool, _ := db.DB()
		pool.SetMaxOpenConns(1)
		must(t, f.Append(db, feedkit.Events("old", 3000)...))
		w := follow(t, f, feed.Subscription{MaxBatchEvents: 100})
		var events []feed.Event
		for range 60 {
			must(t, f.Append(db, feedkit.Events("new", 10)...))
			events = append(events, w.next().Events...)
		}
		expectIDs(t, append(events, w.through(3600)...), feedkit.Range(1, 3600)...)
		if !w.last.CaughtUp {
			t.Error("the last batch is not caught up")
		}
	})
}

func TestStalledSubscriberHoldsNothingUp(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Start(t, db)
		stalled, brisk := follow(t, f, feed.Subscription{}), follow(t, f, feed.Subscription{})
		large := paid("1")
		large.Payload = make([]byte, 1<<20)
		for i := range int64(24) { // more than the buffer holds
			must(t, f.Append(db, large))
			expectIDs(t, brisk.through(i+1), i+1)
		}
		pool, _ := db.DB()
		testkit.Eventually(t, "a moment with no connection in use", func() bool { return pool.Stats().InUse == 0 })
		expectIDs(t, stalled.through(24), feedkit.Range(1, 24)...)
	})
}

func TestCaughtUpSubscribersNeedNoQuery(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{ReplayConnections: 1})
	feedkit.Run(t, f)
	var followers []*follower
	for range 50 {
		followers = append(followers, follow(t, f, feed.Subscription{}))
	}
	defer feed.HoldReads(f)()
	must(t, f.Append(db, paid("1")))
	for _, w := range followers {
		expectIDs(t, w.through(1), 1)
	}
	short, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := f.Get(short, 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a read beyond the readers' share: %v", err)
	}
}

func TestStuckResolverStopsNoReplay(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{ReplayConnections: 1})
	must(t, f.Append(db, paid("1")))
	f.Resolve("order", state.Func(func(context.Context, []state.Key) ([]state.Entity, error) {
		events, _ := replay(t, f, feed.Subscription{}) // while this call holds the only share for state
		expectIDs(t, events, 1)
		return nil, nil
	}))
	_, err := f.States(t.Context(), []feed.Event{paid("1")})
	must(t, err)
}

func TestCaughtUpIsReachedWithStateUnderSteadyWrites(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{})
	must(t, f.Append(db, paid("1")))
	f.Resolve("order", state.Func(func(context.Context, []state.Key) ([]state.Entity, error) { return nil, f.Append(db, paid("1")) }))
	if b := follow(t, f, feed.Subscription{State: true}).next(); !b.CaughtUp || b.Position != 1 {
		t.Errorf("got %+v", b)
	}
}

func TestLargeStatesAreReadInParts(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		dbtest.Exec(t, db, "create table docs (id bigint primary key, body text)")
		must(t, f.Track(t.Context(), "docs", feed.Table{Type: "doc", Columns: []string{"body"}}))
		for id := range 8 {
			must(t, db.Exec("insert into docs values (?, ?)", id, strings.Repeat("x", 900_000)).Error)
		}
		all, _ := replay(t, f, feed.Subscription{State: true})
		if _, err := f.States(t.Context(), all); len(all) != 8 || !errors.Is(err, feed.ErrLimit) {
			t.Errorf("replayed %d events, whose states together give %v", len(all), err)
		}
	})
}

func TestCursorAdvancesWithoutEvents(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Start(t, db)
		rare := feed.Subscription{Filter: feed.Filter{Types: []string{"rare"}}, Heartbeat: 50 * time.Millisecond}
		w := follow(t, f, rare)
		if !w.last.CaughtUp || !w.next().CaughtUp {
			t.Error("an empty feed is not caught up")
		}
		must(t, f.Append(db, feedkit.Events("common", 500)...))
		expectIDs(t, w.through(500))

		rare.Heartbeat = time.Minute
		late := follow(t, f, rare)
		if b := late.next(); !b.CaughtUp || b.Position != 500 {
			t.Errorf("got %+v", b)
		}
	})
}

func TestStartFromNowIsResumable(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		must(t, f.Append(db, paid("committed, but not numbered")))
		_, cursor := replay(t, f, feed.Subscription{Start: feed.Start{Now: true}})
		must(t, f.Append(db, paid("2")))
		events, err := resume(t, feedkit.Open(t, db, feed.Config{}), cursor)
		must(t, err)
		expectIDs(t, events, 2)
	})
}

func TestSubscriptionsMatchTheirDefinition(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		buffered := feedkit.Start(t, db)
		w := follow(t, buffered, feed.Subscription{}) // makes that feed buffer, unlike the other
		types := []string{"a", "b", "c", "d"}
		for i := range 40 {
			must(t, buffered.Append(db, feed.Event{EntityType: types[i*i%7%3], EntityID: fmt.Sprint(i % 4), Type: "x", TenantID: types[i%2]}))
		}
		all := w.through(40)
		feeds := []*feed.Feed{buffered, feedkit.Open(t, db, feed.Config{Attach: true})}
		start := rapid.OneOf(rapid.Just(feed.Start{Now: true}), rapid.Map(rapid.Int64Range(0, 40), func(id int64) feed.Start { return feed.Start{After: id} }))
		some := rapid.SliceOfN(rapid.SampledFrom(types), 0, 3)
		testkit.Check(t, func(rt *rapid.T) {
			s := feed.Subscription{
				Filter:         feed.Filter{Types: some.Draw(rt, "types"), Tenants: some.Draw(rt, "tenants")},
				Start:          start.Draw(rt, "start"),
				TypeStarts:     rapid.MapOf(rapid.SampledFrom(types), start).Draw(rt, "starts"),
				Since:          all[rapid.IntRange(0, 20).Draw(rt, "since")].Time,
				Until:          rapid.Int64Range(0, 45).Draw(rt, "until"),
				MaxBatchEvents: rapid.IntRange(0, 5).Draw(rt, "batch"),
			}
			want := slices.DeleteFunc(slices.Clone(all), func(e feed.Event) bool {
				from, own := s.TypeStarts[e.EntityType]
				if !own {
					from = s.Start
				}
				return from.Now || e.ID <= from.After || !s.Filter.Match(&e) || e.Time.Before(s.Since) || s.Until > 0 && e.ID > s.Until
			})
			for i, f := range feeds {
				if got, _, err := feedkit.Replay(t.Context(), f, s); err != nil || !slices.Equal(feedkit.IDs(got), feedkit.IDs(want)) {
					rt.Fatalf("feed %d: got %v (%v), want %v", i, feedkit.IDs(got), err, feedkit.IDs(want))
				}
			}
		})
	})
}

func TestBatchesAreBoundedInBytes(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		events := feedkit.Events("doc", 200)
		for i := range events {
			events[i].Payload = []byte(`"` + strings.Repeat("x", i*i) + `"`)
		}
		must(t, f.Append(db, events...))
		next := int64(1)
		must(t, f.Subscribe(t.Context(), feed.Subscription{UntilHead: true, State: true, MaxBatchBytes: 50_000}, func(b feed.Batch) error {
			size := 0
			for i, e := range b.Events {
				if e.ID != next || string(b.States[i].JSON) != string(events[e.ID-1].Payload) {
					t.Errorf("event %d, or its state, is not %d's", e.ID, next)
				}
				next, size = next+1, size+len(e.Payload)+len(b.States[i].JSON)
			}
			if size > 50_000 && len(b.Events) > 1 {
				t.Errorf("a batch of %d events has %d bytes", len(b.Events), size)
			}
			return nil
		}))
		if next != 201 {
			t.Errorf("stopped before event %d", next)
		}
	})
}

func TestBadSubscriptionsAreRefused(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Open(t, db, feed.Config{MaxSubscribers: 1})
	for _, c := range []struct {
		s    feed.Subscription
		want error
		text string
	}{
		{feed.Subscription{Start: feed.Start{After: -1}}, feed.ErrInvalidRequest, "-1"},
		{feed.Subscription{Until: -1}, feed.ErrInvalidRequest, "-1"},
		{feed.Subscription{Start: feed.Start{After: 1, Now: true}}, feed.ErrInvalidRequest, "only one"},
		{feed.Subscription{Start: feed.Start{After: 1}}, feed.ErrBeyondHead, "the head is 0"},
		{feed.Subscription{Start: feed.Start{Cursor: "42"}}, feed.ErrBadCursor, `"42"`},
		{feed.Subscription{Filter: feed.Filter{Types: []string{"*"}}}, feed.ErrInvalidRequest, "name none"},
		{feed.Subscription{Filter: feed.Filter{Tenants: []string{"\x00"}}}, feed.ErrInvalidRequest, "tenants"},
		{feed.Subscription{Filter: feed.Filter{Types: slices.Repeat([]string{"t"}, 257)}}, feed.ErrLimit, "the limit is 256"},
		{feed.Subscription{MaxBatchEvents: 4097}, feed.ErrLimit, "4096"},
		{feed.Subscription{MaxBatchBytes: 1<<20 + 1}, feed.ErrLimit, "1048576"},
		{feed.Subscription{Heartbeat: time.Millisecond}, feed.ErrLimit, "50ms"},
	} {
		if _, _, err := feedkit.Replay(t.Context(), f, c.s); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v, want %v with %s", err, c.want, c.text)
		}
	}
	follow(t, f, feed.Subscription{})
	if _, _, err := feedkit.Replay(t.Context(), f, feed.Subscription{}); !errors.Is(err, feed.ErrTooManySubscribers) {
		t.Errorf("a second subscriber: %v", err)
	}
}

func TestEndOfRunEndsSubscriptionsButNotAppends(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		stop := feedkit.Run(t, f)
		w := follow(t, f, feed.Subscription{})
		must(t, f.Ready(t.Context()))
		stop()
		if _, err := w.drain(); !errors.Is(err, feed.ErrUnavailable) || f.Ready(t.Context()) == nil || f.Run(t.Context()) == nil {
			t.Errorf("after Run: %v", err)
		}
		must(t, f.Append(db, paid("1")))
		events, _ := replay(t, feedkit.Open(t, db, feed.Config{}), feed.Subscription{})
		expectIDs(t, events, 1)
	})
}

func TestRunRidesOutTheDatabase(t *testing.T) {
	server := dbtest.StartServer(t)
	db := dbtest.Open(t, server.URL)
	f := feedkit.Start(t, db)
	must(t, f.Append(db, paid("1")))
	w := follow(t, f, feed.Subscription{Heartbeat: 50 * time.Millisecond})
	w.through(1)
	server.Stop()
	if _, err := w.drain(); !errors.Is(err, feed.ErrUnavailable) || f.Ready(t.Context()) == nil {
		t.Errorf("with the database down: %v", err)
	}
	server.Start()
	testkit.Eventually(t, "an append", func() bool { return f.Append(db, paid("2")) == nil })
	testkit.Eventually(t, "Run to number it", func() bool {
		var n int
		return db.Raw("select count(*) from outfeed.events").Scan(&n).Error == nil && n == 2
	})
	events, err := resume(t, f, w.last.Cursor)
	must(t, err)
	expectIDs(t, events, feedkit.Ranked(t, f, 2, 2)...)
}

// Reading ahead guesses from one page where the next will end. Here the guesses go wrong in each way.
func TestLongReplayWithChangingDensity(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{})
	const n = 200_000
	dbtest.Exec(t, db, `insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, payload)
		select n, now(), now(), case when n between 60000 and 120000 and n % 5 > 0 then 'other' else 'wanted' end, n, 'x',
			case when n = 170000 then repeat('x', 5000)::bytea end
		from generate_series(1, 200000) n`)
	got, _ := replay(t, f, feed.Subscription{Filter: feed.Filter{Types: []string{"wanted"}}})
	expectIDs(t, got, slices.DeleteFunc(feedkit.Range(1, n), func(id int64) bool { return id >= 60000 && id <= 120000 && id%5 > 0 })...)
	for _, e := range got {
		if e.EntityID != fmt.Sprint(e.ID) || (len(e.Payload) == 5000) != (e.ID == 170000) {
			t.Fatalf("event %d is of entity %s, with %d bytes", e.ID, e.EntityID, len(e.Payload))
		}
	}
}

func TestOmittedPayloadsComeNeitherFromMemoryNorWithState(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		events := feedkit.Events("note", 4)
		for i := range events {
			events[i].Payload, events[i].ContentType, events[i].Metadata = []byte(`{"n":1}`), "application/json", map[string]string{"k": "v"}
		}
		must(t, f.Append(db, events[:2]...))
		_, err := f.Describe(t.Context()) // with no subscriber, these stay out of memory
		must(t, err)
		feedkit.Run(t, f)
		followers := []*follower{follow(t, f, feed.Subscription{OmitPayloads: true}), follow(t, f, feed.Subscription{OmitPayloads: true, State: true})}
		must(t, f.Append(db, events[2:]...))
		for kind, w := range followers {
			for w.last.Position < 4 {
				b := w.next()
				for i, e := range b.Events {
					if e.Payload != nil || e.ContentType != "" || e.Metadata != nil {
						t.Errorf("follower %d got %+v", kind, e)
					}
					if kind == 1 && string(b.States[i].JSON) != `{"n":1}` {
						t.Errorf("the state of event %d is %s", e.ID, b.States[i].JSON)
					}
				}
			}
		}
	})
}
