package store_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// These cases need more than one writer at a time, so they are PostgreSQL's alone.

func postgresOutbox(t *testing.T) *outbox {
	return openOutbox(t, dbtest.Open(t, dbtest.PostgresURL(t)))
}

func TestCompleteWhenCommitsOvertakeEachOther(t *testing.T) {
	o := postgresOutbox(t)
	first, second := o.begin(), o.begin()
	o.append(first, thing("appended first"))
	o.append(second, thing("committed first"))
	must(t, second.Commit().Error)
	o.expect("committed first")
	must(t, first.Commit().Error)
	o.expect("committed first", "appended first")

	// The late event is older than the one before it, and must still be found by its time.
	late := o.read(store.Query{})[1]
	if position, err := o.Before(t.Context(), late.Time, 2); err != nil || position != 0 {
		t.Errorf("the position before the late event's time is %d (%v)", position, err)
	}
}

func TestLiveBesideOpenTransactions(t *testing.T) {
	o := postgresOutbox(t)
	slow, unrelated := o.begin(), o.begin()
	o.append(slow, thing("slow"))
	must(t, unrelated.Exec("select pg_current_xact_id()").Error)
	var want []string
	for i := range 200 { // no number of passes makes the feed give up on the slow commit
		rolledBack := o.begin()
		o.append(rolledBack, thing("rolled back"))
		rolledBack.Rollback()
		want = append(want, fmt.Sprint(i))
		o.append(o.db, thing(want[i]))
		if head := o.pass().Head; head != int64(i+1) {
			t.Fatalf("the head is %d after %d commits", head, i+1)
		}
	}
	must(t, slow.Commit().Error)
	o.expect(append(want, "slow")...)
}

// An open transaction keeps vacuum from removing the rows that have been numbered. A session keeps the plan
// that it made for a table of any size.
func TestPassReadsOnlyNewRowsWhateverItsStatistics(t *testing.T) {
	for _, rows := range []int{0, 1, 20, 3000} {
		o := postgresOutbox(t)
		fill := func(n int) {
			dbtest.Exec(t, o.db, fmt.Sprintf(`insert into outfeed.pending (entity_type, entity_id, event_type) select 'a', n, 'x' from generate_series(1, %d) n`, n))
		}
		dbtest.Exec(t, o.db, "alter table outfeed.pending set (autovacuum_enabled = off)")
		fill(rows)
		dbtest.Exec(t, o.db, "vacuum analyze outfeed.pending")
		o.append(o.begin(), thing("open"))

		session := o.begin()
		var tip struct {
			Epoch, Head int64
			Snapshot    string
		}
		pass := func() (entries int) {
			const read = "select pg_stat_get_xact_tuples_returned('outfeed.pending_pkey'::regclass)"
			before := scalar[int](t, session, read)
			must(t, session.Raw("select epoch, head, snapshot::text from outfeed.pass(?, ?, nullif(?, '')::pg_snapshot, false)",
				tip.Epoch, tip.Head, tip.Snapshot).Scan(&tip).Error)
			return scalar[int](t, session, read) - before
		}
		pass()
		fill(3000)
		pass()
		fill(1)
		if entries := pass(); entries > 10 || tip.Head != int64(rows+3001) {
			t.Errorf("with statistics of %d rows, a pass to id %d read %d entries of the index", rows, tip.Head, entries)
		}
	}
}

func TestHarmlessWritersNeverWait(t *testing.T) {
	o := postgresOutbox(t)
	o.append(o.db, thing("a"))
	numbering, other := o.begin(), o.begin()
	must(t, numbering.Exec("select outfeed.pass(0, 0, null, false)").Error)
	o.append(other, thing("c"))

	tx := o.begin()
	must(t, tx.Exec("set local lock_timeout = 1").Error)
	o.append(tx, thing("b"))
	must(t, errors.Join(tx.Commit().Error, numbering.Commit().Error))
	o.expect("a", "b")
}

func TestIdlePassWritesNothing(t *testing.T) {
	o := openOutbox(t, dbtest.Open(t, dbtest.StartServer(t, "autovacuum=off").URL))
	o.append(o.db, thing("a"))
	o.expect("a")
	const nextXid = "select pg_snapshot_xmax(pg_current_snapshot())::text"
	before := scalar[string](t, o.db, nextXid)
	o.pass()
	o.tip = o.tip.Sweeping()
	o.pass()
	if after := scalar[string](t, o.db, nextXid); after != before {
		t.Errorf("idle passes took transaction ids: %s to %s", before, after)
	}
}

func TestPassesLeaveNoDeadRowsButInPending(t *testing.T) {
	o := postgresOutbox(t)
	o.pass()
	const versions = `select (select xmin::text from outfeed.feed) || (select string_agg(xmin::text, '') from outfeed.epochs) || (select xmin::text from outfeed.server)`
	before := scalar[string](t, o.db, versions)
	o.append(o.db, thing("a"))
	o.expect("a")
	if scalar[string](t, o.db, versions) != before {
		t.Error("a pass rewrote a bookkeeping row")
	}
}

func TestPassIgnoresHostDefaults(t *testing.T) {
	url := dbtest.PostgresURL(t)
	o := openOutbox(t, dbtest.Open(t, url))
	dbtest.Exec(t, o.db,
		`create function demand_durable() returns trigger language plpgsql as $$ begin
			if current_setting('synchronous_commit') <> 'on' then raise 'asynchronous commit'; end if; return null; end $$`,
		`create trigger durable after insert on outfeed.events execute function demand_durable()`)
	for name, value := range map[string]string{
		"default_transaction_isolation": "serializable", "default_transaction_read_only": "on",
		"synchronous_commit": "off", "statement_timeout": "300", "lock_timeout": "1",
	} {
		url = dbtest.WithParam(t, url, name, value)
	}
	var strict *store.Store
	testkit.Eventually(t, "opening within the statement timeout", func() bool {
		strict, _ = store.Open(t.Context(), dbtest.Open(t, url), "")
		return strict != nil
	})

	// The strict pass waits, past its timeouts, for another that moves a row which it can still see.
	o.append(o.db, thing("a"))
	other := o.begin()
	must(t, other.Exec("select outfeed.pass(0, 0, null, false)").Error)
	done := make(chan error, 1)
	go func() {
		_, err := strict.Pass(t.Context(), store.Tip{})
		done <- err
	}()
	testkit.Eventually(t, "the pass to wait", func() bool {
		return len(done) > 0 || scalar[bool](t, o.db, `select exists (select from pg_stat_activity
			where datname = current_database() and wait_event = 'advisory' and now() - query_start > '500 ms')`)
	})
	o.append(o.db, thing("b"))
	must(t, other.Commit().Error)
	must(t, <-done)
	if n := scalar[int](t, o.db, "select count(*) from outfeed.events"); n != 2 {
		t.Errorf("the strict pass left %d events", n)
	}
}

func TestWhateverWaitsCanBeNumbered(t *testing.T) {
	o := postgresOutbox(t)
	dbtest.Exec(t, o.db, "create publication everything for all tables")
	var long string // incompressible, as a tracked table's key can be
	for len(long) < 6000 {
		long += rand.Text()
	}
	must(t, o.db.Exec(`insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, metadata)
		values (repeat('𝄞', 255), ?, 'x', ?, 'not json')`, long, long).Error)
	o.append(o.db, thing("next"))
	o.expect(long, "next")
	must(t, o.NewEpoch(t.Context()))
	if got := o.read(store.Query{Filter: store.Filter{Tenants: []string{long}}}); len(got) != 1 || got[0].Metadata["outfeed.raw"] != "not json" {
		t.Errorf("found %d events by their long tenant", len(got))
	}
}

func TestSweepFindsRowsWithForeignTransactionIDs(t *testing.T) {
	o := postgresOutbox(t)
	o.pass()
	dbtest.Exec(t, o.db, `insert into outfeed.pending (xid, entity_type, entity_id, event_type)
		values ('3', 't', 'past', 'x'), ('99999999999', 't', 'future', 'x')`)
	o.expect()
	o.tip = o.tip.Sweeping()
	o.expect("past", "future")
}

func TestAppendManyIsAtomic(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		o := openOutbox(t, dbtest.Open(t, url))
		tx := o.begin()
		var events []store.Event
		for _, e := range feedkit.Events("thing", 100_000) {
			events = append(events, store.Event(e))
		}
		o.append(tx, events...)
		o.expect()
		must(t, tx.Commit().Error)
		if last := o.read(store.Query{After: 99_999}); len(last) != 1 || last[0].EntityID != "100000" {
			t.Errorf("the feed ends with %+v", last)
		}
	})
}

// A rare type is read through its index, whatever the statistics say.
func TestRareTypeReadsOnlyItsOwnRows(t *testing.T) {
	o := postgresOutbox(t)
	pool, err := o.db.DB()
	must(t, err)
	pool.SetMaxOpenConns(1)
	dbtest.Exec(t, o.db, "alter table outfeed.events set (autovacuum_enabled = off)") // its reads would be counted
	fill := `insert into outfeed.pending (entity_type, entity_id, event_type)
		select case when n % 2000 = 0 then 'rare' when n % 2000 = 1 then 'scarce' else 'common' end, n, 'x' from generate_series(1, 10000) n`
	blocks := func() int {
		dbtest.Exec(t, o.db, "select pg_sleep(1.1)") // the server publishes its counters once a second
		var n int
		for previous := -1; n != previous; {
			previous, n = n, scalar[int](t, o.db, "select heap_blks_hit + heap_blks_read from pg_statio_all_tables where relid = 'outfeed.events'::regclass")
		}
		return n
	}
	for _, prepare := range []string{"select 'no statistics'", "analyze outfeed.events"} {
		dbtest.Exec(t, o.db, prepare, fill)
		o.pass()
		before := blocks()
		events := o.read(store.Query{Filter: store.Filter{Types: []string{"rare", "scarce"}}})
		if read := blocks() - before; len(events) < 10 || read < 5 || read > 60 {
			t.Errorf("after %q, %d events took %d blocks", prepare, len(events), read)
		}
	}
}

func TestSQLAppend(t *testing.T) {
	o := postgresOutbox(t)
	dbtest.Exec(t, o.db,
		`select outfeed.append(entity_type => 'order', entity_id => '42', event_type => 'paid', tenant_id => 'acme', payload => '{"total": 12}')`,
		`select outfeed.append('order', '43', 'paid', null, metadata => '{"by": "sql"}')`)
	events := o.read(store.Query{})
	if e := events[0]; e.TenantID != "acme" || string(e.Payload) != `{"total": 12}` || e.ContentType != "application/json" {
		t.Errorf("got %+v", e)
	}
	if e := events[1]; e.TenantID != "" || e.Payload != nil || e.Metadata["by"] != "sql" {
		t.Errorf("got %+v", e)
	}
	if got := scalar[string](t, o.db, `select concat_ws(' ', id, entity_type, entity_id, event_type, tenant_id, time <= now()) from outfeed.events where id = 1`); got != "1 order 42 paid acme t" {
		t.Errorf("the table shows %q", got)
	}
	for arguments, message := range map[string]string{
		`'', '1', 'x'`:                    "entity_type is empty",
		`'*', '1', 'x'`:                   "every type",
		`'t', null, 'x'`:                  "entity_id is empty",
		`'t', repeat('x', 1025), 'x'`:     "entity_id has 1025 bytes",
		`'t', '1', ''`:                    "event_type is empty",
		`'t', '1', 'x', repeat('é', 128)`: "tenant_id has 256 bytes",
		`'t', '1', 'x', '', to_jsonb(repeat('x', 2097152))`: "payload has 2097154 bytes",
		`'t', '1', 'x', metadata => '{"n": null}'`:          `key "n" of metadata has a JSON null`,
		`'t', '1', 'x', metadata => '{"n": ["a"]}'`:         `key "n" of metadata has a JSON array`,
		`'t', '1', 'x', metadata => '["a"]'`:                "must be a JSON object",
	} {
		if err := o.db.Exec("select outfeed.append(" + arguments + ")").Error; err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("append(%s): got %v, want %s", arguments, err, message)
		}
	}
	o.expect("42", "43")
}
