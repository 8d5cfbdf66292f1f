package feed_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// compactUsers ages the events up to an id, and prunes.
func compactUsers(t *testing.T, f *feed.Feed, db *gorm.DB, through int64) {
	t.Helper()
	backdate(t, f, db, through)
	_, err := f.Prune(t.Context())
	must(t, err)
}

func trackUsers(t *testing.T, f *feed.Feed, db *gorm.DB) {
	t.Helper()
	dbtest.Exec(t, db, `create table users (id bigint primary key, name text)`)
	must(t, f.Track(t.Context(), "users", feed.Table{Type: "user", Columns: []string{"id", "name"}}))
}

func only(eventTypes ...string) feed.Filter { return feed.Filter{EventTypes: eventTypes} }

func TestCompactionOfATrackedTypeKeepsAppendedEvents(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{Retention: []feed.Retention{{Type: "user", CompactAfter: time.Hour}}})
		trackUsers(t, f, db)
		dbtest.Exec(t, db, `insert into users values (1, 'a')`)
		_, cursor := replay(t, f, feed.Subscription{Filter: only("placed")})
		must(t, f.Append(db, events("user 1 placed")...))
		dbtest.Exec(t, db, `update users set name = 'b'`)
		must(t, f.Append(db, events("user 1 placed")...))
		compactUsers(t, f, db, 4)
		kept, _ := replay(t, f, feed.Subscription{})
		expectIDs(t, kept, 2, 3, 4)

		dbtest.Exec(t, db, `update users set name = 'c'`) // supersedes an event that pruning has passed
		compactUsers(t, f, db, 4)
		kept, _ = replay(t, f, feed.Subscription{})
		expectIDs(t, kept, 2, 4, 5)
		placed, _ := replay(t, f, feed.Subscription{Filter: only("placed"), Start: feed.Start{Cursor: cursor}})
		expectIDs(t, placed, 2, 4)
	})
}

func TestAppendedEventsOfATrackedTypeAreDroppedByAge(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		trackUsers(t, f, db)
		dbtest.Exec(t, db, `insert into users values (1, 'a'), (2, 'b')`)
		must(t, f.Append(db, events("user 1 placed", "user 2 placed")...))
		dbtest.Exec(t, db, `delete from users where id = 2`)
		must(t, f.Append(db, events("user 1 placed")...))
		_, amongRows := replay(t, f, feed.Subscription{Until: 1})
		_, amongPlaced := replay(t, f, feed.Subscription{Filter: only("placed"), Until: 3})
		backdate(t, f, db, 5)
		prune(t, f, 1, 3, 0)

		// A replay of the rows outlasts the drops, or that of a large table would never end.
		rest, err := resume(t, f, amongRows)
		must(t, err)
		expectIDs(t, rest, 6)
		for name, s := range map[string]feed.Subscription{
			"resuming":             {Start: feed.Start{After: 3}},
			"a replay of the same": {Start: feed.Start{Cursor: amongPlaced}, Filter: only("placed")},
		} {
			if _, _, err := feedkit.Replay(t.Context(), f, s); !errors.Is(err, feed.ErrExpired) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})
}

func TestCompactionExpiresOnlyThoseWhoPickWhatItRemoved(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		must(t, f.Append(db, events("user 9 created a")...))
		_, caughtUp := replay(t, f, feed.Subscription{})
		must(t, f.Append(db, events("user 1 created a", "user 1 updated a", "user 2 paid b", "user 2 shipped b")...))
		_, midway := replay(t, f, feed.Subscription{Until: 1})
		compactUsers(t, f, db, 5)
		after := func(id int64) feed.Start { return feed.Start{After: id} }
		for name, c := range map[string]struct {
			start   feed.Start
			filter  feed.Filter
			expired bool
		}{
			"by cursor":                     {feed.Start{Cursor: caughtUp}, only("created"), true},
			"by id":                         {after(1), only("created", "updated"), true},
			"an event type of the host's":   {after(3), only("paid"), true},
			"past the removed event":        {after(2), only("created"), false},
			"an event type that was kept":   {after(1), only("updated", "shipped"), false},
			"every event type":              {after(1), feed.Filter{}, false},
			"another tenant":                {after(1), feed.Filter{EventTypes: []string{"created"}, Tenants: []string{"b"}}, false},
			"another entity type":           {after(1), feed.Filter{EventTypes: []string{"created"}, Types: []string{"log"}}, false},
			"a new replay":                  {feed.Start{}, only("created"), false},
			"a replay that began after all": {feed.Start{Cursor: midway}, only("created"), false},
		} {
			_, _, err := feedkit.Replay(t.Context(), f, feed.Subscription{Start: c.start, Filter: c.filter})
			if errors.Is(err, feed.ErrExpired) != c.expired || !c.expired && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

// overtakenUsers is more than a reader reads ahead of a handler that has stalled at its first events.
const overtakenUsers = 2500

// stallAndCompact starts a subscription over many users, and while it is stalled compacts away the last ten events.
func stallAndCompact(t *testing.T, db *gorm.DB, s feed.Subscription) (f *feed.Feed, w *follower, read []feed.Event) {
	f = feedkit.Open(t, db, policies)
	must(t, f.Append(db, feedkit.Events("user", overtakenUsers)...))
	w = follow(t, f, s)
	read = w.next().Events
	for id := overtakenUsers - 9; id <= overtakenUsers; id++ {
		must(t, f.Append(db, events(fmt.Sprint("user ", id, " updated"))...))
	}
	compactUsers(t, f, db, overtakenUsers)
	must(t, f.Append(db, events("user 1 updated")...))
	return f, w, read
}

func TestAReplayToTheHeadOutlastsCompaction(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f, w, read := stallAndCompact(t, db, feed.Subscription{UntilHead: true})
		stalled := w.last
		want := slices.Concat(feedkit.Range(1, overtakenUsers-10), feedkit.Range(overtakenUsers+1, overtakenUsers+10))
		rest, err := w.drain()
		must(t, err)
		expectIDs(t, append(read, rest...), want...)

		resumed, _ := replay(t, f, feed.Subscription{Start: feed.Start{Cursor: stalled.Cursor}, FirstHead: overtakenUsers})
		expectIDs(t, resumed, append(want[len(read):], overtakenUsers+11)...)
	})
}

func TestAReadToAnIDExpiresWhenCompactionOvertakesIt(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f, w, _ := stallAndCompact(t, db, feed.Subscription{Start: feed.Start{After: 1}, Until: overtakenUsers})
		stalled := w.last
		if _, err := w.drain(); !errors.Is(err, feed.ErrExpired) {
			t.Errorf("got %v", err)
		}
		again := feed.Subscription{Start: feed.Start{Cursor: stalled.Cursor}, Until: overtakenUsers}
		if _, _, err := feedkit.Replay(t.Context(), f, again); !errors.Is(err, feed.ErrExpired) {
			t.Errorf("resumed: %v", err)
		}
		again.Until += 10 // far enough for the events that were kept
		replay(t, f, again)
		kept, _ := replay(t, f, feed.Subscription{Start: feed.Start{After: 1}, Until: overtakenUsers})
		expectIDs(t, kept, feedkit.Range(2, overtakenUsers-10)...)
	})
}

func TestCompactionExpiresAFilteredReaderInMidStream(t *testing.T) {
	_, w, _ := stallAndCompact(t, dbtest.Open(t, dbtest.SQLitePath(t)), feed.Subscription{Start: feed.Start{After: 1}, Filter: only("created")})
	for b := range w.batches {
		if b.Position >= overtakenUsers {
			t.Fatal("the reader passed the removed events")
		}
	}
	if !errors.Is(w.err, feed.ErrExpired) {
		t.Errorf("got %v", w.err)
	}
}

func TestAResumedReplayKeepsItsFirstHead(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Open(t, db, policies)
	must(t, f.Append(db, events("user 1 created", "user 1 updated", "user 2 created", "user 3 created")...))
	compactUsers(t, f, db, 4)
	for _, start := range []feed.Start{{}, {After: 1}} {
		d, err := f.Describe(t.Context())
		must(t, err)
		_, cursor := replay(t, f, feed.Subscription{Start: start, Until: 2})
		must(t, f.Append(db, events("log 1 x")...))
		rest, _ := replay(t, f, feed.Subscription{Start: feed.Start{Cursor: cursor}, FirstHead: d.Head})
		expectIDs(t, rest, feedkit.Range(3, d.Head)...)
	}
}
