package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func httpFeed(t *testing.T, events ...feed.Event) (*feed.Feed, *gorm.DB, httpClient) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Start(t, db)
	feedkit.Must(t, f.Append(db, events...))
	return f, db, serveHTTP(t, api.Handler(f))
}

func TestPagesAreFullAndMissNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Start(t, db)
		c := serveHTTP(t, api.Handler(f))
		start := c.page("").Next
		feedkit.Must(t, f.Append(db, feedkit.Events("order", 250)...))
		var next string
		// With state, the feed's batches are shorter than a page.
		for _, query := range []string{"", "&state"} {
			next = start
			for _, want := range [][2]int64{{1, 100}, {101, 200}, {201, 250}, {251, 250}} {
				p := c.page("cursor=" + next + query)
				if !slices.Equal(p.ids(), feedkit.Range(want[0], want[1])) || p.More != (want[1] < 250) || p.Head != 250 {
					t.Fatalf("%q: got %v, more %t, head %d; want %v", query, p.ids(), p.More, p.Head, want)
				}
				next = p.Next
			}
		}
		feedkit.Must(t, f.Append(db, feed.Event{EntityType: "user", EntityID: `["a",1]`, Type: "seen", TenantID: "acme"}))
		for query, want := range map[string][]int64{
			"cursor=" + next:                  {251},
			"type=user&type=none":             {251},
			"event_type=seen":                 {251},
			"tenant=acme":                     {251},
			"tenant=&after=249":               {250},
			"entity=7&entity=%5B%22a%22,1%5D": {7, 251},
			"after=3&until=5":                 {4, 5},
			"after=3&until=5&limit=2":         {4, 5},
			"after=head":                      nil,
			"since=2999-01-01T00:00:00+01:00": nil,
		} {
			if p := c.page(query); !slices.Equal(p.ids(), want) || p.More {
				t.Errorf("%s: got %v, more %t; want %v", query, p.ids(), p.More, want)
			}
		}
	})
}

func TestAPageIsBoundedInBytes(t *testing.T) {
	events := feedkit.Events("blob", 10)
	for i := range events {
		events[i].Payload = make([]byte, 600<<10)
	}
	_, _, c := httpFeed(t, events...)
	if p := c.page(""); len(p.Events) != 2 || !p.More || len(p.Events[0].Base64) != 600<<10 {
		t.Errorf("got %v, more %t", p.ids(), p.More)
	}
	if p := c.page("payloads=false"); len(p.Events) != 10 || p.Events[0].Base64 != nil {
		t.Errorf("without payloads: got %v", p.ids())
	}
}

func TestABadParameterIsNamed(t *testing.T) {
	_, _, c := httpFeed(t, feedkit.Events("order", 1)...)
	for _, query := range []string{
		"after=-1", "after=x", "after=1.0", "after=99999999999999999999", "after=1&after=1", "cursor=a&after=1", "until=0", "until=x",
		"limit=0", "limit=4097", "since=yesterday", "since=2026-01-01T00:00:00", "state=maybe", "payloads=2", "heartbeat_ms=1",
		"type=", "type=*", "types=order", "Type=order", "entity=%00", "tenant=%ff", "entity=100%", "type=a;b",
	} {
		name, _, _ := strings.Cut(query, "=")
		for _, accept := range []string{"*/*", "text/event-stream"} {
			if p := c.get("/v1/events?"+query, "Accept", accept).problem(t, 400, "INVALID_REQUEST"); p.Parameter != name || !strings.Contains(p.Detail, name) {
				t.Errorf("%s: %+v", query, p)
			}
		}
	}
	_, _, other := httpFeed(t)
	for _, test := range []struct {
		path              string
		status            int
		reason, parameter string
	}{
		{"/v1/events?" + strings.Repeat("type=a&", 257), 400, "LIMIT_EXCEEDED", "type"},
		{"/v1/events?cursor=garbled", 400, "CURSOR_INVALID", "cursor"},
		{"/v1/events?cursor=" + other.page("").Next, 409, "CURSOR_FOREIGN", "cursor"},
		{"/v1/events?after=2", 409, "ID_BEYOND_HEAD", "after"},
		{"/v1/events/x/state", 400, "INVALID_REQUEST", "id"},
		{"/v1/events/-1/state", 400, "INVALID_REQUEST", "id"},
		{"/v1/event", 404, "NO_SUCH_ROUTE", ""},
	} {
		if p := c.get(test.path).problem(t, test.status, test.reason); p.Parameter != test.parameter {
			t.Errorf("%.40s: %+v", test.path, p)
		}
	}
}

func TestStateOverHTTP(t *testing.T) {
	const exact = "{\"z\": 9007199254740993,\n \"a\": 1.10, \"s\": \"<b>\"}"
	f, _, c := httpFeed(t, slices.Concat(feedkit.Events("order", 3), feedkit.Events("bare", 1), feedkit.Events("broken", 1))...)
	f.Resolve("order", state.Func(func(context.Context, []state.Key) ([]state.Entity, error) {
		return []state.Entity{{ID: "1", JSON: []byte(exact)}, {ID: "3", TooLarge: true}}, nil
	}))
	f.Resolve("broken", state.Func(func(context.Context, []state.Key) ([]state.Entity, error) { return nil, errors.New("password hunter2") }))

	if a := c.get("/v1/events/1/state"); a.body != exact || a.Header.Get("Content-Type") != "application/json" || a.Header.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("got %q with %v", a.body, a.Header)
	}
	c.get("/v1/events/2/state").problem(t, 410, "ENTITY_GONE")
	c.get("/v1/events/3/state").problem(t, 422, "STATE_TOO_LARGE")
	c.get("/v1/events/4/state").problem(t, 404, "NO_STATE")
	c.get("/v1/events/6/state").problem(t, 404, "EVENT_NOT_FOUND")
	if a := c.get("/v1/events/5/state"); strings.Contains(a.body, "hunter2") {
		t.Errorf("the cause has leaked: %s", a.body)
	} else {
		a.problem(t, 503, "UNAVAILABLE")
	}

	var got []string
	for _, e := range c.page("state=true&until=4").Events {
		got = append(got, fmt.Sprintf("%s %s", e.StateStatus, e.State))
	}
	if want := []string{`found {"z":9007199254740993,"a":1.10,"s":"\u003cb\u003e"}`, "gone ", "too_large ", "none "}; !slices.Equal(got, want) {
		t.Errorf("inline: got %q", got)
	}
}

func TestHandlerMountsUnderAPrefix(t *testing.T) {
	f, _, _ := httpFeed(t, feed.Event{EntityType: "order", EntityID: "1", Type: "paid", Payload: []byte("12")})
	router, mux := chi.NewRouter(), http.NewServeMux()
	router.Mount("/ops/{id}", api.Handler(f)) // the host's parameter has the name of ours
	mux.Handle("/ops/feed/", http.StripPrefix("/ops/feed", api.Handler(f)))
	for _, host := range []http.Handler{router, mux} {
		c := serveHTTP(t, host)
		if a := c.get("/ops/feed/v1/events/1/state"); a.StatusCode != 200 || !strings.Contains(a.body, "12") {
			t.Errorf("%T: %d %s", host, a.StatusCode, a.body)
		}
		a := c.do(http.MethodDelete, "/ops/feed/v1/events")
		if a.problem(t, 405, "METHOD_NOT_ALLOWED"); a.Header.Get("Allow") != "GET, HEAD" {
			t.Errorf("%T: Allow is %q", host, a.Header.Get("Allow"))
		}
	}
}
