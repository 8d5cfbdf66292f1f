package feed_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// backUp copies a database with its own tools, and returns the copy.
func backUp(t *testing.T, db *gorm.DB, url string) *gorm.DB {
	t.Helper()
	if db.Name() == "sqlite" {
		path := dbtest.SQLitePath(t)
		must(t, db.Exec("vacuum into ?", path).Error)
		return dbtest.Open(t, path)
	}
	target := dbtest.PostgresURL(t)
	dbtest.Psql(t, target, dbtest.Tool(t, "pg_dump", url))
	return dbtest.Open(t, target)
}

func TestCursorsAcrossRestore(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		db := dbtest.Open(t, url)
		f := feedkit.Open(t, db, feed.Config{})
		must(t, f.Append(db, feedkit.Events("order", 5)...))
		_, atBackup := replay(t, f, feed.Subscription{})
		restored := backUp(t, db, url)

		must(t, f.Append(db, feedkit.Events("order", 5)...))
		_, beyond := replay(t, f, feed.Subscription{})
		must(t, f.NewEpoch(t.Context()))
		_, earlyButLater := replay(t, f, feed.Subscription{Until: 3})
		f.Resolve("order", state.Func(func(context.Context, []state.Key) ([]state.Entity, error) { return nil, nil }))
		_, withNewerState := replay(t, f, feed.Subscription{Until: 3, State: true})

		// The ids are reused before the feed is opened, as by triggers under a sidecar that starts late.
		must(t, f.Append(restored, feedkit.Events("order", 10)...))
		g := feedkit.Open(t, restored, feed.Config{})
		for name, cursor := range map[string]string{"beyond the backup": beyond, "with state from beyond it": withNewerState} {
			if _, err := resume(t, g, cursor); !errors.Is(err, feed.ErrRewound) {
				t.Errorf("a cursor %s: %v", name, err)
			}
		}
		for cursor, first := range map[string]int64{atBackup: 6, earlyButLater: 4} {
			events, err := resume(t, g, cursor)
			must(t, err)
			expectIDs(t, events, feedkit.Ranked(t, g, first, 15)...)
		}
		if _, err := resume(t, feedkit.Open(t, db, feed.Config{Schema: "another"}), atBackup); !errors.Is(err, feed.ErrForeignCursor) {
			t.Errorf("another feed's cursor: %v", err)
		}
	})
}

// With the clock set back as well, only the epoch shows that the ids were reused.
func TestRestoreIsDetectedWithoutTheClock(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		db := dbtest.Open(t, url)
		f := feedkit.Open(t, db, feed.Config{})
		replay(t, f, feed.Subscription{})
		restored := backUp(t, db, url)
		must(t, f.Append(db, paid("lost")))
		_, cursor := replay(t, f, feed.Subscription{})

		g := feedkit.Open(t, restored, feed.Config{})
		must(t, g.Append(restored, paid("1"), paid("2")))
		backdate(t, g, restored, math.MaxInt64)
		if _, err := resume(t, g, cursor); !errors.Is(err, feed.ErrRewound) {
			t.Errorf("got %v", err)
		}
	})
}

func TestFailoverToLaggingStandby(t *testing.T) {
	primary := dbtest.StartServer(t)
	proxy, url := dbtest.Proxy(t, primary.URL)
	db := dbtest.Open(t, url)
	f := feedkit.Start(t, db)
	w := follow(t, f, feed.Subscription{})
	must(t, f.Append(db, paid("replicated")))
	w.through(1)
	safe := w.last.Cursor
	standby := primary.Standby()
	standby.CatchUp(primary)
	standby.Promote()
	must(t, f.Append(db, paid("lost")))
	w.through(2)

	must(t, f.Append(dbtest.Open(t, standby.URL), paid("new"), paid("newer")))
	proxy.Retarget(standby.Addr)
	proxy.Cut()
	if events, err := w.drain(); len(events) > 0 || !errors.Is(err, feed.ErrUnavailable) {
		t.Fatalf("the open subscription went on with %d events, then %v", len(events), err)
	}
	testkit.Eventually(t, "the rewound cursor's refusal", func() bool {
		_, err := resume(t, f, w.last.Cursor)
		return errors.Is(err, feed.ErrRewound)
	})
	events, err := resume(t, f, safe)
	if err != nil || len(events) != 2 || events[0].EntityID != "new" {
		t.Errorf("resumed with %+v, %v", events, err)
	}
}

func TestAttachBeginsNoEpoch(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Start(t, db)
	w := follow(t, f, feed.Subscription{})
	must(t, feedkit.Open(t, db, feed.Config{Attach: true}).Append(db, paid("1")))
	expectIDs(t, w.through(1), 1)
	feedkit.Open(t, db, feed.Config{})
	if _, err := w.drain(); !errors.Is(err, feed.ErrUnavailable) {
		t.Errorf("after another start: %v", err)
	}
}

func TestReplayDependsOnThePruningThatItSaw(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		db := dbtest.Open(t, url)
		f := feedkit.Open(t, db, policies)
		must(t, f.Append(db, events("user 1 created", "user 2 created")...))
		backdate(t, f, db, 2)
		restored := backUp(t, db, url)
		must(t, f.Append(db, events("user 1 updated", "user 3 created")...))
		_, beforePruning := replay(t, f, feed.Subscription{Until: 2})
		prune(t, f, 1, 0, 0)
		_, withoutFirstUser := replay(t, f, feed.Subscription{Until: 2})

		g := feedkit.Open(t, restored, policies)
		if _, err := resume(t, g, withoutFirstUser); !errors.Is(err, feed.ErrRewound) {
			t.Errorf("a replay that passed a compacted event: %v", err)
		}
		// The other replay began at head 4, but id 3 is now a tombstone that it is owed.
		must(t, g.Append(restored, events("user 2 deleted")...))
		backdate(t, g, restored, math.MaxInt64)
		prune(t, g, 1, 1, 0)
		if _, err := resume(t, g, beforePruning); !errors.Is(err, feed.ErrExpired) {
			t.Errorf("a replay that began beyond the backup: %v", err)
		}
	})
}
