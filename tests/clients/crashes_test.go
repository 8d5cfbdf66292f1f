//go:build clients

package clients

import (
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// killInATransaction kills a consumer between two events of one transaction, and starts it again.
func killInATransaction(w *world, l language, settings ...string) {
	w.serve()
	first := w.start(l, settings...)
	w.awaitCheckpoint(w.append(""))
	open := w.closeGate()
	w.append("", "gate", "")
	w.awaitGate()
	first.Kill()
	open()
	w.append("")
	w.start(l, settings...)
}

func TestAKilledConsumerAppliesEachEventOnce(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		killInATransaction(w, l)
		w.expectOnce()
	})
}

func TestAKilledConsumerMissesNoEffect(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		killInATransaction(w, l, "MODE=effects")
		w.expectAtLeastOnce()
	})
}

func TestKilledReplicas(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		other := testkit.FreeAddr(w)
		first, second := w.serve(), w.serveAt(other)
		w.start(l, "ADDRS="+w.addr+","+other)
		w.awaitCheckpoint(w.append(""))

		// The replica dies with more sent than the consumer has handled, and with more still to send.
		open := w.closeGate()
		w.append("gate")
		w.awaitGate()
		w.commit("select outfeed.append('order', n::text, 'placed', '', to_jsonb(repeat('x', 500000))) from generate_series(1, 40) n")
		first.Kill()
		open()
		w.append("")
		w.expectOnce()

		second.Kill()
		w.serve()
		w.append("")
		w.expectOnce()
	})
}
