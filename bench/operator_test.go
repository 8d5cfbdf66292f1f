package bench

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// operated is a history with consumers that are far behind, which are the dearest to count.
type operated struct {
	server
	url    string
	middle time.Time
}

func operate(b *testing.B, n int) operated {
	o := operated{url: history(b, n)}
	db := dbtest.Open(b, o.url)
	must(b, db.Raw(`select time from outfeed.events where id = ?`, n/2).Scan(&o.middle).Error)
	f := feedkit.Open(b, db, feed.Config{})
	forget := func() { dbtest.Exec(b, db, `delete from outfeed.reports`) }
	forget() // other benchmarks' consumers
	b.Cleanup(forget)
	stop := feedkit.Run(b, f)
	for name, filter := range map[string]feed.Filter{
		"all": {}, "orders": {Types: []string{"order"}}, "rare": {Types: []string{"rare"}}, "deletions": {EventTypes: []string{"deleted"}},
		"one tenant": {Tenants: []string{"tenant-7"}},
	} {
		_, err := host.NewReporter(b.Context(), f, feed.Identity{Name: name, Filter: filter})
		must(b, err)
	}
	stop()
	consumers, err := f.Consumers(b.Context())
	if err != nil || len(consumers) != 5 {
		b.Fatalf("the consumers are %+v: %v", consumers, err)
	}
	o.server = serve(b, o.url)
	return o
}

// BenchmarkOperator holds `status`, and the requests of every page of the dashboard, on 6,000,000 events
// against the same on 600,000. Below a scale of 1 the smaller feed may not reach the bounds on counting.
func BenchmarkOperator(b *testing.B) {
	large, small := operate(b, scaled(6_000_000)), operate(b, scaled(600_000))
	compare := func(name string, work func(operated)) {
		millis := func(o operated) func() float64 { return func() float64 { return 1000 / rate(1, func() { work(o) }) } }
		medians := alternate(15, millis(large), millis(small))
		report(b, figure{name: name + ", against a tenth of the events", value: medians[0], reference: medians[1], unit: "ms", atMost: 2})
	}
	get := func(o operated, paths ...string) {
		for _, path := range paths {
			response, err := http.Get("http://" + o.http + "/v1/" + path)
			must(b, err)
			body, err := io.ReadAll(response.Body)
			if _ = response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
				b.Fatalf("%s: %s, %v", path, body, err)
			}
		}
	}
	compare("`outfeed status`", func(o operated) {
		if p := testkit.Outfeed(b, "status", "--db", o.url); p.Wait() != 3 { // the consumers are disconnected
			b.Fatal(p.Stdout(), p.Stderr())
		}
	})
	for _, page := range []struct {
		name  string
		paths []string
	}{
		{"Consumers, connectors and dead letters pages", []string{"status"}},
		{"Overview's chart of 24 h", []string{"rates?minutes=1440"}},
		{"Events page", []string{"history"}},
		{"Events page of a rare type", []string{"history?type=rare"}},
		{"Events page of a tenant", []string{"history?tenant=tenant-7"}},
		{"Events page of a type and tenant that never meet", []string{"history?type=order&tenant=nobody"}},
		{"Entity page", []string{"history?type=order&entity=1&tenant=tenant-1", "events/1", "events?until=1&state"}},
		{"Live page's start", []string{"events?after=head"}},
	} {
		compare(page.name, func(o operated) { get(o, page.paths...) })
	}
	compare("Events page of a minute in the middle", func(o operated) {
		get(o, fmt.Sprintf("history?since=%s&until=%s", o.middle.Add(-time.Minute).UTC().Format(time.RFC3339), o.middle.UTC().Format(time.RFC3339)))
	})
}
