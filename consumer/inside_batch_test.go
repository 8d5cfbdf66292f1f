package consumer_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// cursorsAround returns the cursors before and after the response that has the feed's first events.
func cursorsAround(t *testing.T, conn *consumer.Conn, events int) (before, after string) {
	t.Helper()
	stream, err := pb.NewFeedServiceClient(conn).Subscribe(t.Context(), &pb.SubscribeRequest{UntilHead: true})
	must(t, err)
	opening, err := stream.Recv()
	must(t, err)
	batch, err := stream.Recv()
	must(t, err)
	if len(batch.GetEvents()) != events {
		t.Fatalf("the first batch has %d events", len(batch.GetEvents()))
	}
	return opening.GetCursor(), batch.GetCursor()
}

func TestCheckpointsInsideABatchResumeAndDetectARestore(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.add("order", 3)
	older := p.backup()
	p.add("order", 7)
	restored := older()
	restored.add("other", 20)
	before, after := cursorsAround(t, p.conn, 10)

	for form, cursor := range map[string]string{"id and cursor": "6." + after, "two cursors": before + " " + after} {
		t.Run(form, func(t *testing.T) {
			stored := consumer.Checkpoint{ID: 6, Cursor: cursor, Valid: true}
			sink := &memory{stored: stored}
			start(t, p.conn, consumer.Config{}, sink).reach(10)
			expectIDs(t, sink.ids(), ids(7, 10))

			sink = &memory{stored: stored}
			err := start(t, restored.conn, consumer.Config{}, sink).wait()
			if !errors.Is(err, consumer.ErrRewound) || len(sink.seen()) > 0 {
				t.Errorf("after a restore, Run returned %v after %+v", err, sink.seen())
			}
		})
	}

	for _, stored := range []consumer.Checkpoint{
		{ID: 11, Cursor: "11." + after},
		{ID: 11, Cursor: before + " " + after},
		{ID: 8, Cursor: "6." + after},
		{ID: 6, Cursor: "6."},
		{ID: 6, Cursor: "." + after},
		{ID: 6, Cursor: "-6." + after},
		{ID: 6, Cursor: "6.6." + after},
	} {
		stored.Valid = true
		sink := &memory{stored: stored}
		err := start(t, p.conn, consumer.Config{}, sink).wait()
		if !errors.Is(err, consumer.ErrBadCursor) || len(sink.seen()) > 0 {
			t.Errorf("from %+v, Run returned %v after %+v", stored, err, sink.seen())
		}
	}
}

func TestReleasedProducerIsAwaitedInsideABatch(t *testing.T) {
	t.Parallel()
	path, addr := dbtest.SQLitePath(t), testkit.FreeAddr(t)
	db := dbtest.Open(t, path)
	dbtest.Exec(t, db, "create table orders (id integer primary key)")
	released := testkit.Start(t, testkit.ReleasedCommand(t, "serve", "--db", path, "--grpc", addr, "--http", "127.0.0.1:0", "--track", "orders"))
	released.WaitFor("msg=serving")
	proxy := testkit.NewProxy(t, addr)
	conn := dial(t, proxy.Addr)
	dbtest.Exec(t, db, "insert into orders values (1), (2), (3), (4), (5), (6), (7), (8), (9), (10)")

	// From the start it works, and stops inside the batch.
	sink := &memory{before: failing(7, errors.New("not yet"))}
	first := start(t, conn, consumer.Config{}, sink)
	first.reach(6)
	first.stop()

	sink = &memory{stored: sink.checkpoint()}
	r := start(t, conn, consumer.Config{}, sink)
	r.until("the refusal", func(s consumer.Status) bool { return strings.Contains(fmt.Sprint(s.ConnErr), "upgrade the producer") })
	if len(sink.seen()) > 0 {
		t.Fatalf("the sink got %+v", sink.seen())
	}
	released.Stop()
	proxy.Retarget(newProducer(t, db).addr)
	proxy.Cut()
	r.reach(10)
	expectIDs(t, sink.ids(), ids(7, 10))
}

// Partitions store the id below the first unhandled event, which can be a skipped one.
func TestCheckpointInsideABatchMayBeASkippedID(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.add("order", 2)
	skip := feedkit.SkipYear(t, p.feed, p.db)
	p.add("order", 2)
	_, after := cursorsAround(t, p.conn, 4)
	id := skip.Next - 1
	sink := &memory{stored: consumer.Checkpoint{ID: id, Cursor: fmt.Sprintf("%d.%s", id, after), Valid: true}}
	start(t, p.conn, consumer.Config{}, sink).reach(skip.Next + 1)
	expectIDs(t, sink.ids(), ids(skip.Next, skip.Next+1))
}
