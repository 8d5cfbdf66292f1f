package feed_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// awaitLockWait returns when a session of this database is waiting for a lock of a kind.
func (r *captureRig) awaitLockWait(kind string) {
	r.Helper()
	testkit.Eventually(r, "a wait for a lock", func() (waiting bool) {
		r.ok(r.db.Raw(`select exists (select from pg_stat_activity where datname = current_database() and wait_event = ?)`, kind).Scan(&waiting).Error)
		return waiting
	})
}

// newRole returns a role without any rights, and a connection as it.
func (r *captureRig) newRole(postgresURL string) (string, *gorm.DB) {
	r.Helper()
	name := "outfeed_test_" + strings.ToLower(rand.Text())
	r.exec(`create role ` + name + ` login password 'test'`)
	r.Cleanup(func() { r.exec(`drop owned by `+name+` cascade`, `drop role `+name) })
	u, err := url.Parse(postgresURL)
	r.ok(err)
	u.User = url.UserPassword(name, "test")
	return name, dbtest.Open(r, u.String())
}

func TestTrackGivesWayToWriters(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(createItems)
	open := r.db.Begin()
	defer open.Rollback()
	r.ok(open.Exec(`insert into items (id) values (1)`).Error)

	ctx, cancel := context.WithCancel(t.Context())
	tracked := make(chan error, 2)
	go func() { tracked <- r.feed.Track(ctx, "items", itemsTable()) }()
	r.awaitLockWait("relation")
	r.exec(`insert into items (id) values (2)`) // would queue behind Track for as long as open lasts
	testkit.Eventually(t, "the log", func() bool { return r.hasLogged("waiting for a transaction") })
	cancel()
	if err := <-tracked; !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "holds a lock") {
		t.Fatalf("a cancelled Track returned %v", err)
	}

	go func() { tracked <- r.feed.Track(t.Context(), "items", itemsTable()) }()
	r.awaitLockWait("relation")
	r.ok(open.Commit().Error)
	r.ok(<-tracked)
	r.backfill("item")
	r.expect("snapshot 1", "snapshot 2")
}

func TestCaptureInPartitions(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(`create schema billing`, `create table billing."Orders" (id int, name text, primary key (id)) partition by range (id)`,
		`create table low partition of billing."Orders" for values from (0) to (10)`,
		`create table high (name text, id int not null)`, `alter table billing."Orders" attach partition high for values from (10) to (20)`)
	table := feed.Table{Type: "order", Columns: []string{"name"}}
	r.track("billing.Orders", table)
	r.do(`insert into low values (1, 'a')`, "created 1")
	r.do(`insert into high values ('b', 11)`, "created 11")
	r.expectStates(r.do(`update billing."Orders" set id = 12 where id = 1`, "deleted 1", "created 12"), "gone", `{"name":"a"}`)
	r.do(`truncate high`, "deleted 11", "deleted 12")

	r.exec(`create table later partition of billing."Orders" for values from (20) to (30)`)
	r.do(`insert into billing."Orders" values (2), (21)`, "created 2", "created 21")
	r.do(`truncate billing."Orders"`, "deleted 21", "deleted 2")
	r.expectProblem("")
	r.run()
	testkit.Eventually(t, "the new partition's trigger", func() bool { return r.hasLogged("adapted") })
	r.do(`insert into later values (22); truncate later`, "created 22", "deleted 22")

	r.do(`insert into low values (3); alter table billing."Orders" detach partition low`, "created 3")
	r.do(`insert into low values (4); truncate low`)
	r.backfill("order")
	r.expect("deleted 3")
}

func TestCaptureSurvivesChangesOfType(t *testing.T) {
	r, _ := captureOnPostgres(t)
	pool, err := r.db.DB()
	r.ok(err)
	pool.SetMaxOpenConns(1) // the session that planned the trigger for the old types
	r.exec(`create table counts (id int primary key, n int, other int)`)
	r.track("counts", feed.Table{Type: "count", Columns: []string{"n"}, History: true})
	r.do(`insert into counts values (1, 1); update counts set n = 2`, "created 1", "updated 1")

	r.exec(`alter table counts alter id type bigint, alter n type text`)
	events := r.do(`insert into counts values (5000000000, 'many')`, "created 5000000000")
	if r.expectStates(events, `{"n":"many"}`); string(events[0].Payload) != `{"n":"many"}` {
		t.Errorf("the payload is %s", events[0].Payload)
	}
	r.do(`update counts set other = 1`)
	r.do(`delete from counts where id > 1`, "deleted 5000000000")

	r.exec(`alter table counts alter id type text`)
	r.expectStates(r.do(`insert into counts values ('x', 'y')`, "created x"), `{"n":"y"}`)
	r.run()
	testkit.Eventually(t, "new triggers", func() bool { return r.hasLogged("adapted") })
	r.awaitBackfill()
	r.expectStates(r.expect("snapshot 1", "snapshot x"), `{"n":"2"}`, `{"n":"y"}`)
}

// Each of these misses a change and leaves the table in order, with no check running in between.
func TestMissedChangesStartABackfill(t *testing.T) {
	for name, miss := range map[string]func(r *captureRig){
		"tenant column away": func(r *captureRig) {
			r.exec(`alter table items rename org to owner`, `delete from items`, `alter table items rename owner to org`)
		},
		"truncate under an old snapshot": func(r *captureRig) {
			r.do(`delete from items`, "deleted 1@a")
			tx := r.db.Begin()
			defer tx.Rollback()
			r.ok(tx.Exec(`set transaction isolation level repeatable read`).Exec(`select 1`).Error)
			r.do(`insert into items (id, org) values (1, 'a')`, "created 1@a")
			r.ok(tx.Exec(`truncate items`).Error)
			r.ok(tx.Commit().Error)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := captureOnPostgres(t)
			r.trackItems()
			r.do(`insert into items (id, org) values (1, 'a')`, "created 1@a")
			miss(r)
			r.expect()
			r.run()
			testkit.Eventually(t, "a backfill", func() bool { return r.hasLogged("finished a backfill") })
			r.expect("deleted 1@a")
		})
	}
}

func TestDisabledTrigger(t *testing.T) {
	r, url := captureOnPostgres(t)
	r.trackItems()
	r.do(`alter table items disable trigger user; insert into items (id) values (1)`)
	r.expectProblem("disabled")
	r.run()
	testkit.Eventually(t, "the gap to be recorded", func() (recorded bool) {
		r.ok(r.db.Raw(`select exists (select from outfeed.gaps)`).Scan(&recorded).Error)
		return recorded
	})
	r.expectProblem("disabled")

	r.exec(`alter table items enable trigger user`)
	replica := newCaptureRig(t, dbtest.Open(t, url))
	replica.run()
	testkit.Eventually(t, "a backfill", func() bool { return replica.hasLogged("finished a backfill") || r.hasLogged("finished a backfill") })
	r.expect("snapshot 1")
}

func TestCaptureWithSeparateRoles(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	admin := &captureRig{T: t, db: dbtest.Open(t, url)}
	publisher, asPublisher := admin.newRole(url)
	owner, asOwner := admin.newRole(url)
	admin.exec(`create schema outfeed authorization `+publisher, `grant create on schema public to `+owner)
	dbtest.Exec(t, asOwner, createItems+` partition by range (id)`)
	r := newCaptureRig(t, asPublisher)
	for _, right := range []string{"SELECT", "TRIGGER"} {
		if err := r.feed.Track(t.Context(), "items", itemsTable()); !errors.Is(err, feed.ErrInvalidTable) || !strings.Contains(err.Error(), right) {
			t.Fatalf("without %s, Track = %v", right, err)
		}
		dbtest.Exec(t, asOwner, `grant `+right+` on items to `+publisher)
	}
	r.track("items", itemsTable())

	// The writer has no right on the feed's schema, and a function of its own ahead of the system's.
	dbtest.Exec(t, asOwner, `create table part partition of items default`,
		`create function substr(text, int, int) returns text language sql return 'shadowed'`,
		`set search_path = public, pg_catalog; insert into items (id, org) values (1, 'a'), (2, 'a')`)
	events := r.expect("created 1@a", "created 2@a")
	r.backfill("item")
	r.expect("snapshot 1@a", "snapshot 2@a")

	dbtest.Exec(t, asOwner, `alter table items enable row level security`, `create policy only_one on items using (id = 1)`)
	_, stateErr := r.feed.States(t.Context(), events)
	_, listErr := r.feed.Entities(t.Context(), feed.EntityQuery{Type: "item"})
	for _, err := range []error{stateErr, listErr, r.feed.Backfill(t.Context(), "item", nil), r.feed.Track(t.Context(), "items", itemsTable())} {
		if err == nil || !strings.Contains(err.Error(), "row-level security") {
			t.Errorf("under row security, got %v", err)
		}
	}
	r.expectProblem("row-level security")
	r.expect()
	r.ok(r.feed.Untrack(t.Context(), "item"))
}

func TestTrackingOnAnyConnection(t *testing.T) {
	for name, route := range map[string]func(t *testing.T, url string) string{
		"simple protocol": func(t *testing.T, url string) string {
			return dbtest.WithParam(t, url, "default_query_exec_mode", "simple_protocol")
		},
		"no describe": func(t *testing.T, url string) string {
			return dbtest.WithParam(t, url, "default_query_exec_mode", "exec")
		},
		"serializable": func(t *testing.T, url string) string {
			return dbtest.WithParam(t, url, "default_transaction_isolation", "serializable")
		},
		"PgBouncer": func(t *testing.T, url string) string { return dbtest.PgBouncer(t, url) },
		"SQLite":    func(t *testing.T, _ string) string { return dbtest.SQLitePath(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := dbtest.Open(t, route(t, dbtest.PostgresURL(t)))
			pool, _ := db.DB()
			pool.SetMaxOpenConns(1)
			r := captureRigInSchema(t, db, "custom")
			r.run()
			r.exec(createItems, `insert into items (id, org) values (1, 'it''s \ $1')`)
			r.track("items", itemsTable())
			r.awaitBackfill()
			r.expectStates(r.expect(`snapshot 1@it's \ $1`), `{"id":1,"name":null}`)
			r.do(`update items set name = 'x'`, `updated 1@it's \ $1`)
			r.backfill("item")
			r.expect(`snapshot 1@it's \ $1`)
			if listed, _ := r.entities(feed.EntityQuery{Type: "item", Tenants: []string{`it's \ $1`}, PageSize: 1}); len(listed) != 1 {
				t.Errorf("listed %v", listed)
			}
			r.ok(r.feed.Untrack(t.Context(), "item"))
		})
	}
}

func TestKeyOfADomainOverAnEnum(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(`create type size as enum ('small', 'large')`, `create domain cup as size`, `create table cups (id cup primary key)`)
	r.track("cups", feed.Table{Type: "cup", Columns: []string{"id"}})
	r.expectStates(r.do(`insert into cups values ('large'), ('small')`, "created large", "created small"), `{"id":"large"}`, `{"id":"small"}`)
	if all, _ := r.entities(feed.EntityQuery{Type: "cup", PageSize: 1}); len(all) != 2 || all[1].ID != "large" {
		t.Errorf("the pages hold %v", all)
	}
	r.backfill("cup")
	r.expect("snapshot small", "snapshot large")
}

func TestReinstallingKeepsTriggersAlwaysEnabled(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(createItems+` partition by range (id)`, `create table part partition of items default`)
	table := itemsTable()
	r.track("items", table)
	var enable []string
	r.ok(r.db.Raw(`select format('alter table %s enable always trigger %I', tgrelid::regclass, tgname) from pg_trigger where tgname like '!%'`).Scan(&enable).Error)
	r.exec(enable...)
	table.History = true
	r.track("items", table)
	r.do(`set local session_replication_role = replica; insert into items (id) values (1); truncate part`, "created 1", "deleted 1")
}

func TestNewPartitionWaitsForNoOtherWriter(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(createItems+` partition by range (id)`, `create table low partition of items for values from (0) to (10)`)
	r.track("items", itemsTable())
	r.exec(`create table high partition of items for values from (10) to (20)`)
	open := r.db.Begin()
	defer open.Rollback()
	r.ok(open.Exec(`insert into items (id) values (1)`).Error)
	r.run()
	testkit.Eventually(t, "the new partition's trigger", func() bool { return r.hasLogged("adapted") })
	r.do(`insert into high (id) values (11); truncate high`, "created 11", "deleted 11")
}

func TestNewOwnerCanAddPartitions(t *testing.T) {
	r, url := captureOnPostgres(t)
	owner, asOwner := r.newRole(url)
	r.exec(createItems + ` partition by range (id)`)
	r.track("items", itemsTable())
	r.exec(`grant create on schema public to `+owner, `alter table items owner to `+owner)
	r.track("items", itemsTable())
	dbtest.Exec(t, asOwner, `create table part partition of items default`)
	r.do(`insert into items (id) values (1)`, "created 1")
}

func TestTrackQueuesNoWriterBehindAVacuum(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(createItems)
	vacuum := r.db.Begin()
	defer vacuum.Rollback()
	r.ok(vacuum.Exec(`lock table items in share update exclusive mode`).Error)
	tracked := make(chan error, 1)
	go func() { tracked <- r.feed.Track(t.Context(), "items", itemsTable()) }()
	var awaited []string
	testkit.Eventually(t, "Track to wait", func() bool {
		r.ok(r.db.Raw(`select mode from pg_locks where not granted and relation = 'items'::regclass
			and database = (select oid from pg_database where datname = current_database())`).Scan(&awaited).Error)
		return len(awaited) > 0
	})
	r.ok(vacuum.Commit().Error)
	r.ok(<-tracked)
	if awaited[0] != "ShareUpdateExclusiveLock" {
		t.Errorf("Track waited for a %s, which writers queue behind", awaited[0])
	}
}
