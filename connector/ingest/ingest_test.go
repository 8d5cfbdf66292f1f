package ingest

import (
	"bytes"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestAMessageBecomesAnEvent(t *testing.T) {
	r := start(t, sqlite(t), Config{})
	full := text("x", "entity_id", "42", "event_type", "paid", "tenant_id", "acme", "région", "eu")
	full.Stream, full.ContentType = "order", "text/plain"
	feedkit.Must(t, r.publish(full))
	_, err := r.open(&request{}, &request{}).CloseAndRecv()
	feedkit.Must(t, err)

	events := r.events()
	named, bare := events[0], events[1]
	if got := strings.Join([]string{named.EntityType, named.EntityID, named.Type, named.TenantID, named.ContentType}, " "); got != "order 42 paid acme text/plain" {
		t.Errorf("got %s", got)
	}
	if bare.EntityType != "in" || bare.Type != "published" || len(bare.Payload) > 0 || bare.EntityID == events[2].EntityID {
		t.Errorf("empty messages became %+v", events[1:])
	}
	peer := named.Metadata["grpc.peer"]
	for i, want := range []map[string]string{{
		"grpc.method": "Publish", "grpc.stream": "order", "grpc.content_type": "text/plain", "grpc.peer": peer,
		"grpc.attr.entity_id": "42", "grpc.attr.event_type": "paid", "grpc.attr.tenant_id": "acme", "grpc.attr.région": "eu",
	}, {"grpc.method": "PublishStream", "grpc.stream": "", "grpc.peer": peer}} {
		if !maps.Equal(events[i].Metadata, want) || !strings.HasPrefix(peer, "127.0.0.1:") {
			t.Errorf("got %v, want %v", events[i].Metadata, want)
		}
	}
}

func TestConsumersReadPayloadsUnchanged(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		r, want := start(t, db, Config{}), []*request{text(`{ "b": 1.50,  "a": "é" }`), text("\x00\xff\xfe binary")}
		feedkit.Run(t, r.feed)
		conn := feedkit.Serve(t, r.feed)
		_, err := r.open(want...).CloseAndRecv()
		feedkit.Must(t, err)

		stream, err := outfeedv1.NewFeedServiceClient(conn).Subscribe(t.Context(), &outfeedv1.SubscribeRequest{})
		feedkit.Must(t, err)
		for len(want) > 0 {
			batch, err := stream.Recv()
			feedkit.Must(t, err)
			for _, e := range batch.GetEvents() {
				if !bytes.Equal(e.GetPayload(), want[0].Payload) {
					t.Errorf("got %q, want %q", e.GetPayload(), want[0].Payload)
				}
				want = want[1:]
			}
		}
		state, err := outfeedv1.NewEventServiceClient(conn).GetEvent(t.Context(), &outfeedv1.StateRequest{Id: 1})
		if err != nil || !maps.Equal(state.GetContent().AsMap(), map[string]any{"a": "é", "b": 1.5}) {
			t.Errorf("getEvent: %v, %v", state, err)
		}
	})
}

func TestConcurrentCallsShareACommit(t *testing.T) {
	r := start(t, postgres(t), Config{})
	var results []<-chan error
	release := r.hold(func() { results = append(results, r.later(text("first"))) })
	for _, m := range numbered(20) {
		results = append(results, r.later(m))
	}
	r.waitForQueue(21)
	release()
	for _, result := range results {
		feedkit.Must(t, <-result)
	}
	var commits int
	r.db.Raw(`select count(distinct xid::text) from outfeed.pending`).Scan(&commits)
	if commits != 2 {
		t.Fatalf("21 messages took %d commits, want 2", commits)
	}
}

func TestARetryWithAnIdempotencyKeyIsANoOpWithinTheWindow(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		r := start(t, db, Config{IdempotencyWindow: time.Hour})
		age := func(minutes string) {
			dbtest.Exec(t, db, r.server.db.Q(`update outfeed.source_keys set expires = expires - 60000 * `+minutes))
		}
		keyed := func(payload string, more ...string) *request {
			return text(payload, append(more, "idempotency_key", "k")...)
		}
		otherStream := keyed("other stream")
		otherStream.Stream = "other"
		want := []*request{keyed("first"), keyed("other tenant", "tenant_id", "acme"), otherStream, text("no key", "idempotency_key", ""), text("no key", "idempotency_key", "")}
		response, err := r.open(append(want, keyed("retry"))...).CloseAndRecv()
		if err != nil || response.Accepted != 6 {
			t.Fatalf("got %v, %v", response, err)
		}
		age("55")
		feedkit.Must(t, r.publish(keyed("late retry")))
		age("6")
		feedkit.Must(t, r.publish(keyed("after the window")))
		r.expectPayloads(append(want, keyed("after the window"))...)

		restarted := start(t, db, Config{})
		feedkit.Must(t, restarted.publish(keyed("retry after a restart")))
		restarted.expectPayloads(append(want, keyed("after the window"))...)
		testkit.Eventually(t, "the expired keys to be deleted", func() bool {
			var n int
			db.Raw(r.server.db.Q(`select count(*) from outfeed.source_keys`)).Scan(&n)
			return n == 1
		})
	})
}

func TestReplicasThatRaceCommitEachKeyOnce(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"sqlite":    func(t *testing.T) string { return dbtest.SQLitePath(t) },
		"pgbouncer": func(t *testing.T) string { return dbtest.PgBouncer(t, dbtest.PostgresURL(t)) },
		"simple protocol": func(t *testing.T) string {
			return dbtest.WithParam(t, dbtest.PostgresURL(t), "default_query_exec_mode", "simple_protocol")
		},
	} {
		t.Run(name, func(t *testing.T) {
			url, requests := url(t), numbered(300)
			for _, m := range requests {
				m.Attributes["idempotency_key"] = string(m.Payload)
			}
			var replicas []*rig
			for range 3 {
				db := dbtest.Open(t, url)
				pool, _ := db.DB()
				pool.SetMaxOpenConns(1)
				replicas = append(replicas, start(t, db, Config{}))
			}
			var racing sync.WaitGroup
			errs := make([]error, len(replicas))
			for i, r := range replicas {
				racing.Go(func() { _, errs[i] = r.open(requests...).CloseAndRecv() })
			}
			racing.Wait()
			feedkit.Must(t, errors.Join(errs...))
			replicas[0].expectPayloads(requests...)
		})
	}
}

func TestConfigNamesFieldAndBound(t *testing.T) {
	if MaxMessageBytesLimit != store.MaxPayloadBytes {
		t.Error("MaxMessageBytesLimit is not the store's limit")
	}
	f := feedkit.Open(t, sqlite(t), feed.Config{})
	for want, config := range map[string]Config{
		"ID must be fit":               {},
		"from 1 to 2097152":            {ID: "a", MaxMessageBytes: MaxMessageBytesLimit + 1},
		"at least 16":                  {ID: "a", QueueCapacity: 15},
		"bearer_token: may hold":       {ID: "a", BearerToken: "a b"},
		"idempotency_window: must not": {ID: "a", IdempotencyWindow: -1},
	} {
		if _, err := New(t.Context(), f, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
