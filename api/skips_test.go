package api_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/fault"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestClientsLearnOfARestore(t *testing.T) {
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	f := feedkit.Start(t, db)
	c := serveHTTP(t, api.Handler(f))
	feedkit.Must(t, f.Append(db, feedkit.Events("order", 10)...))
	c.get("/v1/events")
	dump := dbtest.Tool(t, "pg_dump", url)
	feedkit.Must(t, f.Append(db, feedkit.Events("order", 50)...))
	sent, stream := []string{""}, c.stream("until=head") // the id: of each event
	for range 60 {
		sent = append(sent, stream.message()["id"])
	}

	url = dbtest.PostgresURL(t)
	dbtest.Psql(t, url, dump)
	db = dbtest.Open(t, url)
	f = feedkit.Start(t, db)
	feedkit.Must(t, f.Append(db, feedkit.Events("order", 60)...))
	skip := feedkit.LastSkip(t, f)

	c = serveHTTP(t, api.Handler(f))
	for _, last := range []string{"60", sent[11], sent[60]} {
		got := c.get("/v1/events", "Accept", "text/event-stream", "Last-Event-ID", last)
		got.problem(t, 409, "CURSOR_REWOUND")
	}
	for last, want := range map[string]int64{sent[4]: 5, sent[10]: skip.Next} {
		if e := c.stream("", "Last-Event-ID", last).event(); e.ID != want {
			t.Errorf("the stream went on with %d, want %d", e.ID, want)
		}
	}

	conn := feedkit.Serve(t, f)
	plain, err := outfeedv1.NewEventServiceClient(conn).SubscribeEvents(t.Context(), plainRequest(true, "other>3", "order>60"))
	feedkit.Must(t, err)
	_, err = plain.Recv()
	if status.Code(err) != codes.FailedPrecondition || fault.Of(fault.FromStatus(err)).Kind != fault.ErrRewound {
		t.Errorf("subscribeEvents: %v", err)
	}
	d, err := outfeedv1.NewFeedServiceClient(conn).Describe(t.Context(), &outfeedv1.DescribeRequest{})
	feedkit.Must(t, err)
	if s := d.GetSkips(); len(s) != 1 || s[0].GetAfterId() != 10 || s[0].GetNextId() != d.GetHead()-59 {
		t.Errorf("described as %v", d)
	}
}

func TestPagesEndAtAnUntilInASkip(t *testing.T) {
	f, db, c := httpFeed(t, feedkit.Events("order", 2)...)
	feedkit.SkipYear(t, f, db)
	feedkit.Must(t, f.Append(db, feedkit.Events("order", 1)...))
	var page struct {
		More     bool
		Position int64
	}
	feedkit.Must(t, json.Unmarshal([]byte(c.get("/v1/events?until=50").body), &page))
	if page.More || page.Position != 2 {
		t.Errorf("got %+v", page)
	}
}

// queryCounter counts the statements on the table of events that pass through a connection.
type queryCounter struct {
	net.Conn
	queries *atomic.Int64
}

func (c queryCounter) Write(data []byte) (int, error) {
	c.queries.Add(int64(bytes.Count(data, []byte(`".events `))))
	return c.Conn.Write(data)
}

func openCounting(t *testing.T, queries *atomic.Int64) *gorm.DB {
	config, err := pgx.ParseConfig(dbtest.PostgresURL(t))
	feedkit.Must(t, err)
	config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec // sends each statement's text, once
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return queryCounter{conn, queries}, err
	}
	pool := stdlib.OpenDB(*config)
	t.Cleanup(func() { _ = pool.Close() })
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: pool}))
	feedkit.Must(t, err)
	return db
}

func TestASkipOfAYearCostsNoQuery(t *testing.T) {
	const half = 300
	measure := func(skip bool) map[string]int64 {
		var queries atomic.Int64
		db := openCounting(t, &queries)
		f := feedkit.Open(t, db, feed.Config{Retention: []feed.Retention{{Type: "order", CompactAfter: time.Second}}})
		feedkit.Must(t, f.Append(db, feedkit.Events("order", half)...))
		if skip {
			feedkit.SkipYear(t, f, db)
		}
		feedkit.Must(t, f.Append(db, feedkit.Events("order", half)...))
		_, err := f.Describe(t.Context())
		feedkit.Must(t, err)
		dbtest.Exec(t, db, "update outfeed.events set time = now() - interval '1 minute', high_time = now() - interval '1 minute'")

		c, costs := serveHTTP(t, api.Handler(f)), map[string]int64{}
		since := time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)
		for _, path := range []string{
			"/v1/events?limit=4096", "/v1/events?type=none", "/v1/events?limit=4096&since=" + since, "/v1/status",
			"/v1/rates", "/v1/history?limit=1000", "/v1/history?since=" + since + "&until=2999-01-01T00:00:00Z",
		} {
			queries.Store(0)
			if got := c.get(path); got.StatusCode != 200 {
				t.Fatalf("%s: %s", path, got.body)
			}
			costs[strings.ReplaceAll(path, since, "T")] = queries.Load()
		}

		rates, err := f.Rates(t.Context(), feed.Filter{}, 5*time.Minute)
		feedkit.Must(t, err)
		if rates.Estimated || slices.Max(append(rates.Events["order"], 0)) != 2*half {
			t.Errorf("the rates are %+v", rates)
		}

		queries.Store(0)
		pruned, err := f.Prune(t.Context())
		if err != nil || pruned[0].Compacted != half {
			t.Fatalf("pruned %v, %v", pruned, err)
		}
		costs["pruning"] = queries.Load()
		return costs
	}
	dense, skipping := measure(false), measure(true)
	t.Log(dense)
	for name, cost := range dense {
		if cost == 0 || skipping[name] != cost {
			t.Errorf("%s takes %d queries, and %d across a skip", name, cost, skipping[name])
		}
	}
}
