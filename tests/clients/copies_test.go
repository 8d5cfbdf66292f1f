//go:build clients

package clients

import (
	"syscall"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestTwoCopies(t *testing.T) {
	eachLanguage(t, func(w *world, l language) { takeTurns(w, l, l) })
}

func TestTwoCopiesInDifferentLanguages(t *testing.T) {
	eachLanguage(t, func(w *world, l language) { takeTurns(w, l, l.next()) })
}

// takeTurns pauses the copy that delivers inside a transaction, and later stops the one that has taken over.
func takeTurns(w *world, first, second language) {
	w.serve()
	// A filter is stored as text, on which the copies must agree.
	a := w.start(first, "COPY=a", "TYPES=order,<😀>,～")
	w.awaitCheckpoint(w.append(""))
	b := w.start(second, "COPY=b", "TYPES=～,<😀>,order,order")
	w.awaitReport("both copies", func(r report) bool { return r.Copies == 2 })
	w.awaitCheckpoint(w.append(""))

	open := w.closeGate()
	w.append("", "gate")
	w.awaitGate()
	a.pause()
	open()
	w.awaitCheckpoint(w.append(""))

	a.Signal(syscall.SIGCONT)
	w.awaitGateLeft()
	w.awaitCheckpoint(w.append(""))

	holder := value[string](w, w.consumer, "select holder from outfeed.sink_leases")
	b.stop()
	equal(w, "the leases that a clean stop has left", column[string](w, w.consumer, "select name from outfeed.sink_leases where holder = '"+holder+"'"), nil)
	w.append("")
	w.expectOnce()
	equal(w, "the copies that delivered", column[string](w, w.consumer, "select copy from handled order by seq"), []string{"a", "a", "b", "b", "b", "b", "a"})
}

// A copy that wakes has seen its lease run out. Here only the database knows.
func TestACopyThatHasLostItsLeaseCommitsNothing(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		w.start(l)
		w.awaitCheckpoint(w.append(""))
		before := w.checkpoint()
		open := w.closeGate()
		w.append("gate")
		w.awaitGate()
		dbtest.Exec(w, w.consumer, "update outfeed.sink_leases set holder = 'another'")
		open()
		w.awaitGateLeft()
		w.expectUnmoved(before, "1")

		dbtest.Exec(w, w.consumer, "delete from outfeed.sink_leases")
		w.expectOnce()
	})
}

func TestANameServesOneFilter(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		w.append("")
		w.start(l, "TYPES=order,note")
		w.expectOnce()
		w.start(l.next(), "TYPES=order").fails("OTHER_PURPOSE", "name of its own")
		w.append("")
		w.expectOnce()
	})
}
