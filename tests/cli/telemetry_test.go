package cli_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func readDoc(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", name))
	feedkit.Must(t, err)
	return string(text)
}

// text returns the body of a GET that succeeds.
func (s served) text(t *testing.T, path string) string {
	t.Helper()
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + s.http + path)
	feedkit.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s %s %v", path, response.Status, body, err)
	}
	return string(body)
}

// awaitMetrics waits until a scrape has a line for each pattern, and returns that scrape.
func (s served) awaitMetrics(t *testing.T, patterns ...string) (scrape string) {
	t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile("(?m)^outfeed_" + pattern + "$")
		testkit.Eventually(t, pattern, func() bool { scrape = s.text(t, "/metrics"); return line.MatchString(scrape) })
	}
	return scrape
}

func TestMetricsTellWhatIsWrong(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	db := dbtest.Open(t, database)
	proxy, proxied := dbtest.Proxy(t, database)
	dbtest.Exec(t, db, `create table users (id int primary key, name text)`, `create table copies (id int primary key, name text check (name <> 'bad'))`)
	s := startServe(t, "--config", configFile(t, fmt.Sprintf(`
database: %q
track: [{ type: user, table: users, columns: [id, name] }]
retention: [{ type: ping, delete_after: 1s }]
sources: [{ id: in, kind: grpc, config: { bind: %q } }]
sinks: [{ id: copy, kind: mirror, from: { types: [user] }, config: { table: copies } }]
`, proxied, testkit.FreeAddr(t))))
	s.awaitMetrics(t, `delivery_connected{consumer="copy"} 1`)
	dbtest.Exec(t, db, `insert into users values (1, 'good')`, `select outfeed.append('ping', '1', 'sent')`)
	s.awaitMetrics(t, `delivery_events_total{consumer="copy"} [12]`)
	dbtest.Exec(t, db, `insert into users values (2, 'bad'), (3, 'good')`)
	scrape := s.awaitMetrics(t,
		`head{feed="outfeed"} [4-7]`, `events_numbered_total{.*} [4-7]`, `database_up{.*} 1`, `subscribers{.*} 1`, `tracked_broken{.*type="user"} 0`,
		`pruned_events_total{cause="expired",.*type="ping"} 1`, `source_state{source="in",state="running"} 1`, `dead_letters{consumer="copy"} 0`,
		`sink_state{sink="copy",state="blocked"} 1`, `sink_state{sink="copy",state="running"} 0`, `delivery_errors_total{.*} [1-9]\d*`,
		`consumer_lag_events{consumer="copy",.*} [2-5]`, `consumer_lag_seconds{consumer="copy",.*} [1-9].*`, `consumer_state{.*state="stuck"} 1`)

	page := readDoc(t, "monitoring.md")
	for _, name := range regexp.MustCompile(`outfeed_\w+`).FindAllString(readDoc(t, "alerts.yml")+page, -1) {
		if !strings.Contains(scrape, "# TYPE "+name+" ") {
			t.Errorf("%s is in the rules or the docs, but is not exported", name)
		}
	}
	for _, exported := range regexp.MustCompile(`# TYPE (outfeed_\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !strings.Contains(page, "`"+exported[1]+"`") {
			t.Errorf("%s is not in monitoring.md", exported[1])
		}
	}

	dbtest.Exec(t, db, `alter table users drop column name`)
	s.awaitMetrics(t, `tracked_broken{.*type="user"} 1`)
	dbtest.Exec(t, db, `alter table outfeed.events add check (entity_type <> 'jam')`, `select outfeed.append('jam', '1', 'sent')`)
	s.awaitMetrics(t, `waiting_events{.*} 1`, `waiting_age_seconds{.*} [0-9.]*[1-9].*`, `pass_errors_total{.*} [1-9]\d*`)
	proxy.Refuse(true)
	proxy.Cut()
	if scrape := s.awaitMetrics(t, `database_up{.*} 0`); strings.Contains(scrape, "outfeed_waiting_events{") {
		t.Errorf("a value that cannot be known is reported:\n%s", scrape)
	}
}

// traceCollector keeps what it is sent, as text and as hex.
type traceCollector struct {
	collector.UnimplementedTraceServiceServer
	got testkit.Buffer
}

func (c *traceCollector) Export(ctx context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	body, err := proto.Marshal(request)
	fmt.Fprintln(&c.got, metadata.ValueFromIncomingContext(ctx, "x-key"), string(body), hex.EncodeToString(body))
	return &collector.ExportTraceServiceResponse{}, err
}

func (c *traceCollector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintln(&c.got, r.URL.Path, r.Header["X-Key"], string(body), hex.EncodeToString(body))
	w.WriteHeader(http.StatusAccepted)
}

// acceptingSink is the configuration of a sink that takes every event.
func acceptingSink(t *testing.T) string {
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(hook.Close)
	return fmt.Sprintf(`sinks: [{ id: hook, kind: webhook, config: { url: %q, secret: whsec_%s } }]`, hook.URL, strings.Repeat("abcd", 8))
}

func TestTracesReachACollector(t *testing.T) {
	t.Parallel()
	const sampled = "0af7651916cd43dd8448eb211c80319c"
	for exporter, want := range map[string]struct {
		path        string
		rate, spans int
	}{"otlp_grpc": {"", 1, 2}, "otlp_http": {"/v1/traces", 0, 1}, "zipkin": {"/api/v2/spans", 0, 1}} {
		t.Run(exporter, func(t *testing.T) {
			c := &traceCollector{}
			web, rpc := httptest.NewServer(c), grpc.NewServer()
			t.Cleanup(web.Close)
			collector.RegisterTraceServiceServer(rpc, c)
			endpoint := web.URL
			if exporter == "otlp_grpc" {
				endpoint = "http://" + feedkit.Listen(t, rpc)
			}
			database := dbtest.PostgresURL(t)
			s := startServe(t, "--config", configFile(t, fmt.Sprintf(`
name: people
database: %q
%s
telemetry: { traces: { exporter: %s, endpoint: %q, sample_rate: %d, headers: { x-key: sesame } } }
`, database, acceptingSink(t), exporter, endpoint, want.rate)))
			for i, carried := range []map[string]string{nil, {"traceparent": "00-" + sampled + "-b7ad6b7169203331-01"}} {
				appendEvents(t, database, feed.Event{EntityType: "user", EntityID: "1", Type: "deleted", Metadata: carried})
				s.awaitMetrics(t, fmt.Sprintf(`delivery_events_total{.*} %d`, i+1))
			}
			testkit.Eventually(t, "the event's trace", func() bool { return strings.Contains(c.got.String(), sampled) })
			got := c.got.String()
			if strings.Count(got, "outfeed.deliver") != want.spans || !strings.HasPrefix(got, want.path) || !strings.Contains(got, "[sesame]") || !strings.Contains(got, "people") {
				t.Errorf("want %d spans of the service people, with the header; got %q", want.spans, got)
			}
		})
	}
}

func TestTraceSettingsAreChecked(t *testing.T) {
	t.Parallel()
	file := configFile(t, "telemetry:\n  traces:\n    exporter: jaeger\n    endpoint: collector:4317\n    sample_rate: 5\n    headers: { key: \"s3cret\\n\" }\n")
	o := runOutfeed(t, "validate", "--config", file)
	o.expect(t, max(o.code, 1), ":3: telemetry.traces.exporter", ":4: telemetry.traces.endpoint", ":5: telemetry.traces.sample_rate", ":6: telemetry.traces.headers")
	if strings.Contains(o.stdout+o.stderr, "s3cret") {
		t.Errorf("a header's value was printed: %s%s", o.stdout, o.stderr)
	}
}
