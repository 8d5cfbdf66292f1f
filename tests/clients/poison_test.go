//go:build clients

package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestAPoisonEventBlocksUntilAnOperatorPassesIt(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		dbtest.Exec(w, w.consumer, "insert into poison values ('poison')")
		sound := w.append("before")
		poison := w.append("with it", "poison")
		last := w.append("after")
		consumer := w.start(l)
		w.awaitReport("it stuck", func(r report) bool {
			return r.State == "stuck" && r.Checkpoint == sound && strings.Contains(r.LastError, "poisoned")
		})
		consumer.WaitFor("poisoned")
		equal(w, "the handled entities", w.entities(), []string{"before"})
		contains(w, w.outfeed(w.consumerURL, "checkpoint show --json"), fmt.Sprintf(`"id":%d,`, sound))

		w.outfeed(w.consumerURL, fmt.Sprintf("checkpoint reset %s --after %d", name, poison))
		w.awaitCheckpoint(last)
		equal(w, "the handled entities", w.entities(), []string{"before", "after"})
	})
}

func TestDeadLetters(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		dbtest.Exec(w, w.producer, "create table accounts (id text primary key, balance numeric)", "insert into accounts values ('cured', 1.10)")
		w.serve("--track", "accounts:backfill=false:changes=true")
		dbtest.Exec(w, w.consumer, "insert into poison values ('cured'), ('dropped'), ('erased')")
		w.commit(
			"select outfeed.append('order', 'before', 'placed')",
			`select outfeed.annotate('{"traceparent": "unparsed"}')`,
			"update accounts set balance = 2",
			`select outfeed.append('order', 'dropped', 'placed', 'acme', '{"total": 9.90}')`)
		last := w.append("erased", "after")
		first := w.start(l, "DEAD_LETTER_AFTER=2", "STATE=1")
		w.awaitCheckpoint(last)
		equal(w, "the handled entities", w.entities(), []string{"before", "after"})
		letters := w.outfeed(w.consumerURL, "dead-letters list --json")
		contains(w, letters, "poisoned", `"attempts":2`)
		events := testkit.Outfeed(w, "replay", "--addr", w.addr, "--json", "--after", "1", "--until", "4").Output()
		contains(w, events, `"changed":["balance"]`, "9.90")
		contains(w, letters, strings.Split(events, "\n")...)

		// A retry that fails keeps the letter.
		attempts := value[int](w, w.consumer, "select attempts from outfeed.dead_letters where event_id = 2")
		w.outfeed(w.consumerURL, "dead-letters retry "+name+" 2")
		w.await(w.consumer, "select attempts = ? and not retry from outfeed.dead_letters where event_id = 2", attempts+1)
		w.outfeed(w.consumerURL, "dead-letters drop "+name+" 3")
		dbtest.Exec(w, w.consumer, "delete from poison")
		w.outfeed(w.producerURL, "erase --type order --entity erased")
		w.awaitCheckpoint(w.commit("update accounts set balance = 3"))
		equal(w, "the letters", column[int64](w, w.consumer, "select event_id from outfeed.dead_letters"), []int64{2})
		first.stop()

		// Another language retries it, with the state of that moment.
		w.outfeed(w.consumerURL, "dead-letters retry "+name+" --all")
		w.start(l.next(), "STATE=1")
		w.await(w.consumer, "select not exists (select from outfeed.dead_letters)")
		retried := "select concat_ws('|', transaction_id, entity_id, event_type, state::jsonb, traceparent) from handled where event_id = 2"
		equal(w, "the retries", column[string](w, w.consumer, retried), []string{`1|cured|updated|{"id": "cured", "balance": 3}|unparsed`})
	})
}

func TestADeadLetterAmongEffects(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		dbtest.Exec(w, w.consumer, "insert into poison values ('poison')")
		last := w.append("before", "poison", "after")
		w.start(l, "MODE=effects", "DEAD_LETTER_AFTER=2")
		w.awaitCheckpoint(last)
		dbtest.Exec(w, w.consumer, "delete from poison")
		w.outfeed(w.consumerURL, "dead-letters retry "+name+" 2")
		w.await(w.consumer, "select not exists (select from outfeed.dead_letters)")
		equal(w, "the effects", w.entities(), []string{"before", "poison", "poison", "after", "poison"})
	})
}
