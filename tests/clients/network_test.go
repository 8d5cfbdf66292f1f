//go:build clients

package clients

import (
	"maps"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestABrokenConnectionToTheFeed(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		proxy := testkit.NewProxy(w, w.addr)
		w.start(l, "ADDRS="+proxy.Addr)
		w.awaitCheckpoint(w.append(""))
		for _, fault := range []func(){proxy.Blackhole, proxy.Cut} {
			fault()
			w.append("", "")
			w.expectOnce()
		}
	})
}

func TestABrokenConnectionToTheDatabase(t *testing.T) {
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		proxy, url := dbtest.Proxy(w, w.consumerURL)
		w.start(l, "DB="+url)
		w.awaitCheckpoint(w.append(""))
		partition := func() {
			proxy.Refuse(true)
			proxy.Blackhole()
			w.await(w.consumer, "select not exists (select from outfeed.sink_leases where expires > extract(epoch from now()) * 1000)")
			proxy.Refuse(false)
		}
		for _, fault := range []func(){proxy.Cut, partition} {
			open := w.closeGate()
			w.append("", "gate")
			w.awaitGate()
			fault()
			open()
			w.expectOnce()
		}
	})
}

// The lease is renewed throughout. Go leaves this fault to TCP's keepalive, which the proxy answers.
func TestOnlyTheTransactionsConnectionGoesSilent(t *testing.T) {
	t.Parallel()
	for _, l := range []language{node, java} {
		t.Run(string(l), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.serve()
			dbtest.Exec(w, w.consumer, "create unique index on handled (event_id)") // The retry needs the lost transaction's locks.
			proxy, url := dbtest.Proxy(w, w.consumerURL)
			open := w.closeGate()
			w.append("", "gate")
			consumer := w.start(l, "DB="+url, "DEAD_LETTER_AFTER=1")
			w.awaitGate()
			proxy.BlackholeFrom(value[int](w, w.consumer, "select client_port "+atTheGate))
			open()
			w.expectOnce()
			consumer.WaitFor("gone silent")
		})
	}
}

func TestAProxyThatAnswersInTheFeedsPlace(t *testing.T) {
	faults := maps.Clone(testkit.GatewayFaults)
	faults["no route"] = testkit.NoRoute
	eachLanguage(t, func(w *world, l language) {
		w.serve()
		gateway := testkit.NewGateway(w, w.addr)
		var refused atomic.Int64
		fail := func(answer http.HandlerFunc) {
			refused.Store(0)
			gateway.Fail(math.MaxInt, func(response http.ResponseWriter, request *http.Request) {
				if strings.HasSuffix(request.URL.Path, "/Subscribe") {
					refused.Add(1)
				}
				answer(response, request)
			})
		}
		outlast := func(fault string) {
			testkit.Eventually(w, "a retry after "+fault, func() bool { return refused.Load() >= 2 })
			gateway.Fail(0, nil)
			w.append("", "")
			w.expectOnce()
		}

		fail(http.NotFound)
		w.start(l, "ADDRS="+gateway.Addr)
		outlast("a 404 at the start")
		for fault, answer := range faults {
			fail(answer)
			outlast(fault)
		}
	})
}
