package feed_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// trackFilled tracks, with history, a table that has n rows already.
func (r *captureRig) trackFilled(n int) {
	r.Helper()
	r.exec(createItems)
	r.fillItems(n)
	table := itemsTable()
	table.History = true
	r.track("items", table)
}

func TestBackfillStartsOnlyWhenNeeded(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		table := itemsTable()
		step := func(what string, want feed.BackfillStatus) {
			r.Helper()
			r.track("items", table)
			if got := r.tracking().Backfill.Status; got != want {
				r.Fatalf("%s: the backfill is %s, want %s", what, got, want)
			}
		}
		r.exec(createItems)
		step("an empty table", feed.BackfillFinished)
		r.do(`insert into items (id) values (1)`, "created 1")
		step("no change", feed.BackfillFinished)
		table.Columns = []string{"name", "id"}
		step("another order", feed.BackfillFinished)
		table.Columns = []string{"name"}
		step("other columns", feed.BackfillRunning)
		table.NoBackfill = true
		step("turned off", feed.BackfillOff)
		table.NoBackfill = false
		step("turned on", feed.BackfillRunning)

		r.run()
		r.awaitBackfill()
		last := r.expect("snapshot 1")[0]
		if b := r.tracking().Backfill; b.Rows != 1 || b.FinishedAt != last.ID || last.Payload != nil || last.Metadata != nil {
			r.Fatalf("the backfill is %+v after %+v", b, last)
		}
	})
}

func TestBackfillResumes(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(createItems)
		r.fillItems(3500)
		r.exec(`update items set removed = '2024-01-01' where id between 1001 and 2200`)
		r.track("items", itemsTable())
		ctx, cancel := context.WithCancel(r.Context())
		err := r.feed.Backfill(ctx, "item", func(done, _ int64) {
			if done > 0 {
				cancel()
			}
		})
		if b := r.tracking().Backfill; !errors.Is(err, context.Canceled) || b.Status != feed.BackfillRunning || b.Rows != 1000 {
			r.Fatalf("after an interruption: %v, %+v", err, b)
		}
		var done, total int64
		r.ok(r.feed.Backfill(r.Context(), "item", func(d, t int64) { done, total = d, t }))
		seen, events := map[string]bool{}, r.recorder.Events()
		for _, e := range events {
			seen[e.EntityID] = true
		}
		if done != 2300 || total != 2300 || len(events) != 2300 || len(seen) != 2300 || seen["1001"] {
			r.Fatalf("reported %d of %d, with %d events for %d rows; want 2300 of each", done, total, len(events), len(seen))
		}
	})
}

func TestBackfillStepsAreBoundedInBytes(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackFilled(5)
		r.ok(r.db.Exec(`update items set name = ?`, strings.Repeat("x", 1_500_000)).Error)
		steps := map[int64]bool{}
		r.ok(r.feed.Backfill(r.Context(), "item", func(done, _ int64) { steps[done] = true }))
		if len(steps) != 3 || !steps[3] || !steps[5] {
			r.Fatalf("the steps ended at %v rows, want 3 and 5", steps)
		}
	})
}

func TestRepeatedBackfillBuriesVanishedRows(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackFilled(1500)
		r.backfill("item")
		r.ok(r.feed.Append(r.db, feed.Event{EntityType: "item", EntityID: "3", Type: "liked"}, feed.Event{EntityType: "item", EntityID: "6", Type: "liked", TenantID: "org0"}))
		r.exec(`delete from items where id between 7 and 1499`)
		r.recorder.Events()

		r.ok(r.feed.Untrack(r.Context(), "item"))
		r.exec(`delete from items where id in (1, 6, 1500)`, `update items set org = 'new' where id = 2`, `update items set removed = '2024-01-01' where id = 4`)
		r.track("items", itemsTable())
		r.do(`insert into items (id, org) values (1, 'org1')`, "created 1@org1")
		rows := []string{"snapshot 1@org1", "snapshot 2@new", "snapshot 3@org0", "snapshot 5@org2"}
		r.backfill("item")
		r.expect(append([]string{"deleted 2@org2", "deleted 4@org1", "deleted 1500@org0", "deleted 6@org0"}, rows...)...)
		r.backfill("item")
		r.expect(rows...)
	})
}

// Payloads are the state as it was, so one snapshot that lands after a newer change shows.
func TestBackfillBesideWritersAndReplicas(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, target string) {
		const rows = 1200 // two steps
		r, replica := newCaptureRig(t, dbtest.Open(t, target)), newCaptureRig(t, dbtest.Open(t, target))
		r.trackFilled(rows)
		var writers sync.WaitGroup
		var stop atomic.Bool
		var writes atomic.Int64
		for seed := range uint64(4) {
			writers.Go(func() {
				for random := rand.New(rand.NewPCG(seed, 0)); !stop.Load(); writes.Add(1) {
					statement := []string{
						`update items set name = 'v%[2]d' where id = %[1]d`,
						`update items set org = 'org%[2]d' where id = %[1]d`,
						`delete from items where id = %[1]d`,
						`update items set removed = case when removed is null then current_timestamp end where id = %[1]d`,
						`insert into items (id) values (%[1]d) on conflict do nothing`,
					}[random.IntN(5)]
					if err := r.db.Exec(fmt.Sprintf(statement, 1+random.IntN(rows+100), random.IntN(1000))).Error; err != nil {
						t.Error(err)
					}
				}
			})
		}
		defer func() { stop.Store(true); writers.Wait() }()
		testkit.Eventually(t, "writes", func() bool { return writes.Load() > 10 })
		replica.run()
		r.backfill("item")
		r.backfill("item")
		stop.Store(true)
		writers.Wait()
		r.expectHistoryLeadsToTable("item")
	})
}

// The backfill reads no row until it holds the numbering lock, and numbers what has committed first.
func TestSnapshotNeverFollowsANewerChange(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.trackFilled(2)
	pass := r.db.Begin()
	defer pass.Rollback()
	var once sync.Once
	finished := make(chan error, 1)
	go func() {
		finished <- r.feed.Backfill(t.Context(), "item", func(int64, int64) { // after the first step, which reads no rows
			once.Do(func() { pass.Exec(`select outfeed.pass(null, null, null, false)`) })
		})
	}()
	r.awaitLockWait("advisory")
	r.exec(`update items set name = 'newer' where id = 1`, `delete from items where id = 2`)
	r.ok(pass.Commit().Error)
	r.ok(<-finished)
	r.expect("updated 1@org1", "deleted 2@org2", "snapshot 1@org1")
	r.expectHistoryLeadsToTable("item")
}

func TestBackfillOfALockedTableStopsNoEvent(t *testing.T) {
	for _, lock := range []string{`lock table items`, `reindex index items_pkey`} {
		t.Run(lock, func(t *testing.T) {
			r, _ := captureOnPostgres(t)
			r.trackFilled(1)
			migration := r.db.Begin()
			defer migration.Rollback()
			r.ok(migration.Exec(lock).Error)
			r.run()
			r.awaitLockWait("relation")
			r.expectProblem("")
			var both bool
			testkit.Eventually(t, "the backfill to wait", func() bool {
				var holds []bool
				r.ok(r.db.Raw(`select exists (select from pg_locks h where h.pid = w.pid and h.locktype = 'advisory') from pg_locks w
					where not w.granted and w.relation in ('items'::regclass, 'items_pkey'::regclass)
					and w.database = (select oid from pg_database where datname = current_database())`).Scan(&holds).Error)
				both = len(holds) > 0 && holds[0]
				return len(holds) > 0
			})
			if both {
				t.Fatal("the backfill waits for the table while it holds the numbering lock")
			}
			r.ok(r.feed.Append(r.db, feed.Event{EntityType: "order", EntityID: "7", Type: "paid"}))
			r.expect("paid 7")
			r.ok(migration.Commit().Error)
			r.awaitBackfill()
			r.expect("snapshot 1@org1")
		})
	}
}

func TestBackfillBuriesAMovedRowBehindAnAppendedEvent(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.exec(`insert into items (id, org) values (1, 'old')`)
		r.ok(r.feed.Append(r.db, feed.Event{EntityType: "item", EntityID: "1", Type: "liked", TenantID: "old"}))
		r.ok(r.feed.Untrack(r.Context(), "item"))
		r.do(`update items set org = 'new'`, "created 1@old", "liked 1@old")
		r.track("items", itemsTable())
		r.backfill("item")
		r.expect("deleted 1@old", "snapshot 1@new")
	})
}

func TestBackfillsEndIsLoggedThoughACheckSeesItFirst(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(createItems, `insert into items (id) values (1)`)
		r.track("items", itemsTable())
		feed.StepCheckingTracks(r.Context(), r.feed, 6)
		r.expect("snapshot 1")
		if !r.hasLogged("finished a backfill") {
			r.Error("the end of the backfill was not logged")
		}
	})
}
