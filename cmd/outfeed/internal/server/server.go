package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
)

// A stop has two stages. With the time to close, they fit in the 10 s after
// which Docker kills a container.
const (
	stopTasksWithin     = 5 * time.Second
	stopListenersWithin = 2 * time.Second
	stopWithin          = 9 * time.Second
)

// server is one run of `outfeed serve`.
type server struct {
	config *config.File
	log    *slog.Logger
	// started, if set, is called once every listener is up.
	started func()

	db        *gorm.DB
	feed      *feed.Feed
	telemetry telemetry
	// authorizer is nil if no tokens are configured.
	authorizer api.Authorizer
	runner     *connector.Runner
	// router gets all HTTP requests but those for health and readiness.
	router             chi.Router
	grpcAddr, httpAddr net.Addr

	http   *http.Server
	grpc   *grpc.Server
	health *health.Server
	// open is set once the fields above are, and stopping when the stop begins.
	open, stopping atomic.Bool

	background sync.WaitGroup
	fail       context.CancelCauseFunc // ends the run
	stopTasks  func()
	stopFeed   func()
	closers    []func()
}

func newServer(file *config.File, log *slog.Logger) *server {
	return &server{config: file, log: log, router: chi.NewRouter(), health: health.NewServer()}
}

// onClose calls release when everything has stopped, latest first.
func (s *server) onClose(release func()) { s.closers = append(s.closers, release) }

// run serves until ctx ends, which is not an error.
func (s *server) run(ctx context.Context) error {
	defer runtime.KeepAlive(ballast())
	life, fail := context.WithCancelCause(ctx)
	s.fail = fail
	if err := s.start(life); err != nil {
		fail(err)
	}
	<-life.Done()
	err := context.Cause(life)
	if ctx.Err() != nil {
		s.log.Info("stopping")
		err = nil
	}
	if !finishes(stopWithin, s.stop) {
		return errors.Join(err, exitError{exitFailure, fmt.Errorf("gave up on a clean stop after %s", stopWithin)})
	}
	return err
}

func (s *server) start(ctx context.Context) (err error) {
	if s.authorizer, err = authorizer(s.config.Tokens); err != nil {
		return err
	}
	if s.grpc, err = s.newGRPCServer(); err != nil {
		return err
	}
	// HTTP comes first, to answer probes while the database is down.
	if err := s.serveHTTP(); err != nil {
		return err
	}
	if err := errors.Join(s.startMetrics(), s.startTraces(ctx)); err != nil {
		return err
	}
	if s.db, err = dburl.OpenPrimary(s.config.Database); err != nil {
		return err
	}
	s.onClose(func() { _ = dburl.Close(s.db) })
	if err := s.openFeed(ctx); err != nil {
		return err
	}
	listener, err := s.listenGRPC()
	if err != nil {
		return err
	}
	if err := s.trackTables(ctx); err != nil {
		return err
	}
	if err := s.prepareConnectors(ctx); err != nil {
		return err
	}
	s.mountAPI()

	// Both outlive ctx: the tasks need the feed in order to stop cleanly.
	feedCtx, stopFeed := context.WithCancel(context.WithoutCancel(ctx))
	tasksCtx, stopTasks := context.WithCancel(feedCtx)
	var tasks sync.WaitGroup
	s.stopFeed, s.stopTasks = stopFeed, func() { stopTasks(); tasks.Wait() }
	s.open.Store(true)
	s.reportHealth(ctx)
	s.spawn("the feed", func() error { return s.feed.Run(feedCtx) })
	s.spawn("gRPC", func() error { return s.grpc.Serve(listener) })
	s.background.Go(func() { s.watchHealth(ctx) })
	tasks.Go(func() {
		if err := s.runner.Run(tasksCtx); err != nil {
			s.fail(err)
		}
	})
	s.log.Info("serving", "grpc", s.grpcAddr.String(), "http", s.httpAddr.String(), "database", dburl.Redact(s.config.Database))
	if s.started != nil {
		s.started()
	}
	return nil
}

// prepareConnectors lets a mistake in a source or a sink stop the start.
func (s *server) prepareConnectors(ctx context.Context) error {
	conn, err := api.Dial(s.feed)
	if err != nil {
		return err
	}
	s.onClose(func() { _ = conn.Close() })
	settings := runnerConfig(s.config, s.log)
	settings.Feed, settings.Conn = s.feed, conn
	settings.MeterProvider, settings.TracerProvider = s.telemetry.meters, s.telemetry.tracers
	s.runner, err = connector.New(settings)
	if err != nil {
		return err
	}
	s.onClose(s.runner.Close)
	return s.untilDatabaseAnswers(ctx, func() error { return s.runner.Prepare(ctx) })
}

// spawn runs a part that the server cannot do without.
func (s *server) spawn(name string, run func() error) {
	s.background.Go(func() {
		if err := run(); err != nil {
			s.fail(fmt.Errorf("%s: %w", name, err))
		}
	})
}

// stop undoes as much of start as has been done.
func (s *server) stop() {
	s.stopping.Store(true)
	s.health.Shutdown()
	if s.open.Load() {
		if !finishes(stopTasksWithin, s.stopTasks) {
			s.log.Warn("a source or sink has not stopped in time")
		}
		s.stopFeed() // ends the streams with UNAVAILABLE
	}
	// A client that has stopped reading would hold a graceful stop up for ever.
	var listeners sync.WaitGroup
	listeners.Go(func() {
		if s.grpc != nil && !finishes(stopListenersWithin, s.grpc.GracefulStop) {
			s.grpc.Stop()
		}
	})
	if s.http != nil && !finishes(stopListenersWithin, func() { _ = s.http.Shutdown(context.Background()) }) {
		_ = s.http.Close()
	}
	listeners.Wait()
	s.background.Wait()
	for _, release := range slices.Backward(s.closers) {
		release()
	}
}

// finishes reports whether work returns within limit. If not, it goes on behind.
func finishes(limit time.Duration, work func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// ready returns nil if every listener is up and the database answers.
func (s *server) ready(ctx context.Context) error {
	switch {
	case s.stopping.Load():
		return errors.New("stopping")
	case !s.open.Load():
		return errors.New("starting")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if s.feed.Ready(ctx) != nil {
		// The cause is in the log. Those who ask here have shown no token.
		return errors.New("the database does not answer")
	}
	return nil
}

func authorizer(configured []config.Token) (api.Authorizer, error) {
	if len(configured) == 0 {
		return nil, nil
	}
	tokens := make([]api.Token, len(configured))
	for i, t := range configured {
		tokens[i] = api.Token{Secret: t.Token, Scope: api.Scope{Name: t.Name, Types: t.Types, Tenants: t.Tenants, Admin: t.Admin}}
	}
	return api.Tokens(tokens...)
}
