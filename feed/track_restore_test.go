package feed_test

import (
	"log/slog"
	"strings"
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

func TestTheLogExplainsARestore(t *testing.T) {
	const skip = "ids skip ahead"
	r, url := captureOnPostgres(t)
	r.trackItems()
	r.do(`insert into items (id) values (1)`, "created 1")
	if r.hasLogged(skip) {
		t.Error("a new feed logged a skip")
	}
	savepoint(t, url)()

	restored := newCaptureRig(t, dbtest.Open(t, url))
	feed.TrackChecker(restored.feed)(t.Context())
	restored.recorder.Events()
	if !restored.hasLogged("the table has been restored") || !restored.hasLogged(skip) || restored.hasLogged("replaced") {
		t.Errorf("after a restore, the log has:\n%s", &restored.logged)
	}

	restored.exec(`update outfeed.epochs set time = time - interval '1 hour'`)
	if newCaptureRig(t, restored.db).hasLogged(skip) {
		t.Error("an old skip was logged again")
	}
}

func TestASkipIsLoggedByARunningFeedAndByOneThatStarts(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.do(`insert into items (id) values (1)`, "created 1")
		r.ok(r.feed.NewEpoch(r.Context()))
		r.expect()
		tool, err := feed.Open(r.Context(), r.db, feed.Config{Attach: true, Logger: slog.New(slog.NewTextHandler(r, nil))})
		r.ok(err)
		_, err = tool.Describe(r.Context())
		r.ok(err)
		if n := strings.Count(r.logged.String(), "after=1 next="); n != 2 {
			r.Errorf("the log has:\n%s", &r.logged)
		}
	})
}
