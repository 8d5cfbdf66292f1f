// Command tenants is an example of a producer: a service that embeds the feed in its own database and
// its own gRPC server. docs/install.md shows how to run it.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/examples/internal/listen"
	"github.com/outfeed/outfeed/examples/tenants/directory"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
)

func main() {
	grpcAddr := flag.String("grpc", "127.0.0.1:7080", "where to serve the feed")
	httpAddr := flag.String("http", "127.0.0.1:8080", "where to serve the tenants API")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *grpcAddr, *httpAddr, os.Getenv("TOKEN")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, grpcAddr, httpAddr, token string) error {
	grpcListener, err := listen.TCP(grpcAddr, token)
	if err != nil {
		return err
	}
	httpListener, err := listen.TCP(httpAddr, token)
	if err != nil {
		return err
	}
	db, err := dburl.Open(cmp.Or(os.Getenv("DATABASE_URL"), "tenants.db")) // any *gorm.DB will do
	if err != nil {
		return err
	}
	defer func() { _ = dburl.Close(db) }()
	if err := db.AutoMigrate(&directory.Tenant{}); err != nil {
		return err
	}

	f, err := feed.Open(ctx, db, feed.Config{Name: "tenants"})
	if err != nil {
		return err
	}
	if err := f.Track(ctx, &directory.Tenant{}, feed.Table{Type: "tenant", Columns: directory.Published, Tenant: "id"}); err != nil {
		return err
	}
	var options []api.Option
	if token != "" {
		tokens, err := api.Tokens(api.Token{Secret: token, Scope: api.Scope{Name: "i18n", Types: []string{"tenant"}}})
		if err != nil {
			return err
		}
		options = append(options, api.WithAuthorizer(tokens))
	}
	server := grpc.NewServer()
	if err := api.Register(server, f, options...); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer server.Stop()
		return f.Run(ctx)
	})
	group.Go(func() error { return server.Serve(grpcListener) })
	group.Go(func() error { return listen.HTTP(ctx, httpListener, token, directory.Routes(db)) })
	log.Printf("serving the feed on %s and the API on http://%s", grpcListener.Addr(), httpListener.Addr())
	return group.Wait()
}
