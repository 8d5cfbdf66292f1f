package feed_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
)

// hostTrigger adds a row trigger on items that runs statements. On SQLite it fires before ours.
func (r *captureRig) hostTrigger(when, condition, statements string) {
	r.Helper()
	r.exec(r.pick(
		fmt.Sprintf(`create function host() returns trigger language plpgsql as $$ begin %s; return coalesce(new, old); end $$;
			create trigger host %s on items for each row when (pg_trigger_depth() = 0 and %s) execute function host()`, statements, when, condition),
		fmt.Sprintf(`create trigger host %s on items when %s begin %s; end`, when, condition, statements)))
}

// expectLastEventsMatchRows checks each entity's last event in each tenant: no row ends in a tombstone,
// and a payload is the state.
func (r *captureRig) expectLastEventsMatchRows() {
	r.Helper()
	events := r.recorder.Events()
	last := map[[3]string]int{}
	for i, e := range events {
		last[[3]string{e.EntityType, e.EntityID, e.TenantID}] = i
	}
	states := r.states(events...)
	for _, i := range last {
		e := events[i]
		if e.Type == "deleted" && states[i] != "gone" || e.Payload != nil && states[i] != string(e.Payload) {
			r.Errorf("the last event of type %s is %s %s, but the state is %s", e.EntityType, eventLine(e), e.Payload, states[i])
		}
	}
}

func TestNestedWritesEndAtTheRow(t *testing.T) {
	const moveBoth = `update items set org = 'b', name = 'outer'`
	const reinsert = `insert into items (id, org, name) values (2, 'a', 'nested')`
	type scene struct{ when, condition, nested, outer string }
	scenes := map[string]scene{
		"moves a later row on":      {"after update", "new.id = 1", `update items set org = 'c' where id = 2`, moveBoth},
		"moves a later row back":    {"after update", "new.id = 1", `update items set org = 'a' where id = 2`, moveBoth},
		"deletes a later row":       {"after update", "new.id = 1", `delete from items where id = 2`, moveBoth},
		"hides a later row":         {"after update", "new.id = 1", `update items set removed = '2024-01-01' where id = 2`, moveBoth},
		"gives a later row a key":   {"after update", "new.id = 1", `update items set id = 9 where id = 2`, moveBoth},
		"writes a later row twice":  {"after update", "new.id = 1", `update items set secret = 's' where id = 2; update items set name = 'n' where id = 2`, moveBoth},
		"changes an earlier row":    {"before update", "new.id = 2", `update items set org = 'c', name = 'nested' where id = 1`, moveBoth},
		"moves its own row":         {"after update", "new.org = 'b'", `update items set org = 'c' where id = new.id`, moveBoth},
		"moves its own row back":    {"after update", "new.org = 'b'", `update items set org = 'a' where id = new.id`, moveBoth},
		"changes an inserted row":   {"after insert", "new.id > 2", `update items set name = name || '!' where id > 2`, `insert into items (id, name) values (3, 'x'), (4, 'y')`},
		"puts back a deleted row":   {"after delete", "LAST", reinsert, `delete from items`},
		"takes a key that was left": {"after update", "LAST", reinsert, `update items set id = id + 10`},
	}
	t.Parallel()
	for name, c := range scenes {
		t.Run(name, func(t *testing.T) {
			captureOnEach(t, func(r *captureRig) {
				// Row 2 has gone, and our trigger has not fired for it yet.
				condition := strings.Replace(c.condition, "LAST", r.pick("old.id = 1", "old.id = 2"), 1)
				r.exec(createItems)
				r.track("items", itemsTable())
				table := itemsTable()
				table.Type, table.History = "kept", true
				r.track("items", table)
				r.exec(`insert into items (id, org, name) values (1, 'a', 'x'), (2, 'a', 'y')`)
				r.hostTrigger(c.when, condition, c.nested)
				r.exec(c.outer)
				r.expectLastEventsMatchRows()
			})
		})
	}
}

func TestFunctionRewritesTheRowsOfItsStatement(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.trackFilled(300) // more than the notes hold
	r.exec(`create function finish(job bigint) returns void language sql as $$ update items set name = 'done' where id = job $$`,
		`with claimed as (update items set name = 'claimed' returning id) select finish(id) from claimed`)
	r.expectHistoryLeadsToTable("item")
}

func TestSQLiteBeforeTriggerWritesItsOwnRow(t *testing.T) {
	for _, outer := range []string{`update items set org = 'b'`, `update items set org = org, name = name`} {
		t.Run(outer, func(t *testing.T) {
			r, _ := captureOnSQLite(t)
			r.trackFilled(1)
			r.hostTrigger("before update", "true", `update items set org = 'c', name = 'nested' where id = old.id`)
			r.exec(outer)
			r.expectLastEventsMatchRows()
		})
	}
}

func TestOnlyHistoryAfterANestedWriteReadsTheTable(t *testing.T) {
	for history, want := range map[bool]int{false: 0, true: 1} {
		t.Run(fmt.Sprint("history=", history), func(t *testing.T) {
			r, _ := captureOnPostgres(t)
			r.exec(createItems)
			r.fillItems(3)
			r.hostTrigger("after update", "new.id = 1 and new.org = 'b'", `update items set org = 'c' where id = 2`)
			scans := func() (n int) {
				const count = `select pg_stat_get_xact_numscans('items'::regclass) + pg_stat_get_xact_numscans('items_pkey'::regclass)`
				tx := r.db.Begin()
				defer tx.Rollback()
				var before int
				r.ok(tx.Raw(count).Scan(&before).Error)
				r.ok(tx.Exec(`insert into items (id) values (3) on conflict (id) do update set name = 'again'`).Error)
				r.ok(tx.Exec(`update items set org = 'b'`).Error)
				r.ok(tx.Exec(`delete from items`).Error)
				r.ok(tx.Raw(count).Scan(&n).Error)
				return n - before
			}
			untracked := scans()
			r.track("items", feed.Table{Type: "item", Columns: []string{"name"}, Tenant: "org", History: history})
			if extra := scans() - untracked; extra != want {
				t.Errorf("the trigger read the table %d times, want %d", extra, want)
			}
		})
	}
}
