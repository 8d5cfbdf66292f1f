package api_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestAProblemThatPassesComesInTheStream(t *testing.T) {
	f := feedkit.Open(t, dbtest.Open(t, dbtest.SQLitePath(t)), feed.Config{MaxSubscribers: 1})
	c := serveHTTP(t, api.Handler(f, api.WithAuthorizer(func(_ context.Context, token string) (api.Scope, error) {
		switch token {
		case "unchecked":
			return api.Scope{}, errors.New("the session store is down")
		case "wrong":
			return api.Scope{}, api.ErrUnauthenticated
		}
		return api.Scope{}, nil
	})))
	c.stream("")
	for token, reason := range map[string]string{"right": "TOO_MANY_SUBSCRIBERS", "unchecked": "UNAVAILABLE"} {
		s := c.stream("", "Authorization", "Bearer "+token, "Last-Event-ID", "0")
		last := s.frame()
		if last["event"] != "problem" || !strings.Contains(last["data"], reason) || last["id"] != "0" || s.frame() != nil {
			t.Errorf("%s: got %q", reason, last)
		}
	}
	c.get("/v1/events", "Accept", "text/event-stream", "Authorization", "Bearer wrong").problem(t, 401, "UNAUTHENTICATED")
	c.get("/v1/status", "Accept", "text/event-stream", "Authorization", "Bearer unchecked").problem(t, 503, "UNAVAILABLE")
}

func TestEveryGetRouteAnswersHead(t *testing.T) {
	f, _, _ := httpFeed(t, feedkit.Events("order", 1)...)
	handler := api.Handler(f, api.WithMetrics(http.RedirectHandler("/", http.StatusFound)))
	host := chi.NewRouter()
	host.Mount("/", handler)
	c := serveHTTP(t, host)
	fill := strings.NewReplacer("{id}", "1", "{file}", "api.js")
	feedkit.Must(t, chi.Walk(handler.(chi.Routes), func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		path := fill.Replace(route)
		get, head := c.get(path), c.do(http.MethodHead, path)
		if head.StatusCode != get.StatusCode || head.Header.Get("Content-Type") != get.Header.Get("Content-Type") {
			t.Errorf("%s %s: HEAD gives %s, and GET %s", method, route, head.Status, get.Status)
		}
		return nil
	}))

	// The connection is reused, so the second request is answered only if the first has ended.
	for range 2 {
		head := c.do(http.MethodHead, "/v1/events", "Accept", "text/event-stream")
		if head.Header.Get("Content-Type") != "text/event-stream" || head.Header.Get("Outfeed-Head") != "1" {
			t.Errorf("HEAD of a stream gives %s %v", head.Status, head.Header)
		}
	}
}
