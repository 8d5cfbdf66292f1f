package cli_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/internal/feedkit"
	"github.com/outfeed/outfeed/internal/testkit"
)

func TestEventSourceOutlastsOutages(t *testing.T) {
	database := dbtest.PostgresURL(t)
	proxy, proxied := dbtest.Proxy(t, database)
	s := startServe(t, "--db", proxied)
	appendEvents(t, database, feedkit.Events("before", 1)...)

	b := openBrowser(t)
	b.do(chromedp.Navigate("http://" + s.http + "/healthz"))
	b.until(`(window.source = new EventSource("/v1/events?after=0&heartbeat_ms=50"), window.seen = [], window.problems = [],
		source.onmessage = (m) => seen.push(JSON.parse(m.data).entity_type),
		source.addEventListener("problem", (m) => problems.push(JSON.parse(m.data).detail)), true)`)
	b.until(`seen.join() === "before"`)

	// The first problem ends the open stream, and the second answers a reconnect.
	proxy.Refuse(true)
	proxy.Cut()
	appendEvents(t, database, feedkit.Events("outage", 2)...)
	b.until(`problems.length >= 2`)
	proxy.Refuse(false)
	b.until(`seen.join() === "before,outage,outage"`)

	s.Kill()
	proxy.Refuse(true)
	testkit.Outfeed(t, "serve", "--grpc", s.grpc, "--http", s.http, "--db", proxied)
	appendEvents(t, database, feedkit.Events("restart", 1)...)
	b.until(`problems.some((detail) => detail.includes("the server is starting"))`)
	proxy.Refuse(false)
	b.until(`seen.join() === "before,outage,outage,restart"`)
}
