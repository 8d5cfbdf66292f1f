package feed_test

import (
	"slices"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestStandbyServesOnlyWhatItIsSureOf(t *testing.T) {
	primary := dbtest.StartServer(t)
	db := dbtest.Open(t, primary.URL)
	f := feedkit.Open(t, db, feed.Config{})
	must(t, f.Append(db, secrets("user 1 x a", "user 2 x b", "user 3 x b")...))
	replay(t, f, feed.Subscription{})
	server := primary.Standby()
	server.CatchUp(primary)
	standby := dbtest.Open(t, server.URL)
	dbtest.Exec(t, standby, "select pg_wal_replay_pause()")
	testkit.Eventually(t, "the standby to pause", func() bool {
		var state string
		return standby.Raw("select pg_get_wal_replay_pause_state()").Scan(&state).Error == nil && state == "paused"
	})
	// Only the primary has this change, which shows where each event was read.
	must(t, f.Append(db, secrets("user 4 x b")...))
	dbtest.Exec(t, db, "update outfeed.events set event_type = 'primary' where id = 2")
	read := func(wantSecond string, wantBodies ...int64) {
		t.Helper()
		all, _ := replay(t, feedkit.Open(t, db, feed.Config{Standby: standby}), feed.Subscription{})
		expectIDs(t, slices.DeleteFunc(slices.Clone(all), func(e feed.Event) bool { return e.Type == "erased" }), 1, 2, 3, 4)
		if all[1].Type != wantSecond {
			t.Errorf("the second event is %q, want %q", all[1].Type, wantSecond)
		}
		expectIDs(t, withBodies(all), wantBodies...)
	}
	read("x", 1, 2, 3, 4)

	_, err := f.Erase(t.Context(), feed.Filter{Tenants: []string{"a"}})
	must(t, err)
	read("primary", 2, 3, 4)

	dbtest.Exec(t, standby, "select pg_wal_replay_resume()")
	server.CatchUp(primary)
	server.Promote()
	dbtest.Exec(t, standby, "update outfeed.events set event_type = 'diverged'")
	read("primary", 2, 3, 4)
	server.Stop()
	read("primary", 2, 3, 4)
}
