package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// plainRequest takes entries such as "user" and "user>3".
func plainRequest(past bool, entries ...string) *outfeedv1.EventSubscribeRequest {
	req := &outfeedv1.EventSubscribeRequest{IncludePastEvents: past}
	for _, entry := range entries {
		name, id, _ := strings.Cut(entry, ">")
		t := &outfeedv1.EventTypeSubscribeRequest{TypeName: name}
		_, _ = fmt.Sscan(id, &t.StartingId)
		req.Types = append(req.Types, t)
	}
	return req
}

func TestSubscribeEventsStartsAsTheContractSays(t *testing.T) {
	abc := []feed.Event{feedkit.Events("a", 1)[0], feedkit.Events("b", 1)[0], feedkit.Events("c", 1)[0]}
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Start(t, db)
		client := outfeedv1.NewEventServiceClient(feedkit.Serve(t, f))
		feedkit.Must(t, f.Append(db, append(abc, abc...)...))
		cases := map[*outfeedv1.EventSubscribeRequest][]int64{
			plainRequest(true):                     {1, 2, 3, 4, 5, 6, 7, 8, 9},
			plainRequest(false):                    {7, 8, 9},
			plainRequest(true, "b", "unknown"):     {2, 5, 8},
			plainRequest(false, "a>1", "b"):        {4, 7, 8},
			plainRequest(true, "a>4", "b"):         {2, 5, 7, 8},
			plainRequest(true, "*>4", "c"):         {3, 5, 6, 7, 8, 9},
			plainRequest(false, "*>1", "c", "a>6"): {2, 5, 7, 8, 9},
		}
		streams := map[*outfeedv1.EventSubscribeRequest]grpc.ServerStreamingClient[outfeedv1.EventResponse]{}
		for req := range cases {
			stream, err := client.SubscribeEvents(t.Context(), req)
			feedkit.Must(t, err)
			if header, err := stream.Header(); err != nil || fmt.Sprint(header.Get("outfeed-head")) != "[6]" {
				t.Fatalf("%v: headers %v (%v)", req, header, err)
			}
			streams[req] = stream
		}
		feedkit.Must(t, f.Append(db, abc...))
		for req, want := range cases {
			for _, id := range want {
				e, err := streams[req].Recv()
				if err != nil || e.GetId() != id || e.GetEntityType() != abc[(id-1)%3].EntityType || e.GetEntityId() != "1" ||
					e.GetEventType() != "created" || time.Since(e.GetTime().AsTime()).Abs() > time.Hour {
					t.Fatalf("%v: got %v (%v), want id %d", req, e, err, id)
				}
			}
		}
	})
}

func TestSubscribeEventsStatuses(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{Retention: []feed.Retention{{Type: "log", DeleteAfter: time.Nanosecond}}})
	feedkit.Must(t, f.Append(db, feedkit.Events("log", 3)...))
	_, err := f.Prune(t.Context())
	feedkit.Must(t, err)
	stop := feedkit.Run(t, f)
	client := outfeedv1.NewEventServiceClient(feedkit.Serve(t, f))
	for req, want := range map[*outfeedv1.EventSubscribeRequest]codes.Code{
		plainRequest(true, "a>-1"):   codes.InvalidArgument,
		plainRequest(true, "*>-1"):   codes.InvalidArgument,
		plainRequest(true, "a", "a"): codes.InvalidArgument,
		plainRequest(true, "*", "*"): codes.InvalidArgument,
		plainRequest(true, ""):       codes.InvalidArgument,
		plainRequest(true, "a>4"):    codes.FailedPrecondition,
		plainRequest(true, "log>2"):  codes.OutOfRange,
	} {
		stream, err := client.SubscribeEvents(t.Context(), req)
		feedkit.Must(t, err)
		if _, err := stream.Recv(); status.Code(err) != want || len(stream.Trailer().Get("outfeed-reason")) != 1 {
			t.Errorf("%v: got %v, want %v", req, err, want)
		}
	}

	stream, err := client.SubscribeEvents(t.Context(), plainRequest(true, "log"))
	feedkit.Must(t, err)
	_, _ = stream.Header()
	stop()
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("a start from 0, then a shutdown: %v", err)
	}
}

func TestGetEventAnswers(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{})
	client := outfeedv1.NewEventServiceClient(feedkit.Serve(t, f))
	f.Resolve("user", state.Func(func(_ context.Context, keys []state.Key) ([]state.Entity, error) {
		switch id := keys[0].ID; id {
		case "live", "moved":
			return []state.Entity{{ID: id, TenantID: map[string]string{"live": "acme", "moved": "other"}[id], JSON: json.RawMessage(`{"n":9007199254740993}`)}}, nil
		case "huge":
			return []state.Entity{{ID: id, TenantID: "acme", JSON: json.RawMessage(`"` + strings.Repeat("x", 5<<20) + `"`)}}, nil
		case "broken":
			return []state.Entity{{ID: id, TenantID: "acme", Unreadable: true}}, nil
		case "garbled":
			return []state.Entity{{ID: id, TenantID: "acme", JSON: json.RawMessage(`{`)}}, nil
		case "down":
			return nil, errors.New("password=hunter2 was refused")
		}
		return nil, nil
	}))
	for i, c := range []struct {
		entityType, id, payload string
		want                    any // the content, the error's type, or a code
	}{
		{"user", "live", `{"ignored":1}`, map[string]any{"n": "9007199254740993"}},
		{"user", "moved", "", "ENTITY_GONE"},
		{"user", "deleted", "", "ENTITY_GONE"},
		{"user", "huge", "", "STATE_TOO_LARGE"},
		{"user", "broken", "", "STATE_UNREADABLE"},
		{"user", "garbled", "", codes.Unavailable},
		{"user", "down", "", codes.Unavailable},
		{"note", "1", "", "NO_STATE"},
		{"note", "1", `[1, null]`, map[string]any{"value": []any{1.0, nil}}},
		{"note", "1", "\x00\xff", map[string]any{"contentType": "x/y", "base64": "AP8="}},
		{"note", "1", "[" + strings.Repeat("1,", 400_000) + "1]", "STATE_TOO_LARGE"},
		{"note", "1", strings.Repeat("[", 33) + strings.Repeat("]", 33), "STATE_TOO_LARGE"},
	} {
		feedkit.Must(t, f.Append(db, feed.Event{EntityType: c.entityType, EntityID: c.id, Type: "x", TenantID: "acme", ContentType: "x/y", Payload: []byte(c.payload)}))
		feedkit.Must(t, func() error { _, err := f.Describe(t.Context()); return err }())
		response, err := client.GetEvent(t.Context(), &outfeedv1.StateRequest{Id: int64(i + 1)})
		var got any = response.GetContent().AsMap()
		if err != nil {
			got = status.Code(err)
		} else if response.GetError() != nil {
			got = response.GetError().GetType()
		}
		if !reflect.DeepEqual(got, c.want) || err == nil && response.GetTenantId() != "acme" || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s %s: got %v (%v), want %v", c.entityType, c.id, got, err, c.want)
		}
	}
	if response, err := client.GetEvent(t.Context(), &outfeedv1.StateRequest{Id: 99}); err != nil || response.GetError().GetType() != "EVENT_NOT_FOUND" {
		t.Errorf("an unknown id: %v, %v", response, err)
	}
	if _, err := client.GetEvent(t.Context(), &outfeedv1.StateRequest{Id: -1}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a negative id: %v", err)
	}
	pool, _ := db.DB()
	feedkit.Must(t, pool.Close())
	if _, err := client.GetEvent(t.Context(), &outfeedv1.StateRequest{Id: 1}); status.Code(err) != codes.Unavailable {
		t.Errorf("with no database: %v", err)
	}
}

func TestAliases(t *testing.T) {
	f := feedkit.Open(t, dbtest.Open(t, dbtest.SQLitePath(t)), feed.Config{})
	conn := feedkit.Serve(t, f, api.WithAliases("EventService", "acme.v1.Events", "EventService"))
	for _, service := range []string{"EventService", "acme.v1.Events", "outfeed.v1.EventService"} {
		var response outfeedv1.StateResponse
		if err := conn.Invoke(t.Context(), "/"+service+"/getEvent", &outfeedv1.StateRequest{Id: 1}, &response); err != nil || response.GetError() == nil {
			t.Errorf("%s: %v", service, err)
		}
	}
	server := grpc.NewServer()
	defer server.Stop()
	for _, alias := range []string{"a/b", "", "outfeed.v1.FeedService"} {
		if err := api.Register(server, f, api.WithAliases(alias)); err == nil || len(server.GetServiceInfo()) > 0 {
			t.Errorf("alias %q: %v", alias, err)
		}
	}
	feedkit.Must(t, api.Register(server, f))
	if api.Register(server, f) == nil {
		t.Error("registered twice")
	}
}
