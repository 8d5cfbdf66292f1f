package api_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestStreamReplaysFollowsAndResumes(t *testing.T) {
	f, db, c := httpFeed(t, feedkit.Events("order", 3)...)
	s := c.stream("after=1")
	second, third := s.event(), s.event()
	feedkit.Must(t, f.Append(db, feedkit.Events("order", 1)...))
	live := s.event()
	if second.ID != 2 || third.ID != 3 || live.ID != 4 {
		t.Errorf("got %d, %d and %d", second.ID, third.ID, live.ID)
	}
	for last, want := range map[string]int64{"2": 3, "0": 1, third.Cursor: 4} {
		for _, query := range []string{"after=1", "after=head", "cursor=" + third.Cursor} {
			if e := c.stream(query, "Last-Event-ID", last).event(); e.ID != want {
				t.Errorf("%s with Last-Event-ID %s: got %d, want %d", query, last, e.ID, want)
			}
		}
	}
	for last, reason := range map[string]string{"-1": "INVALID_REQUEST", "x": "CURSOR_INVALID"} {
		if p := c.get("/v1/events", "Accept", "text/event-stream", "Last-Event-ID", last).problem(t, 400, reason); p.Parameter != "Last-Event-ID" {
			t.Errorf("%+v", p)
		}
	}

	if first := c.stream("after=head").frame(); first["id"] != live.Cursor || first["data"] != "" {
		t.Errorf("a stream from the head began with %q, not with where to resume", first)
	}
	s = c.stream("after=3&until=head")
	if e, end := s.event(), s.message(); e.ID != 4 || end["event"] != "end" || s.frame() != nil {
		t.Errorf("a bounded stream gave %d, then %q", e.ID, end)
	}
}

func TestStreamKeepsUsersTextAsText(t *testing.T) {
	const text = "a\n\nid: 99\r\nevent: end\rdata: <script>\x1b[2J\u2028"
	_, _, c := httpFeed(t,
		feed.Event{EntityType: text, EntityID: text, Type: text, TenantID: text, ContentType: text, Payload: []byte(text), Metadata: map[string]string{text: text}},
		feed.Event{EntityType: "t", EntityID: "2", Type: "x", Payload: []byte("{\r\n\n\"a\":\n\n1}\n")})
	s := c.stream("state")
	if e := s.event(); e.EntityID != text || string(e.Base64) != text || e.Metadata[text] != text {
		t.Errorf("got %+v", e)
	}
	if e := s.event(); string(e.Payload) != `{"a":1}` || string(e.State) != `{"a":1}` {
		t.Errorf("got %s and %s", e.Payload, e.State)
	}
	if body := c.get("/v1/events?until=head", "Accept", "text/event-stream").body; strings.ContainsAny(body, "<\x1b\r\u2028") {
		t.Errorf("unescaped: %q", body)
	}
}

func TestStreamOutlivesTheHostsTimeoutsAndEndsWithTheFeed(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		f := feedkit.Open(t, dbtest.Open(t, dbtest.SQLitePath(t)), feed.Config{})
		stop := feedkit.Run(t, f)
		server := httptest.NewUnstartedServer(api.Handler(f))
		server.EnableHTTP2, server.Config.WriteTimeout = http2, time.Second
		server.StartTLS()
		t.Cleanup(server.Close)
		s := httpClient{t, server}.stream("heartbeat_ms=50")
		for range 25 {
			if frame := s.frame(); frame[""] != "position 0 of 0" {
				t.Fatalf("not a heartbeat: %q", frame)
			}
		}
		stop()
		if last := s.message(); last["event"] != "problem" || !strings.Contains(last["data"], `"UNAVAILABLE"`) || s.frame() != nil {
			t.Errorf("ended with %q", last)
		}
	}
}

func TestAStalledClientLosesItsPlace(t *testing.T) {
	api.SetStallLimit(t, time.Second)
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Open(t, db, feed.Config{MaxSubscribers: 1})
	events := feedkit.Events("blob", 24)
	for i := range events {
		events[i].Payload = make([]byte, 1<<20)
	}
	feedkit.Must(t, f.Append(db, events...))
	c := serveHTTP(t, api.Handler(f))
	c.stream("") // never read, and never ends by itself
	c.get("/v1/events?after=head").problem(t, 429, "TOO_MANY_SUBSCRIBERS")
	testkit.Eventually(t, "the place to be free", func() bool { return c.get("/v1/events?after=head").StatusCode == http.StatusOK })
}
