package ingest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestOKSurvivesACrashOfADatabaseThatCommitsAsynchronously(t *testing.T) {
	server := dbtest.StartServer(t, "synchronous_commit=off", "wal_writer_delay=10s", "default_transaction_isolation=serializable")
	var want []*request
	// A commit flushes all before it, so each kind is the last before a crash.
	for _, requests := range [][]*request{numbered(4), {text("alone")}, {text("keyed", "idempotency_key", "k")}} {
		r := start(t, dbtest.Open(t, server.URL), Config{})
		// The log may happen to be written anyway, so the setting is checked too.
		dbtest.Exec(t, r.db, `create or replace function durable() returns trigger language plpgsql as $$ begin
			if current_setting('synchronous_commit') <> 'on' then raise 'asynchronous commit'; end if; return null; end $$`,
			`create or replace trigger durable after insert on outfeed.pending execute function durable()`, `checkpoint`)
		feedkit.Must(t, r.publish(requests[0]))
		_, err := r.open(requests[1:]...).CloseAndRecv()
		feedkit.Must(t, err)
		server.Crash()
		want = append(want, requests...)
	}
	start(t, dbtest.Open(t, server.URL), Config{}).expectPayloads(want...)
}

func TestOKHoweverTheHostConnects(t *testing.T) {
	ways := map[string]func(t testing.TB, url string) string{"pgbouncer": dbtest.PgBouncer}
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		ways[mode] = func(t testing.TB, url string) string {
			return dbtest.WithParam(t, url, "default_query_exec_mode", mode)
		}
	}
	for name, via := range ways {
		t.Run(name, func(t *testing.T) {
			r, want := start(t, dbtest.Open(t, via(t, dbtest.PostgresURL(t))), Config{}), append([]*request{text("\x00'\\\xff")}, numbered(200)...)
			feedkit.Must(t, r.publish(want[0]))
			_, err := r.open(want[1:]...).CloseAndRecv()
			feedkit.Must(t, err)
			r.expectPayloads(want...)
		})
	}
}

func TestOKForAStreamMeansAllOfItInOrder(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		r, want := start(t, db, Config{}), numbered(500)
		for _, requests := range [][]*request{nil, want} {
			response, err := r.open(requests...).CloseAndRecv()
			if err != nil || response.Accepted != uint64(len(requests)) {
				t.Fatalf("got %v, %v for %d messages", response, err, len(requests))
			}
		}
		r.expectPayloads(want...)
	})
}

func TestUnauthenticated(t *testing.T) {
	r := start(t, sqlite(t), Config{BearerToken: "secret"})
	expectStatus(t, r.publish(text("none")), codes.Unauthenticated, "authorization: Bearer")
	_, err := r.open(text("none")).CloseAndRecv()
	expectStatus(t, err, codes.Unauthenticated, "")
	for header, want := range map[string]codes.Code{
		"Bearer secret": codes.OK, "bearer secret": codes.OK,
		"Bearer secre": codes.Unauthenticated, "Bearer ": codes.Unauthenticated, "secret": codes.Unauthenticated, "Basic secret": codes.Unauthenticated,
	} {
		_, err := r.Publish(metadata.AppendToOutgoingContext(t.Context(), "authorization", header), text("good"))
		expectStatus(t, err, want, "")
	}
	r.expectPayloads(text("good"), text("good"))
}

func TestInvalidArgumentFailsAlone(t *testing.T) {
	r := start(t, postgres(t), Config{MaxMessageBytes: 8})
	var first <-chan error
	release := r.hold(func() { first = r.later(text("12345678")) })
	second := r.later(text("second"))
	for cause, bad := range map[string]*request{
		"9 bytes; max_message_bytes is 8": text("123456789"),
		`contains NUL (key "grpc.attr.a"`: text("", "a", "\x00"),
		"EntityID has 1025 bytes":         text("", "entity_id", strings.Repeat("x", 1025)),
		"TenantID has 256 bytes":          text("", "tenant_id", strings.Repeat("x", 256)),
		"the limit is 65536":              text("", "a", strings.Repeat("x", 40<<10), "b", strings.Repeat("x", 40<<10)),
		"stands for every type":           {Stream: "*"},
	} {
		expectStatus(t, r.publish(bad), codes.InvalidArgument, cause)
	}
	release()
	feedkit.Must(t, errors.Join(<-first, <-second))
	expectEnd(t, r.open(text("before"), text("123456789"), text("after")), codes.InvalidArgument, 1)
	r.expectPayloads(text("12345678"), text("second"), text("before"))
}

func TestTheDecoderAllowsOneMiBMore(t *testing.T) {
	r := start(t, sqlite(t), Config{MaxMessageBytes: MaxMessageBytesLimit})
	largest := &request{Payload: make([]byte, MaxMessageBytesLimit)}
	feedkit.Must(t, r.publish(largest))
	expectStatus(t, r.publish(&request{Payload: make([]byte, MaxMessageBytesLimit+1<<20-16)}), codes.InvalidArgument, "max_message_bytes")
	expectStatus(t, r.publish(&request{Payload: make([]byte, MaxMessageBytesLimit+1<<20)}), codes.ResourceExhausted, "larger than max")
	r.expectPayloads(largest)
}

func TestResourceExhaustedCountsQueuedAndCommitting(t *testing.T) {
	r, want := start(t, postgres(t), Config{QueueCapacity: 16}), numbered(17)
	var first <-chan error
	release := r.hold(func() { first = r.later(want[0]) })
	stream := r.open(want[1:16]...)
	r.waitForQueue(16)
	expectStatus(t, r.publish(text("too many")), codes.ResourceExhausted, "queue is full")
	expectEnd(t, r.open(text("too many")), codes.ResourceExhausted, 0)
	release()
	_, err := stream.CloseAndRecv()
	feedkit.Must(t, errors.Join(err, <-first, r.publish(want[16])))
	r.expectPayloads(want...)
}

func TestAStreamWaitsWith64Outstanding(t *testing.T) {
	r, want := start(t, postgres(t), Config{QueueCapacity: 65}), numbered(300)
	stream := r.open()
	release := r.hold(func() { feedkit.Must(t, stream.Send(want[0])) })
	for _, m := range want[1:] {
		feedkit.Must(t, stream.Send(m))
	}
	r.waitForQueue(64)
	other := r.later(text("other"))
	r.waitForQueue(65)
	release()
	response, err := stream.CloseAndRecv()
	if err := errors.Join(err, <-other); err != nil || response.Accepted != 300 {
		t.Fatalf("got %v, %v", response, err)
	}
}

func TestDeadlineExceededAfterSilence(t *testing.T) {
	r := start(t, sqlite(t), Config{}, func(l *limits) { l.nextSend = time.Second })
	expectEnd(t, r.open(text("said")), codes.DeadlineExceeded, 1)
	r.expectPayloads(text("said"))
}

func TestUnavailableWhenTheCommitFailsAndNoLaterMessageOfTheStreamGetsIn(t *testing.T) {
	health := make(chan error, 8)
	r := start(t, postgres(t), Config{OnHealth: func(err error) { health <- err }})
	dbtest.Exec(t, r.db, `alter table outfeed.pending add constraint no_poison check (payload <> 'poison')`)
	expectStatus(t, r.publish(text("poison", "idempotency_key", "k")), codes.Unavailable, "commit failed")
	if err := <-health; err == nil || !strings.Contains(err.Error(), "no_poison") {
		t.Fatalf("the host heard %v", err)
	}
	feedkit.Must(t, r.publish(text("retried", "idempotency_key", "k")))
	feedkit.Must(t, <-health)

	stream := r.open()
	release := r.hold(func() { feedkit.Must(t, stream.Send(text("poison"))) })
	feedkit.Must(t, stream.Send(text("after")))
	other := r.later(text("other"))
	r.waitForQueue(3)
	release()
	expectEnd(t, stream, codes.Unavailable, 0)
	feedkit.Must(t, <-other)
	r.expectPayloads(text("retried"), text("other"))
}

func TestUnavailableAtShutdownExceptForTheCommitUnderWay(t *testing.T) {
	r := start(t, postgres(t), Config{})
	idle, stream := r.open(), r.open(text("committed"))
	testkit.Eventually(t, "the stream's first message", func() bool { return len(r.events()) == 1 })
	var committing <-chan error
	release := r.hold(func() { committing = r.later(text("committing")) })
	queued := r.later(text("queued"))
	feedkit.Must(t, stream.Send(text("queued")))
	r.waitForQueue(3)

	r.shutDown()
	expectStatus(t, <-queued, codes.Unavailable, "shutting down")
	expectEnd(t, stream, codes.Unavailable, 1)
	expectEnd(t, idle, codes.Unavailable, 0)
	release()
	feedkit.Must(t, <-committing)
	r.stop()
	r.expectPayloads(text("committed"), text("committing"))
}
