// Package feedkit gives this project's tests a real feed, running and served on loopback.
package feedkit

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
)

// Must fails the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open opens a feed that logs to the test.
func Open(t testing.TB, db *gorm.DB, config feed.Config) *feed.Feed {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	f, err := feed.Open(t.Context(), db, config)
	Must(t, err)
	return f
}

// Run runs the feed until the test ends or stop is called.
func Run(t testing.TB, f *feed.Feed) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := f.Run(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

// Start is Open with the default configuration, then Run.
func Start(t testing.TB, db *gorm.DB) *feed.Feed {
	t.Helper()
	f := Open(t, db, feed.Config{})
	Run(t, f)
	return f
}

// Serve serves the feed over gRPC until the test ends, and returns a connection to it.
func Serve(t testing.TB, f *feed.Feed, opts ...api.Option) *grpc.ClientConn {
	t.Helper()
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	Must(t, api.Register(server, f, opts...))
	return Dial(t, Listen(t, server))
}

// Listen runs a gRPC server on loopback until the test ends, and returns its address.
func Listen(t testing.TB, server *grpc.Server) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(listener)
	}()
	t.Cleanup(func() { server.Stop(); <-done })
	return listener.Addr().String()
}

// Dial returns a plaintext connection that is closed when the test ends.
func Dial(t testing.TB, addr string, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(addr, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Events returns n "created" events of a type, for the entities "1" to n.
func Events(entityType string, n int) []feed.Event {
	events := make([]feed.Event, n)
	for i := range events {
		events[i] = feed.Event{EntityType: entityType, EntityID: fmt.Sprint(i + 1), Type: "created"}
	}
	return events
}

// Replay runs a subscription up to the head, and returns its events with the last cursor.
func Replay(ctx context.Context, f *feed.Feed, s feed.Subscription) (events []feed.Event, cursor string, err error) {
	s.UntilHead = true
	err = f.Subscribe(ctx, s, func(b feed.Batch) error {
		events, cursor = append(events, b.Events...), b.Cursor
		return nil
	})
	return events, cursor, err
}

// IDs returns the events' ids.
func IDs(events []feed.Event) []int64 {
	ids := make([]int64, len(events))
	for i := range events {
		ids[i] = events[i].ID
	}
	return ids
}

// Range returns the ids from first to last.
func Range(first, last int64) []int64 {
	var ids []int64
	for id := first; id <= last; id++ {
		ids = append(ids, id)
	}
	return ids
}

// Ranked returns the ids of a feed's first to last event, which are those of Range until ids skip.
func Ranked(t testing.TB, f *feed.Feed, first, last int64) []int64 {
	t.Helper()
	d, err := f.Describe(t.Context())
	Must(t, err)
	ids := Range(first, last)
	for i, rank := range ids {
		ids[i] = d.Skips.At(rank)
	}
	return ids
}
