package feed_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
)

func TestRenamesKeepThePublishedNames(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		table := itemsTable()
		table.History = true
		r.exec(createItems)
		r.track("items", table)
		events := r.do(`insert into items (id, org, name, secret) values (1, 'a', 'x', 's')`, "created 1@a")
		before := r.tracking()

		r.exec(`alter table items rename name to title`, `alter table items rename id to pk`, `alter table items rename org to owner`,
			`alter table items rename removed to gone`, `alter table items rename to things`)
		r.expectStates(events, `{"id":1,"name":"x"}`)
		r.expectProblem("")
		r.check()
		r.exec(`alter table things rename title to heading`)
		r.track("items", table) // a restart with the same configuration
		r.check()
		if e := r.do(`update things set heading = 'y'`, "updated 1@a")[0]; string(e.Payload) != `{"id":1,"name":"y"}` {
			r.Errorf("the payload is %s", e.Payload)
		}
		after := r.tracking()
		if !slices.Equal(after.Columns, before.Columns) || !slices.Equal(after.Key, before.Key) || after.Tenant != "org" ||
			after.Generation != before.Generation || !strings.HasSuffix(after.TableName, "things") {
			r.Errorf("the type went from %+v to %+v", before, after)
		}

		r.track("things", table)
		r.check()
		r.expect()
		r.track("things", feed.Table{Type: "item", Columns: []string{"pk", "heading"}, Tenant: "owner"})
		r.check()
		r.expectStates(r.expect("snapshot 1@a"), `{"pk":1,"heading":"y"}`)
		if key := r.tracking().Key; key[0] != "pk" {
			r.Errorf("the key is %q", key)
		}
	})
}

func TestTheNameWins(t *testing.T) {
	for name, checked := range map[string]bool{"at once": false, "after the rename was followed": true} {
		t.Run(name, func(t *testing.T) {
			captureOnEach(t, func(r *captureRig) {
				maybeCheck := func() {
					if checked {
						r.check()
					}
				}
				r.trackItems()
				r.do(`insert into items (id, name) values (1, 'old'), (2, 'old')`, "created 1", "created 2")
				r.exec(`alter table items rename name to old_name`)
				maybeCheck()
				r.exec(`alter table items add name text default 'new'`)
				r.check()
				r.expectStates(r.expect(bothRows...)[:1], `{"id":1,"name":"new"}`)

				r.exec(`alter table items rename to old_items`)
				maybeCheck()
				r.exec(createItems, `insert into items (id, name) values (2, 'swapped')`)
				r.check()
				r.expectStates(r.expect("deleted 1", "snapshot 2"), "gone", `{"id":2,"name":"swapped"}`)
				r.expectProblem("")
				r.do(`delete from old_items`)
				r.do(`delete from items`, "deleted 2")
			})
		})
	}
}

func TestViewUnderTheOldNameDoesNotStopARenamedTable(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.exec(`alter table items rename to things`, `create view items as select * from things`)
		r.track("items", itemsTable())
		r.expectStates(r.do(`insert into things (id) values (1)`, "created 1"), `{"id":1,"name":null}`)
		r.expectProblem("")
	})
}

func TestDroppedColumnIsLeftOutAndReported(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table users (id int primary key, name text)`)
		table := feed.Table{Type: "user", Columns: []string{"id", "name"}}
		r.track("users", table)
		events := r.do(`insert into users values (1, 'a')`, "created 1")
		// The new column stands where the old one stood, and is not the same.
		r.exec(`alter table users drop name`, `alter table users add password text default 'hunter2'`)
		r.expectStates(events, `{"id":1}`)
		r.check()
		r.track("users", table)
		r.expectStates(r.expect("snapshot 1"), `{"id":1}`)
		r.expectProblem(`no column "name"`)

		r.exec(`alter table users add name text default 'back'`)
		r.check()
		r.expectStates(r.expect("snapshot 1"), `{"id":1,"name":"back"}`)
		r.expectProblem("")

		r.exec(`alter table users drop name`)
		r.check()
		table.Columns = []string{"id"}
		r.track("users", table)
		r.expectProblem("")
	})
}

func TestDroppedTenantIsNeverLeftOut(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.exec(`alter table items drop org`)
		r.check()
		if r.expectProblem(`no column "org"`); r.tracking().Tenant != "org" {
			r.Error("the type has lost its tenant")
		}
	})
}

func TestTypeDoesNotMoveToAnotherTable(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		shop, hr := r.pick("shop.users", "shop_users"), r.pick("hr.users", "hr_users")
		if r.postgres {
			r.exec(`create schema shop`, `create schema hr`)
		}
		r.exec(`create table `+shop+` (id int primary key)`, `create table `+hr+` (id int primary key)`)
		table := feed.Table{Type: "users", Columns: []string{"id"}}
		r.track(shop, table)
		err := r.feed.Track(r.Context(), hr, table)
		if !errors.Is(err, feed.ErrInvalidTable) || !strings.Contains(err.Error(), "untrack users") || !strings.Contains(err.Error(), shop) {
			r.Fatalf("Track = %v", err)
		}
		r.do(`insert into ` + hr + ` values (1)`)
		r.do(`insert into `+shop+` values (2)`, "created 2")

		r.exec(`drop table ` + shop)
		r.track(hr, table)
		r.check()
		r.expect("deleted 2", "snapshot 1")
	})
}
