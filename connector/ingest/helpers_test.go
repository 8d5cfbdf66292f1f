package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type request = ingestv1.PublishRequest

// rig is a server on loopback with a client. Its feed is not running.
type rig struct {
	*testing.T
	ingestv1.IngestClient
	db     *gorm.DB
	feed   *feed.Feed
	server *Server
	addr   string
	// shutDown begins the shutdown, and stop also waits for its end.
	shutDown, stop func()
}

func postgres(t *testing.T) *gorm.DB { return dbtest.Open(t, dbtest.PostgresURL(t)) }
func sqlite(t *testing.T) *gorm.DB   { return dbtest.Open(t, dbtest.SQLitePath(t)) }

func start(t *testing.T, db *gorm.DB, config Config, adjust ...func(*limits)) *rig {
	t.Helper()
	r := &rig{T: t, db: db, feed: feedkit.Open(t, db, feed.Config{})}
	config.ID, config.Logger = "in", slog.New(slog.NewTextHandler(t.Output(), nil))
	var err error
	r.server, err = New(t.Context(), r.feed, config)
	feedkit.Must(t, err)
	for _, f := range adjust {
		f(&r.server.limits)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	feedkit.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := r.server.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	})
	r.addr, r.shutDown, r.stop = listener.Addr().String(), cancel, func() { cancel(); serving.Wait() }
	t.Cleanup(r.stop)
	r.IngestClient = ingestv1.NewIngestClient(feedkit.Dial(t, r.addr))
	return r
}

func text(payload string, attributes ...string) *request {
	r := &request{Payload: []byte(payload), Attributes: map[string]string{}}
	for i := 0; i < len(attributes); i += 2 {
		r.Attributes[attributes[i]] = attributes[i+1]
	}
	return r
}

func numbered(n int) []*request {
	requests := make([]*request, n)
	for i := range requests {
		requests[i] = text(fmt.Sprint(i))
	}
	return requests
}

func (r *rig) publish(m *request) error {
	_, err := r.Publish(r.Context(), m)
	return err
}

// later publishes in the background.
func (r *rig) later(m *request) <-chan error {
	result := make(chan error, 1)
	go func() { result <- r.publish(m) }()
	return result
}

// open sends requests on a stream that it leaves open.
func (r *rig) open(requests ...*request) ingestv1.Ingest_PublishStreamClient {
	stream, err := r.PublishStream(r.Context())
	feedkit.Must(r, err)
	for _, m := range requests {
		_ = stream.Send(m) // the answer tells why it failed
	}
	return stream
}

func (r *rig) events() []feed.Event {
	r.Helper()
	events, _, err := feedkit.Replay(r.Context(), r.feed, feed.Subscription{})
	feedkit.Must(r, err)
	return events
}

func (r *rig) expectPayloads(want ...*request) {
	r.Helper()
	events := r.events()
	if len(events) != len(want) {
		r.Fatalf("the feed has %d events, want %d", len(events), len(want))
	}
	for i, e := range events {
		if string(e.Payload) != string(want[i].Payload) {
			r.Fatalf("event %d is %.40q, want %.40q", i, e.Payload, want[i].Payload)
		}
	}
}

// hold makes commits on PostgreSQL wait until release, and returns once the first message's does.
func (r *rig) hold(first func()) (release func()) {
	tx := r.db.Begin()
	dbtest.Exec(r, tx, `lock table outfeed.pending`)
	r.Cleanup(func() { tx.Rollback() })
	first()
	testkit.Eventually(r, "a commit to wait", func() bool {
		var waiting bool
		r.db.Raw(`select exists (select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock')`).Scan(&waiting)
		return waiting
	})
	return func() { tx.Rollback() }
}

// waitForQueue waits until n messages are queued or committing.
func (r *rig) waitForQueue(n int) {
	r.Helper()
	testkit.Eventually(r, fmt.Sprint(n, " messages in the queue"), func() bool {
		q := r.server.queue
		q.mu.Lock()
		defer q.mu.Unlock()
		return len(q.waiting)+q.committing == n
	})
}

func expectStatus(t testing.TB, err error, code codes.Code, message string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), message) {
		t.Fatalf("got %v, want %s with %q", err, code, message)
	}
}

// expectEnd waits for a stream's failure, without closing it.
func expectEnd(t testing.TB, stream ingestv1.Ingest_PublishStreamClient, code codes.Code, accepted int) {
	t.Helper()
	err := stream.RecvMsg(new(ingestv1.PublishStreamResponse))
	if got := stream.Trailer().Get(AcceptedTrailer); len(got) != 1 || got[0] != fmt.Sprint(accepted) {
		err = errors.Join(fmt.Errorf("%s is %q, want %d", AcceptedTrailer, got, accepted), err)
		t.Fatal(err)
	}
	expectStatus(t, err, code, "")
}
