package feed_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var policies = feed.Config{Retention: []feed.Retention{
	{Type: "user", CompactAfter: time.Hour, DeleteAfter: 2 * time.Hour},
	{Type: "log", DeleteAfter: time.Hour},
}}

// events parses "type id eventType [tenant]" lines.
func events(lines ...string) (all []feed.Event) {
	for _, line := range lines {
		words := append(strings.Fields(line), "")
		all = append(all, feed.Event{EntityType: words[0], EntityID: words[1], Type: words[2], TenantID: words[3]})
	}
	return all
}

// prune checks that the dry run and the real one both count want: compacted and expired users, and expired logs.
func prune(t *testing.T, f *feed.Feed, want ...int64) {
	t.Helper()
	dry, err := f.Prunable(t.Context())
	must(t, err)
	done, err := f.Prune(t.Context())
	must(t, err)
	if got := []int64{done[0].Compacted, done[0].Expired, done[1].Expired}; !slices.Equal(dry, done) || !slices.Equal(got, want) {
		t.Fatalf("the dry run counted %v and pruning %v, want %v", dry, done, want)
	}
}

func TestCompactionKeepsEveryLiveEntity(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		must(t, f.Append(db, events(
			"user 1 created a", "user 1 updated a", "user 1 created b", // the same id in two tenants
			"user 2 created a", "user 2 deleted a", "other 1 created a", "other 1 updated a", "user 3 created a",
			"user 3 updated a", "user 3 updated a", "user 4 deleted a", // young
		)...))
		backdate(t, f, db, 8)
		prune(t, f, 3, 1, 0)
		kept, _ := replay(t, f, feed.Subscription{})
		expectIDs(t, kept, 2, 3, 6, 7, 9, 10, 11)
		prune(t, f, 0, 0, 0)

		must(t, f.Append(db, events("user 1 updated a")...)) // supersedes an event that pruning has passed
		prune(t, f, 1, 0, 0)
		kept, _ = replay(t, f, feed.Subscription{})
		expectIDs(t, kept, 3, 6, 7, 9, 10, 11, 12)
	})
}

func TestFloorsExpireOnlyThoseWhoLostSomething(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		_, fromEmpty := replay(t, f, feed.Subscription{})
		must(t, f.Append(db, events("other 1 x", "log 1 x a", "log 2 x b", "other 2 x", "log 3 x a", "log 4 x a")...))
		backdate(t, f, db, 5)
		prune(t, f, 0, 0, 3)
		for name, c := range map[string]struct {
			s       feed.Subscription
			expired bool
		}{
			"below the floor":        {feed.Subscription{Start: feed.Start{After: 4}}, true},
			"at the floor":           {feed.Subscription{Start: feed.Start{After: 5}}, false},
			"caught up at 0":         {feed.Subscription{Start: feed.Start{Cursor: fromEmpty}}, true},
			"another type":           {feed.Subscription{Start: feed.Start{After: 1}, Filter: feed.Filter{Types: []string{"other"}}}, false},
			"at its tenant's floor":  {feed.Subscription{Start: feed.Start{After: 3}, Filter: feed.Filter{Tenants: []string{"b"}}}, false},
			"below its tenant's":     {feed.Subscription{Start: feed.Start{After: 2}, Filter: feed.Filter{Tenants: []string{"b"}}}, true},
			"its own start is above": {feed.Subscription{Start: feed.Start{After: 1}, TypeStarts: map[string]feed.Start{"log": {After: 5}}}, false},
			"its own start is below": {feed.Subscription{TypeStarts: map[string]feed.Start{"log": {After: 2}}}, true},
		} {
			if _, _, err := feedkit.Replay(t.Context(), f, c.s); errors.Is(err, feed.ErrExpired) != c.expired || !c.expired && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}

		// A replay from 0 can be resumed below a floor that was there when it began.
		_, midway := replay(t, f, feed.Subscription{Until: 1})
		rest, err := resume(t, f, midway)
		must(t, err)
		expectIDs(t, rest, 4, 6)
		if d, err := f.Describe(t.Context(), "b"); err != nil || len(d.Types) != 1 || d.Types[0].Floor != 3 {
			t.Errorf("tenant b sees %+v (%v)", d, err)
		}
	})
}

func TestRetentionOvertakesReplay(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		must(t, f.Append(db, feedkit.Events("log", 2500)...))
		w := follow(t, f, feed.Subscription{UntilHead: true})
		read := w.next().Events
		backdate(t, f, db, 2500)
		prune(t, f, 0, 0, 2500)
		more, err := w.drain()
		read = append(read, more...)
		expectIDs(t, read, feedkit.Range(1, int64(len(read)))...)
		if _, again := resume(t, f, w.last.Cursor); !errors.Is(err, feed.ErrExpired) || !errors.Is(again, feed.ErrExpired) {
			t.Errorf("after %d events: %v; resumed: %v", len(read), err, again)
		}

		// With every event gone, ids go on.
		must(t, f.Append(db, paid("1")))
		read, _ = replay(t, feedkit.Open(t, db, feed.Config{}), feed.Subscription{})
		expectIDs(t, read, 2501)
	})
}

func TestCompactedReplayExpiresOnlyPastItsFirstHead(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		must(t, f.Append(db, events("user 1 created", "user 2 deleted", "user 3 created")...))
		_, midway := replay(t, f, feed.Subscription{Until: 1})
		backdate(t, f, db, 3)
		prune(t, f, 0, 1, 0)
		rest, err := resume(t, f, midway)
		must(t, err)
		expectIDs(t, rest, 3)

		must(t, f.Append(db, events("user 1 deleted")...))
		backdate(t, f, db, 4)
		prune(t, f, 1, 1, 0)
		if _, err := resume(t, f, midway); !errors.Is(err, feed.ErrExpired) {
			t.Errorf("the reader holds user 1 and got %v", err)
		}
	})
}

func TestPruningDoesNotHoldUpNumbering(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, policies)
	must(t, f.Append(db, feedkit.Events("log", 10)...))
	backdate(t, f, db, 10)
	obstacle := db.Begin() // stops the pruner in the middle of its transaction, with the head deleted
	defer obstacle.Rollback()
	must(t, obstacle.Exec("lock table outfeed.floors in share mode").Error)
	feedkit.Run(t, f)
	testkit.Eventually(t, "the background pruner to block", func() bool {
		var n int
		db.Raw("select count(*) from pg_locks where relation = 'outfeed.floors'::regclass and not granted").Scan(&n)
		return n > 0
	})
	w := follow(t, f, feed.Subscription{Start: feed.Start{Now: true}})
	must(t, f.Append(db, paid("1")))
	expectIDs(t, w.through(11), 11)
}

func TestBadRetentionIsRefused(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	for want, r := range map[string][]feed.Retention{
		"must name one":    {{DeleteAfter: time.Hour}},
		"must be above 0":  {{Type: "a"}},
		"a policy already": {{Type: "a", DeleteAfter: 1}, {Type: "a", DeleteAfter: 2}},
	} {
		if _, err := feed.Open(t.Context(), db, feed.Config{Retention: r}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSinceDoesNotJumpOverAFloor(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		must(t, f.Append(db, feedkit.Events("log", 5)...))
		backdate(t, f, db, 4)
		s := feed.Subscription{Since: time.Now().Add(-100 * time.Hour), Until: 1}
		_, s.Start.Cursor = replay(t, f, s)
		prune(t, f, 0, 0, 4)
		s.Until = 0
		if _, _, err := feedkit.Replay(t.Context(), f, s); !errors.Is(err, feed.ErrExpired) {
			t.Errorf("got %v", err)
		}
	})
}

func TestFirstHeadIsWhereNowBegan(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	other := feedkit.Open(t, db, policies)
	must(t, other.Append(db, events("log 1 x", "a 1 x", "a 2 x")...))
	backdate(t, other, db, 1)
	prune(t, other, 0, 0, 1)
	f := feedkit.Open(t, db, feed.Config{ReplayConnections: 1})
	release := feed.HoldReads(f) // stops the subscription between its pass and its check of the floors
	go func() {
		defer release()
		for !feed.HasPassed(f) {
			time.Sleep(time.Millisecond)
		}
		_ = f.Append(db, events("b 1 x")...)
	}()
	w := follow(t, f, feed.Subscription{Start: feed.Start{Now: true}, TypeStarts: map[string]feed.Start{"a": {After: 2}}})
	if w.last.Head != 3 {
		t.Errorf("the first batch has the head %d", w.last.Head)
	}
	expectIDs(t, w.through(4), 3, 4)
}

func TestExpiredEventsLeaveTheBuffer(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Open(t, db, policies)
	follow(t, f, feed.Subscription{})
	must(t, f.Append(db, events("log 1 x", "log 2 x")...))
	backdate(t, f, db, 1)
	prune(t, f, 0, 0, 1)
	kept, _ := replay(t, f, feed.Subscription{})
	expectIDs(t, kept, 2)
}
