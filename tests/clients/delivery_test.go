//go:build clients

package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestEventsArriveExactlyAsFiltered(t *testing.T) {
	const (
		numbers = `{"big": 9007199254740993, "fine": 0.10000000000000000001}`
		trace   = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	)
	eachLanguage(t, func(w *world, l language) {
		dbtest.Exec(w, w.producer, "create table accounts (id bigint primary key, org text, balance numeric)")
		w.serve("--track", "accounts:tenant=org:backfill=false")
		w.append("before the start")
		w.commit("insert into accounts values (1, 'acme', 0)")
		w.start(l, "FROM_NOW=1", "STATE=1", "TYPES=accounts,note", "TENANTS=acme,żółw")
		w.awaitCheckpoint(0)

		last := w.commit(
			"insert into accounts values (9007199254740993, 'acme', 0.10000000000000000001)",
			"insert into accounts values (2, 'other', 0)",
			"delete from accounts where id = 1",
			fmt.Sprintf(`select outfeed.append('note', 'a''"😀', 'written', 'żółw', '%s', '{"traceparent": "%s"}')`, numbers, trace),
			"select outfeed.append('order', '1', 'placed', 'acme')")
		w.awaitCheckpoint(last) // It passes the events that the filter leaves out.
		got := column[string](w, w.consumer, `
			select concat_ws('|', event_id, transaction_id, entity_type, entity_id, event_type, tenant_id, payload,
			  case when state = 'gone' then state else state::jsonb::text end, traceparent)
			from handled order by seq`)
		equal(w, "the events", got, []string{
			`3|3|accounts|9007199254740993|created|acme||{"id": 9007199254740993, "org": "acme", "balance": 0.10000000000000000001}|`,
			`5|3|accounts|1|deleted|acme||gone|`,
			`6|3|note|a'"😀|written|żółw|` + numbers + "|" + numbers + "|" + trace,
		})
	})
}

func TestTheReleasedProducerCannotFilterOnChangedColumns(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		dbtest.Exec(w, w.producer, "create table accounts (id text primary key, balance int, note text)", "insert into accounts values ('a', 1)")
		serve := []string{"serve", "--db", w.producerURL, "--grpc", w.addr, "--http", testkit.FreeAddr(w), "--track", "accounts:backfill=false"}
		released := testkit.Start(w, testkit.ReleasedCommand(w, serve...))
		released.WaitFor("msg=serving")
		dbtest.Exec(w, w.producer, "update accounts set note = 'unwanted'")
		w.start(l, "CHANGED=balance").WaitFor("a producer of release 0.1 cannot filter on changed columns")
		released.Stop()

		w.serve("--track", "accounts:backfill=false:changes=true")
		wanted := w.commit("update accounts set balance = 2")
		w.awaitCheckpoint(wanted)
		equal(w, "the handled events", column[int64](w, w.consumer, "select event_id from handled"), []int64{wanted})
	})
}

func TestWholeTransactions(t *testing.T) {
	const (
		many  = "select outfeed.append('order', n::text, 'placed') from generate_series(1, 300) n"
		large = "select outfeed.append('order', n::text, 'placed', '', to_jsonb(repeat('x', 100000))) from generate_series(1, 12) n"
	)
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		// One has more events than a consumer's batch, and the other more bytes than a response.
		write := func() {
			w.append("", "")
			w.commit(many)
			w.commit(large)
			w.append("")
		}
		write()
		w.start(l)
		w.expectOnce()
		write()
		w.expectOnce()
	})
}

func TestIDsAbove32Bits(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		first := w.start(l)
		w.awaitCheckpoint(w.append(""))
		feedkit.SkipYear(w, feedkit.Open(w, w.producer, feed.Config{Attach: true}), w.producer)
		id := w.append("", "")
		if id <= 1<<32 {
			w.Fatalf("the ids have only skipped to %d", id)
		}
		w.awaitReport("it idle", func(r report) bool { return r.State == "idle" && r.Checkpoint == id })
		first.stop()
		contains(w, w.outfeed(w.consumerURL, "checkpoint show --json"), fmt.Sprintf(`"id":%d,`, id))

		w.append("")
		w.start(l.next())
		w.expectOnce()
	})
}

func TestEveryLanguageCreatesTheSameTables(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		w.start(l)
		w.awaitCheckpoint(0)
		reference := dbtest.PostgresURL(w)
		w.outfeed(reference, "migrate --tables consumer")
		dump := func(url string) (lines []string) {
			rows := "--exclude-table-data=outfeed.(checkpoints|purposes|sink_leases)"
			for line := range strings.Lines(dbtest.Tool(w, "pg_dump", "--schema=outfeed", rows, url)) {
				if !strings.Contains(line, "restrict ") { // a random key
					lines = append(lines, line)
				}
			}
			return lines
		}
		equal(w, "the tables", dump(w.consumerURL), dump(reference))
	})
}

func TestTLSAndTokens(t *testing.T) {
	const config = `
grpc: { tls: { cert: %s, key: %s } }
tokens: [{ name: billing, token: the-token-of-the-billing-service, types: [order] }]`
	eachLanguage(t, func(w *world, l language) {
		ca := testkit.NewCA(w)
		cert, key := ca.Issue()
		w.serve("--config", testkit.WriteFile(w, "outfeed.yaml", fmt.Sprintf(config, cert, key)))
		trust, token := "CA="+ca.File, "TOKEN=the-token-of-the-billing-service"
		w.start(l, trust, token, "TYPES=order,secret", "NAME=curious").fails("PERMISSION_DENIED", "secret")

		w.append("")
		right := w.start(l, trust, token)
		w.expectOnce()
		right.stop()

		before := w.checkpoint()
		w.append("")
		w.start(l, trust, "TOKEN=a-wrong-one").fails("UNAUTHENTICATED", "token")
		w.expectUnmoved(before, "1")
	})
}
