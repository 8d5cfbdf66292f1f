package cli_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestOpenTelemetrysVariablesAloneSendTraces(t *testing.T) {
	const sampled = "0af7651916cd43dd8448eb211c80319c"
	c := &traceCollector{}
	web := httptest.NewServer(c)
	t.Cleanup(web.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", web.URL+"/base")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=open%20sesame")
	t.Setenv("OTEL_SERVICE_NAME", "billing")
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_always_off")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	database := dbtest.PostgresURL(t)
	s := startServe(t, "--db", database, "--config", configFile(t, acceptingSink(t)))
	for i, carried := range []map[string]string{nil, {"traceparent": "00-" + sampled + "-b7ad6b7169203331-01"}} {
		appendEvents(t, database, feed.Event{EntityType: "user", EntityID: "1", Type: "deleted", Metadata: carried})
		s.awaitMetrics(t, fmt.Sprintf(`delivery_events_total{.*} %d`, i+1))
	}
	testkit.Eventually(t, "the event's trace", func() bool { return strings.Contains(c.got.String(), sampled) })
	got := c.got.String()
	if strings.Count(got, "outfeed.deliver") != 1 || !strings.HasPrefix(got, "/base/v1/traces [open sesame]") || !strings.Contains(got, "billing") {
		t.Errorf("want one span of the service billing, with the header; got %q", got)
	}
}
