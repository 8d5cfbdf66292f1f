//go:build clients

package clients

import (
	"fmt"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestRestores(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		server := w.serve()
		backUp := func() string { return dbtest.Tool(w, "pg_dump", w.producerURL) }
		restore := func(dump string) {
			server.Kill()
			w.useProducer(dbtest.PostgresURL(w))
			dbtest.Psql(w, w.producerURL, dump)
			server = w.serve()
		}
		consumer := w.start(l)
		kept := w.append("kept")
		w.awaitCheckpoint(kept)
		older := backUp()

		restore(older) // which loses nothing yet
		w.append("lost")
		w.expectOnce()

		before := w.checkpoint()
		restore(older)
		last := w.append("new", "newer")
		consumer.fails("CURSOR_REWOUND", "restor")
		w.expectUnmoved(before, "kept", "lost")

		w.outfeed(w.consumerURL, fmt.Sprintf("checkpoint reset %s --after %d", name, kept))
		consumer = w.start(l)
		w.awaitCheckpoint(last)
		equal(w, "the handled entities", w.entities(), []string{"kept", "lost", "new", "newer"})

		before = w.checkpoint()
		restore("")
		consumer.fails("CURSOR_FOREIGN", "feed")
		w.expectUnmoved(before, "kept", "lost", "new", "newer")
	})
}

func TestExpiry(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		proxy := testkit.NewProxy(w, w.addr)
		consumer := w.start(l, "ADDRS="+proxy.Addr)
		w.awaitCheckpoint(w.append("handled"))
		before := w.checkpoint()

		proxy.Refuse(true)
		proxy.Cut()
		w.append("dropped")
		w.outfeed(w.producerURL, "prune --config "+testkit.WriteFile(w, "outfeed.yaml", "retention: [{ type: order, delete_after: 1ms }]"))
		w.append("kept")
		proxy.Refuse(false)
		consumer.fails("POSITION_EXPIRED", "dropped by age")
		w.expectUnmoved(before, "handled")
	})
}
