package demo

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/examples/i18n/messages"
	"github.com/outfeed/outfeed/examples/tenants/directory"
	"github.com/outfeed/outfeed/internal/dburl"
)

func init() { addCommand(demoCommand) }

func demoCommand(a *app) *cobra.Command {
	var grpcBind, httpBind setting
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show a live feed, a subscriber and a mirror, with nothing to set up",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A closed terminal or pipe must also leave no files behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			file, _, err := config.Load("", kinds, slices.Concat(grpcBind.override("grpc.bind"), httpBind.override("http.bind"))...)
			if err != nil {
				return err
			}
			if err := runDemo(ctx, a, file); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
	grpcBind.add(cmd.Flags(), "grpc", "the `HOST:PORT` to serve gRPC on (default "+config.DefaultGRPC+")")
	httpBind.add(cmd.Flags(), "http", "the `HOST:PORT` to serve HTTP on (default "+config.DefaultHTTP+")")
	return cmd
}

// demo is the example pair in one process, with the server of `outfeed serve` as the producer.
type demo struct {
	*app
	file *config.File
	dir  string
	// db is the tenants service's own handle, which goes on writing while the feed is down.
	db                  *gorm.DB
	tenantsURL, i18nURL string

	stopFeed func()
	fail     context.CancelCauseFunc
	parts    sync.WaitGroup
	closers  []func()
}

var silent = slog.New(slog.DiscardHandler)

func runDemo(ctx context.Context, a *app, file *config.File) (err error) {
	d := &demo{app: a, file: file}
	if d.dir, err = os.MkdirTemp("", "outfeed-demo-"); err != nil {
		return err
	}
	ctx, d.fail = context.WithCancelCause(ctx)
	defer func() {
		d.fail(nil)
		d.parts.Wait()
		for _, release := range slices.Backward(d.closers) {
			release()
		}
		_ = os.RemoveAll(d.dir)
	}()
	file.Name, file.Database = "tenants", filepath.Join(d.dir, "tenants.db")
	file.Track = []config.Track{{Type: "tenant", Table: "tenants", Columns: directory.Published, Tenant: "id", History: true}}
	if d.db, err = d.open(file.Database); err != nil {
		return err
	}
	if err := d.db.AutoMigrate(&directory.Tenant{}); err != nil {
		return err
	}
	if err := d.tour(ctx); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

func (d *demo) open(path string) (*gorm.DB, error) {
	db, err := dburl.Open(path)
	if err == nil {
		d.closers = append(d.closers, func() { _ = dburl.Close(db) })
	}
	return db, err
}

// spawn runs a part whose failure ends the demo.
func (d *demo) spawn(run func() error) {
	d.parts.Go(func() {
		if err := run(); err != nil {
			d.fail(err)
		}
	})
}

// startFeed returns once the feed is served, each time at the same addresses.
func (d *demo) startFeed(ctx context.Context) error {
	file := *d.file
	s := newServer(&file, slog.New(slog.NewTextHandler(d.stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	started, stopped := make(chan struct{}), make(chan struct{})
	s.started = func() { close(started) }
	serving, stop := context.WithCancel(ctx)
	d.stopFeed = func() { stop(); <-stopped }
	d.spawn(func() error {
		defer close(stopped)
		return s.run(serving)
	})
	select {
	case <-started:
		d.file.GRPC.Bind, d.file.HTTP.Bind = s.grpcAddr.String(), s.httpAddr.String()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *demo) dial() (*consumer.Conn, error) {
	conn, err := consumer.Dial([]string{d.file.GRPC.Bind}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err == nil {
		d.closers = append(d.closers, func() { _ = conn.Close() })
	}
	return conn, err
}

// startPair serves the tenants API, and the i18n service from a database of its own.
func (d *demo) startPair(ctx context.Context) error {
	db, err := d.open(filepath.Join(d.dir, "i18n.db"))
	if err != nil {
		return err
	}
	i18n, err := messages.Open(db)
	if err != nil {
		return err
	}
	conn, err := d.dial()
	if err != nil {
		return err
	}
	d.spawn(func() error { return i18n.Follow(ctx, conn, silent) })
	if d.i18nURL, err = d.serveHTTP(ctx, i18n.Routes()); err == nil {
		d.tenantsURL, err = d.serveHTTP(ctx, directory.Routes(d.db))
	}
	return err
}

func (d *demo) serveHTTP(ctx context.Context, routes http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	d.spawn(func() error { return server.Serve(listener) })
	return fmt.Sprint("http://", listener.Addr()), nil
}
