// Package consumertest runs a handler or a sink against events that a test writes, with no server and no
// producer's database. The events go through the real [consumer.Run].
package consumertest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// Feed is a producer in memory. It tracks no tables.
type Feed struct {
	t      testing.TB
	server *server
	conn   *grpc.ClientConn
}

// New returns an empty feed, which lasts until the test ends.
func New(t testing.TB) *Feed {
	t.Helper()
	f := &Feed{t: t, server: &server{changed: make(chan struct{})}}
	listener := bufconn.Listen(1 << 20)
	rpc := grpc.NewServer(grpc.WaitForHandlers(true))
	pb.RegisterFeedServiceServer(rpc, f.server)
	var serving sync.WaitGroup
	serving.Go(func() { _ = rpc.Serve(listener) })
	t.Cleanup(serving.Wait)
	t.Cleanup(rpc.Stop)

	dial := func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
	conn, err := grpc.NewClient("passthrough:///memory", grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	f.conn = conn
	return f
}

// Conn leads to the feed, for code that calls [consumer.Run] itself.
func (f *Feed) Conn() grpc.ClientConnInterface { return f.conn }

// Append adds events as one transaction, and returns the last one's id. Each needs an EntityType, an
// EntityID and a Type. The feed sets ID and TransactionID, and Time if it is zero. A consumer that asks for
// state gets the event's State, or else its payload.
func (f *Feed) Append(events ...consumer.Event) (head int64) {
	f.t.Helper()
	for i, e := range events {
		if e.EntityType == "" || e.EntityID == "" || e.Type == "" {
			f.t.Fatalf("consumertest: event %d lacks an EntityType, an EntityID or a Type", i)
		}
	}
	return f.server.append(events)
}

// Run runs a consumer until it has handled all that is appended. A second call goes on from the sink's
// checkpoint. Where a real consumer would retry, Run returns the error, which is a [*consumer.EventError] if
// an event is the cause. With cfg.DeadLetterAfter such an event is retried, and becomes a dead letter.
//
// The name is "test" by default, and the log goes to the test's.
func (f *Feed) Run(cfg consumer.Config, sink consumer.Sink) error {
	ctx, stop := context.WithCancelCause(f.t.Context())
	defer stop(nil)
	finished := errors.New("finished")
	events, _ := f.server.read()
	observe := cfg.Observe
	cfg.Name = cmp.Or(cfg.Name, "test")
	cfg.Heartbeat = cmp.Or(cfg.Heartbeat, 50*time.Millisecond)
	cfg.MaxBackoff = cmp.Or(cfg.MaxBackoff, time.Millisecond)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.NewTextHandler(f.t.Output(), nil)))
	cfg.Observe = func(s consumer.Status) {
		if observe != nil {
			observe(s)
		}
		_, blamed := errors.AsType[*consumer.EventError](s.Err)
		switch {
		case s.Err != nil && (!blamed || s.Attempts >= cfg.DeadLetterAfter):
			stop(s.Err)
		case s.Connected && s.Checkpoint >= int64(len(events)):
			stop(finished)
		}
	}
	if err := consumer.Run(ctx, f.conn, cfg, sink); err != nil {
		return err
	}
	if err := context.Cause(ctx); !errors.Is(err, finished) {
		return err
	}
	return nil
}

// Handle calls a handler such as effectsink's with each of the events in turn, with their state, and returns
// its first error. It needs no database.
func Handle(t testing.TB, handle func(context.Context, consumer.Event) error, events ...consumer.Event) error {
	t.Helper()
	f := New(t)
	f.Append(events...)
	return f.Run(consumer.Config{State: true}, &handlerSink{handle: handle})
}

// handlerSink keeps its checkpoint in memory. With one event a batch, a failure repeats no other.
type handlerSink struct {
	handle func(context.Context, consumer.Event) error
	stored consumer.Checkpoint
}

func (s *handlerSink) Open(context.Context, string) (consumer.Traits, error) {
	return consumer.Traits{MaxBatch: 1}, nil
}

func (s *handlerSink) Load(context.Context, string) (consumer.Checkpoint, error) {
	return s.stored, nil
}

func (s *handlerSink) Apply(ctx context.Context, b consumer.Batch) error {
	if err := b.Each(ctx, s.handle); err != nil {
		return err
	}
	s.stored = b.To
	return nil
}
