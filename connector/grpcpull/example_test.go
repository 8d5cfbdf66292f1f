package grpcpull_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/libtnb/sqlite"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/feed"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// This source records each change in a server's health.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	db := must(gorm.Open(sqlite.Open(filepath.Join(dir, "feed.db") + "?_pragma=journal_mode(WAL)")))
	defer must(db.DB()).Close()
	f := must(feed.Open(ctx, db, feed.Config{}))

	server, listener := grpc.NewServer(), must(net.Listen("tcp", "127.0.0.1:0"))
	healthpb.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener)
	defer server.Stop()

	// The connection is yours: give it your credentials and interceptors.
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	source := must(grpcpull.New(ctx, f, grpcpull.Config[healthpb.HealthCheckRequest, healthpb.HealthCheckResponse]{
		ID:     "health",
		Stream: healthpb.NewHealthClient(conn).Watch,
		Request: func(grpcpull.Position) (*healthpb.HealthCheckRequest, error) {
			return &healthpb.HealthCheckRequest{}, nil
		},
		Convert: func(_ grpcpull.Position, r *healthpb.HealthCheckResponse) (grpcpull.Page, error) {
			event := feed.Event{EntityType: "server", EntityID: "billing", Type: r.Status.String()}
			return grpcpull.Page{Items: []grpcpull.Item{{Event: event}}}, nil
		},
		Logger: slog.New(slog.DiscardHandler),
	}))

	var group errgroup.Group
	group.Go(func() error { return f.Run(ctx) })
	group.Go(func() error { return source.Run(ctx) })
	_ = f.Subscribe(ctx, feed.Subscription{}, func(b feed.Batch) error {
		for _, e := range b.Events {
			fmt.Println(e.EntityType, e.EntityID, e.Type)
			stop()
		}
		return nil
	})
	stop()
	fmt.Println(group.Wait())
	// Output:
	// server billing SERVING
	// <nil>
}
