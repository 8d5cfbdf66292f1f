package cli_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/outfeed/outfeed/tests/browser"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestEventSourceOutlastsOutages(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	proxy, proxied := dbtest.Proxy(t, database)
	s := startServe(t, "--db", proxied)
	appendEvents(t, database, feedkit.Events("before", 1)...)

	b := browser.Open(t)
	b.Do(chromedp.Navigate("http://" + s.http + "/healthz"))
	b.Until(`(window.source = new EventSource("/v1/events?after=0&heartbeat_ms=50"), window.seen = [], window.problems = [],
		source.onmessage = (m) => seen.push(JSON.parse(m.data).entity_type),
		source.addEventListener("problem", (m) => problems.push(JSON.parse(m.data).detail)), true)`)
	b.Until(`seen.join() === "before"`)

	// The first problem ends the open stream, and the second answers a reconnect.
	proxy.Refuse(true)
	proxy.Cut()
	appendEvents(t, database, feedkit.Events("outage", 2)...)
	b.Until(`problems.length >= 2`)
	proxy.Refuse(false)
	b.Until(`seen.join() === "before,outage,outage"`)

	s.Kill()
	proxy.Refuse(true)
	testkit.Outfeed(t, "serve", "--grpc", s.grpc, "--http", s.http, "--db", proxied)
	appendEvents(t, database, feedkit.Events("restart", 1)...)
	b.Until(`problems.some((detail) => detail.includes("the server is starting"))`)
	proxy.Refuse(false)
	b.Until(`seen.join() === "before,outage,outage,restart"`)
}
