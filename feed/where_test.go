package feed_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
)

const createOrdersWithStatus = `create table orders (id bigint primary key, status text, total int, doc text, placed timestamptz)`

func ordersWhere(where string) feed.Table {
	return feed.Table{Type: "order", Columns: []string{"id", "total"}, Where: where}
}

func (r *captureRig) expectListed(entityType, want string) {
	r.Helper()
	entities, _ := r.entities(feed.EntityQuery{Type: entityType, PageSize: 2})
	var ids []string
	for _, e := range entities {
		ids = append(ids, e.ID)
	}
	if got := strings.Join(ids, " "); got != want {
		r.Fatalf("the listing has %q, want %q", got, want)
	}
}

func TestWhereChoosesRowsEverywhere(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		check := feed.TrackChecker(r.feed)
		r.exec(createOrdersWithStatus, `insert into orders (id, status, total) values (1, 'draft', 1), (2, 'paid', 2), (3, null, 3)`)
		r.track("orders", ordersWhere(`orders.status <> 'draft' and status <> 'outfeed.%s\$1' -- a comment`))
		check(r.Context())
		r.expect("snapshot 2")
		r.do(`insert into orders (id, status, total) values (4, 'draft', 4), (5, 'new', 5)`, "created 5")
		r.do(`update orders set total = 10 where id = 1`)
		entered := r.do(`update orders set status = 'new' where id = 1`, "created 1")
		r.do(`update orders set status = 'paid' where id = 1`)
		r.do(`update orders set total = 11 where id = 1`, "updated 1")
		left := r.do(`update orders set status = 'draft' where id = 2`, "deleted 2")
		r.expectStates(append(entered, left...), `{"id":1,"total":11}`, "gone")
		r.do(`delete from orders where id = 4`)
		r.expectListed("order", "1 5")

		before := r.tracking().Generation
		r.track("orders", ordersWhere(`total < 10`))
		check(r.Context())
		r.expect("deleted 1", "snapshot 2", "snapshot 3", "snapshot 5")
		if now := r.tracking(); now.Generation <= before || now.Where != `total < 10` {
			r.Errorf("after generation %d, the type is %+v", before, now)
		}
		r.track("orders", ordersWhere(`total < 10`))
		check(r.Context())
		r.expect()
		r.do(`delete from orders where id <> 5 and id <> 3`, "deleted 2")
		r.do(`update orders set total = 50 where id = 3`, "deleted 3")
		r.do(r.pick(`truncate orders`, `delete from orders`), "deleted 5")
	})
}

func TestRowThatFailsTheWhereIsLeftOut(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(createOrdersWithStatus, `insert into orders (id, doc) values (1, '{"n":1}'), (2, 'no json'), (3, '{"n":1}')`)
		r.track("orders", ordersWhere(r.pick(`(doc::json ->> 'n')::int = 1`, `doc ->> 'n' = 1 and json_extract(doc, '$.n') = 1`)))
		r.ok(r.feed.Backfill(r.Context(), "order", func(_, total int64) {
			if total != 2 {
				r.Errorf("the backfill counted %d rows", total)
			}
		}))
		events := r.expect("snapshot 1", "snapshot 3")
		r.do(`insert into orders (id, doc) values (4, '{')`)
		r.do(`update orders set doc = '[' where id = 1`, "deleted 1")
		r.expectStates(events, "gone", `{"id":3,"total":null}`)
		r.do(`update orders set doc = '{"n":1}' where id = 2`, "created 2")
		r.expectListed("order", "2 3")
		page, err := r.feed.ReadRows(r.Context(), feed.RowQuery{Type: "order"})
		r.ok(err)
		if got := string(page.Rows.Lines); strings.Count(got, "\n") != 2 || !strings.HasPrefix(got, "2\t") || !strings.Contains(got, "\n3\t") {
			r.Errorf("a mirror would get %q", got)
		}
		r.do(`delete from orders where id = 4`)
		feed.TrackChecker(r.feed)(r.Context())
		r.expect()
	})
}

func TestBadWhereIsRefusedByName(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(createOrdersWithStatus, `create table others (id int)`)
		cases := map[string]string{
			`status <>`:                                    "does not parse",
			`total > 1) or (true`:                          "does not parse",
			`true); drop table others; --`:                 "does not parse",
			`"statsu" = 'a'`:                               "statsu",
			`id in (select id from others)`:                "no other table",
			`others.id = 1`:                                "no other table",
			`placed < current_timestamp`:                   "not immutable",
			`random() > 0`:                                 "not immutable",
			r.pick(`orders is not null`, `abs(total) > 1`): r.pick("whole row", "abs"),
			r.pick(`total`, `status like doc`):             r.pick("boolean", "like"),
			r.pick(`sum(total) > 1`, `max(total) > 1`):     "aggregate",
			r.pick(`total = 'x'`, `doc ->> status = 1`):    r.pick("integer", "constant path"),
		}
		for where, cause := range cases {
			err := r.feed.Track(r.Context(), "orders", ordersWhere(where))
			if !errors.Is(err, feed.ErrInvalidTable) || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "the where") {
				r.Errorf("%s gave %v, want %q", where, err, cause)
			}
		}
		r.exec(`insert into others values (1)`)
		r.do(`insert into orders (id) values (1)`)
	})
}

func TestWhereFollowsMigrations(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		check := feed.TrackChecker(r.feed)
		r.exec(createOrdersWithStatus)
		table := ordersWhere(`coalesce(status, 'new') <> 'draft'`)
		r.track("orders", table)
		events := r.do(`insert into orders (id, status) values (1, 'paid'), (2, 'draft')`, "created 1")

		r.exec(`alter table orders rename status to stage`, `alter table orders rename to sales`)
		r.expectStates(events, `{"id":1,"total":null}`)
		check(r.Context())
		r.track("orders", table)
		r.expectProblem("")
		r.do(`update sales set stage = 'new' where id = 2`, "created 2")
		r.do(`update sales set stage = 'draft' where id = 2`, "deleted 2")

		if r.postgres {
			r.exec(`create type stage as enum ('new', 'draft', 'paid')`, `alter table sales alter stage type stage using stage::stage`)
			r.expectListed("order", "1")
			check(r.Context())
			r.expect("snapshot 1")
			r.do(`update sales set stage = 'paid' where id = 2`, "created 2")

			r.exec(`alter type stage rename value 'draft' to 'open'`, `update sales set total = 1`)
			r.recorder.Events() // a session that has planned the trigger goes on with the label's OID
			r.expectProblem("draft")
			if _, err := r.feed.States(r.Context(), events); err == nil {
				r.Error("state was served under a where that cannot run")
			}
		}

		r.exec(`alter table sales drop column stage`)
		r.do(`insert into sales (id) values (3)`)
		r.expectProblem("no column")
	})
}

func TestWhereTakesOperatorsFromAnExtension(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(`create extension citext`, `create table orders (id int primary key, total int, mail citext)`)
	r.track("orders", ordersWhere(`mail = 'A@B'`))
	r.do(`insert into orders values (1, 1, 'a@b'), (2, 2, 'c@d')`, "created 1")
	r.expectListed("order", "1")
}

// In a trigger, old and new have no affinity.
func TestSQLiteWhereComparesAsAQueryDoes(t *testing.T) {
	for _, where := range []string{`status = 5`, `total = '5'`, `'5' = total`, `total in ('4', '5')`, `total between '4' and '5'`, `status like '5%'`} {
		t.Run(where, func(t *testing.T) {
			r, _ := captureOnSQLite(t)
			r.exec(createOrdersWithStatus)
			r.track("orders", ordersWhere(where))
			r.do(`insert into orders (id, status, total) values (1, 5, 5), (2, 6, 6)`, "created 1")
			r.expectListed("order", "1")
			r.do(`delete from orders`, "deleted 1")
		})
	}
}
