package feed_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/testkit"
)

// stuckReaders is more than the connections that readers of state may take.
const stuckReaders = 12

// The migration rewrites the table, after which a snapshot from before it would find no rows.
func TestLockedTableHoldsUpNoOtherType(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.trackItems()
	r.exec(`create table notes (id int primary key)`)
	r.track("notes", feed.Table{Type: "note", Columns: []string{"id"}})
	item := r.do(`insert into items (id) values (1)`, "created 1")
	note := r.do(`insert into notes values (2)`, "created 2")
	migration := r.db.Begin()
	defer migration.Rollback()
	r.ok(migration.Exec(`alter table items add column extra float default random()`).Error)

	var readers sync.WaitGroup
	var answered atomic.Int64
	for range stuckReaders {
		readers.Go(func() {
			states, err := r.feed.States(t.Context(), item)
			answered.Add(1)
			if err != nil || states[0].Status != state.Found {
				t.Errorf("the locked table's state is %v, %v", states, err)
			}
		})
		readers.Go(func() {
			page, err := r.feed.Entities(t.Context(), feed.EntityQuery{Type: "item"})
			answered.Add(1)
			if err != nil || len(page.Entities) != 1 {
				t.Errorf("the locked table lists %v, %v", page, err)
			}
		})
	}
	testkit.Eventually(t, "a read of the locked table", func() (tried bool) {
		r.ok(r.db.Raw(`select exists (select from pg_stat_activity
			where datname = current_database() and pid <> pg_backend_pid() and query ~ 'read[_]rows')`).Scan(&tried).Error)
		return tried
	})
	for range 30 {
		r.expectStates(note, `{"id":2}`)
	}
	if n := answered.Load(); n > 0 {
		t.Errorf("the other type was read only once %d readers of the locked table had given up", n)
	}
	r.ok(migration.Commit().Error)
	readers.Wait()
}

func TestStuckResolverHoldsUpNoOtherType(t *testing.T) {
	r, _ := captureOnSQLite(t)
	r.trackItems()
	item := r.do(`insert into items (id) values (1)`, "created 1")
	var calls, ended atomic.Int64
	r.feed.Resolve("order", state.Func(func(ctx context.Context, _ []state.Key) ([]state.Entity, error) {
		calls.Add(1)
		<-ctx.Done()
		ended.Add(1)
		return nil, ctx.Err()
	}))
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range stuckReaders {
		readers.Go(func() { _, _ = r.feed.States(ctx, []feed.Event{{EntityType: "order", EntityID: "7"}}) })
	}
	testkit.Eventually(t, "the resolver's calls", func() bool { return calls.Load() >= 4 })
	r.expectStates(item, `{"id":1,"name":null}`)
	if ended.Load() > 0 {
		t.Error("the other type was read only once a call to the stuck resolver had timed out")
	}
}
