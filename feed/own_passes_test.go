package feed_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestBacklogIsNumberedOnceWhoeverLeaves(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(context.Context, *feed.Feed) error{
		"erase": func(ctx context.Context, f *feed.Feed) error {
			_, err := f.Erase(ctx, feed.Filter{Tenants: []string{"a"}})
			return err
		},
		"backfill": func(ctx context.Context, f *feed.Feed) error { return f.Backfill(ctx, "item", nil) },
	} {
		t.Run(name, func(t *testing.T) {
			r, url := captureOnPostgres(t)
			r.trackItems()
			attempts, finish := slowPasses(t, url)
			r.exec(`insert into items (id) values (1)`)

			caller, leave := context.WithCancel(t.Context())
			left := make(chan error)
			go func() { left <- call(caller, r.feed) }()
			testkit.Eventually(t, "the pass to begin", func() bool { return attempts() > 0 })
			// A lock on the table would put the host's writers behind its next migration.
			r.exec(`do $$ begin lock table items nowait; end $$`)
			leave()
			if err := <-left; !errors.Is(err, context.Canceled) {
				t.Errorf("the caller that left: %v", err)
			}
			testkit.Eventually(t, "the feed's own pass to be running", func() bool { return feed.IsPassing(r.feed) })
			finish()
			r.expect("created 1")
			if n := attempts(); n != 1 {
				t.Errorf("the event was numbered %d times", n)
			}
		})
	}
}

func TestWorkTimesOutOnlyAfterItsPass(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	f, log := openLogged(t, db)
	feed.SetPassPatience(f, time.Second)
	s, err := store.Attach(t.Context(), db, "")
	must(t, err)
	attempts, finish := slowPasses(t, url)
	must(t, f.Append(db, paid("1")))

	work, cancel := feed.LimitWork(t.Context(), f, time.Second)
	defer cancel()
	passed := make(chan error, 1)
	go func() {
		_, err := s.Pass(work, store.Tip{})
		passed <- err
	}()
	awaitLog(t, log, "numbering is taking long")
	must(t, work.Err())
	finish()
	must(t, <-passed)
	if n := attempts(); n != 1 {
		t.Errorf("the event was numbered %d times", n)
	}
	testkit.Eventually(t, "the work to time out", func() bool { return work.Err() != nil })
}
