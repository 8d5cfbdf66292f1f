package api_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/internal/status"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestConsumersStayWithTheirTokens(t *testing.T) {
	t.Parallel()
	f := feedkit.Start(t, dbtest.Open(t, dbtest.SQLitePath(t)))
	memo := []string{"memo"}
	authorizer, err := api.Tokens(
		api.Token{Secret: "all", Scope: api.Scope{Name: "all"}},
		api.Token{Secret: "a", Scope: api.Scope{Name: "a", Types: memo}},
		api.Token{Secret: "b", Scope: api.Scope{Name: "b", Types: memo}},
		api.Token{Secret: "x", Scope: api.Scope{Tenants: []string{"x"}}},
		api.Token{Secret: "y", Scope: api.Scope{Tenants: []string{"y"}}},
		api.Token{Secret: "memo-admin", Scope: api.Scope{Name: "memo-admin", Types: memo, Admin: true}})
	feedkit.Must(t, err)
	client := outfeedv1.NewFeedServiceClient(feedkit.Serve(t, f, api.WithAuthorizer(authorizer)))
	c := serveHTTP(t, api.Handler(f, api.WithAuthorizer(authorizer)))
	for _, token := range []string{"all", "a", "b", "x", "y"} {
		stream, err := client.ReportConsumer(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token))
		feedkit.Must(t, err)
		feedkit.Must(t, stream.Send(&outfeedv1.ReportConsumerRequest{Name: "same", Error: token}))
		_, err = stream.CloseAndRecv()
		feedkit.Must(t, err)
	}
	seenBy := func(token string) string {
		var s status.Status
		feedkit.Must(t, json.Unmarshal([]byte(c.get("/v1/status", "Authorization", "Bearer "+token).body), &s))
		if (s.Waiting != nil) != (token == "all") {
			t.Errorf("token %s is told of waiting rows: %+v", token, s.Waiting)
		}
		var reporters []string
		for _, consumer := range s.Consumers {
			reporters = append(reporters, consumer.LastError)
		}
		slices.Sort(reporters)
		return strings.Join(reporters, " ")
	}
	testkit.Eventually(t, "five consumers of one name", func() bool { return seenBy("all") == "a all b x y" })
	for token, want := range map[string]string{"a": "a", "x": "x", "memo-admin": "a b"} {
		if got := seenBy(token); got != want {
			t.Errorf("token %s sees the consumers of %q, want %q", token, got, want)
		}
	}
	forget := func(owner string) httpAnswer {
		return c.do(http.MethodPost, "/v1/consumers/forget?name=same&owner="+owner, "Authorization", "Bearer memo-admin")
	}
	forget("all").problem(t, 404, "NO_SUCH_CONSUMER")
	testkit.Eventually(t, "one to be forgotten", func() bool { forget("b"); return seenBy("all") == "a all x y" })
}

func TestChangesRefuseOtherSitesAndNameBadParameters(t *testing.T) {
	t.Parallel()
	c := serveHTTP(t, api.Handler(feedkit.Start(t, dbtest.Open(t, dbtest.SQLitePath(t)))))
	for _, path := range []string{"consumers/forget", "tables/backfill", "dead-letters/retry", "dead-letters/drop", "sinks/replay", "sinks/cancel-replay", "sinks/rewind"} {
		for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://pages.example"}, {"Origin", "null"}} {
			c.do(http.MethodPost, "/v1/"+path, header...).problem(t, 403, "CROSS_SITE")
		}
		c.get("/v1/"+path).problem(t, 405, "METHOD_NOT_ALLOWED")
	}
	c.do(http.MethodPost, "/v1/sinks/rewind?sink=s&after=0", "Origin", c.server.URL).problem(t, 404, "NO_CONNECTORS")
	for request, parameter := range map[string]string{
		"GET history?before=0": "before", "GET history?limit=1001": "limit", "GET history?type=": "type", "GET history?entity=%00": "entity",
		"GET history?since=today": "since", "GET history?since=2026-02-01T00:00:00Z&until=2026-01-01T00:00:00Z": "until",
		"GET rates?minutes=0": "minutes", "GET events/x": "id", "GET dead-letters": "consumer", "POST consumers/forget": "name",
		"POST dead-letters/drop?consumer=c": "id", "POST dead-letters/drop?consumer=c&id=1&all": "id",
		"POST dead-letters/drop?consumer=c&all&count=2": "count", "POST dead-letters/drop?consumer=c&all&count=&latest=": "count",
		"POST dead-letters/drop?consumer=c&id=1&count=1&latest=2026-01-01T00:00:00Z": "count", "POST tables/backfill": "type",
		"POST sinks/replay?sink=s": "after", "POST sinks/replay?sink=s&after=5&until=5": "until",
		"POST sinks/rewind?sink=s&after=1&since=2026-01-01T00:00:00Z": "after", "POST sinks/rewind?after=1": "sink",
	} {
		method, path, _ := strings.Cut(request, " ")
		if p := c.do(method, "/v1/"+path).problem(t, 400, "INVALID_REQUEST"); p.Parameter != parameter {
			t.Errorf("%s blames %q, want %q", request, p.Parameter, parameter)
		}
	}
	if policy := c.get("/").Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the page's policy is %q", policy)
	}
	c.get("/assets/..%2findex.html").problem(t, 404, "NO_SUCH_ROUTE")
}
