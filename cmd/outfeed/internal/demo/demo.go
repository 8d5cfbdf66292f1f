// Package demo is `outfeed demo`: a producer, a subscriber and a mirror in one process.
package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/server"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/internal/dburl"
)

// demo is two small services, with the server of `outfeed serve` between them.
type demo struct {
	stdout, stderr io.Writer
	file           *config.File
	dir            string
	// db is the tenants service's own handle, which goes on writing while the feed is down.
	db                  *gorm.DB
	tenantsURL, i18nURL string

	stopFeed func()
	fail     context.CancelCauseFunc
	parts    sync.WaitGroup
	closers  []func()
}

// Run tells the story on stdout, and goes on until ctx ends. The feed listens where file says.
func Run(ctx context.Context, file *config.File, stdout, stderr io.Writer) (err error) {
	d := &demo{stdout: stdout, stderr: stderr, file: file}
	d.dir, err = os.MkdirTemp("", "outfeed-demo-")
	if err != nil {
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
	file.Track = []config.Track{{Type: "tenant", Table: "tenants", Columns: []string{"id", "name", "messages"}, Tenant: "id", History: true}}
	d.db, err = d.open(file.Database)
	if err != nil {
		return err
	}
	if err := d.db.AutoMigrate(&tenant{}); err != nil {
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
	log := slog.New(slog.NewTextHandler(d.stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	serving, stop := context.WithCancel(ctx)
	s, err := server.Start(serving, &file, nil, log)
	if err != nil {
		stop()
		return err
	}
	stopped := make(chan struct{})
	d.stopFeed = func() {
		stop()
		<-stopped
	}
	d.spawn(func() error {
		defer close(stopped)
		return s.Wait()
	})
	d.file.GRPC.Bind, d.file.HTTP.Bind = s.GRPCAddr(), s.HTTPAddr()
	return nil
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
	if err := db.AutoMigrate(&tenant{}); err != nil {
		return err
	}
	conn, err := d.dial()
	if err != nil {
		return err
	}
	copied := mirror.New(db, conn, mirror.Config{Type: "tenant", Table: "tenants"})
	settings := consumer.Config{Name: "i18n", Logger: slog.New(slog.DiscardHandler)}
	d.spawn(func() error { return consumer.Run(ctx, conn, settings, copied) })
	d.i18nURL, err = d.serveHTTP(ctx, i18nService(db))
	if err != nil {
		return err
	}
	d.tenantsURL, err = d.serveHTTP(ctx, tenantsService(d.db))
	return err
}

func (d *demo) serveHTTP(ctx context.Context, routes http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	web := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = web.Close() })
	d.spawn(func() error { return web.Serve(listener) })
	return fmt.Sprint("http://", listener.Addr()), nil
}
