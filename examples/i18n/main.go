// Command i18n is an example of a consumer: a service that answers from its own mirror of the tenants,
// also while their service is down. docs/install.md shows how to run it.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/examples/i18n/messages"
	"github.com/outfeed/outfeed/examples/internal/listen"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/internal/dial"
)

func main() {
	producer := flag.String("tenants", "127.0.0.1:7080", "where the tenants service serves its feed")
	httpAddr := flag.String("http", "127.0.0.1:8081", "where to serve the messages")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *producer, *httpAddr, os.Getenv("TOKEN")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, producer, httpAddr, token string) error {
	listener, err := listen.TCP(httpAddr, token)
	if err != nil {
		return err
	}
	db, err := dburl.Open(cmp.Or(os.Getenv("DATABASE_URL"), "i18n.db")) // any *gorm.DB will do
	if err != nil {
		return err
	}
	defer func() { _ = dburl.Close(db) }()
	service, err := messages.Open(db)
	if err != nil {
		return err
	}

	options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(dial.Bearer(token))) // sends "authorization: Bearer …"
	}
	conn, err := consumer.Dial([]string{producer}, options...)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return service.Follow(ctx, conn, slog.Default()) })
	group.Go(func() error { return listen.HTTP(ctx, listener, token, service.Routes()) })
	log.Printf("serving messages on http://%s", listener.Addr())
	return group.Wait()
}
