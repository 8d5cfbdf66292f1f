package feed_test

import (
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestTriggersAreLeftToARunningRestore(t *testing.T) {
	for name, tables := range map[string][]string{
		"psql":       {"items", "outfeed.tracks", "outfeed.gaps"},
		"pg_restore": {"items"},
	} {
		t.Run(name, func(t *testing.T) {
			r, url := captureOnPostgres(t)
			r.trackItems()
			r.do(`insert into items (id) values (1)`, "created 1")
			var triggers []struct{ Remove, Restore string }
			r.ok(r.db.Raw(`select format('drop trigger %I on %s', tgname, tgrelid::regclass) as remove, pg_get_triggerdef(oid) as restore
				from pg_trigger where tgrelid::regclass::text in ?`, tables).Scan(&triggers).Error)
			restore := limitPool(t, dbtest.Open(t, url), 1)
			dbtest.Exec(t, restore, `set application_name = `+name)
			for _, trigger := range triggers {
				dbtest.Exec(t, restore, trigger.Remove)
			}

			check := feed.TrackChecker(r.feed)
			for range 3 {
				check(t.Context())
			}
			for _, trigger := range triggers {
				dbtest.Exec(t, restore, trigger.Restore)
			}
			check(t.Context())
			r.expectProblem("")
			r.expect("snapshot 1")
		})
	}
}
