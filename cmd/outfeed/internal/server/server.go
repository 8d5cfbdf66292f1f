// Package server is what `outfeed serve` runs: a feed, its listeners, and its sources and sinks.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/track"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
)

// A stop has two stages. With the time to close, they fit in the 10 s after
// which Docker kills a container.
const (
	stopConnectorsWithin = 5 * time.Second
	stopListenersWithin  = 2 * time.Second
	stopWithin           = 9 * time.Second
	stopReloadWithin     = 500 * time.Millisecond
)

// ErrStopped is the error of a [Start] whose context ended, and which then stopped cleanly.
var ErrStopped = errors.New("stopped before serving")

// Server is a running server.
type Server struct {
	// file is the one that the server started with.
	file *config.File
	log  *slog.Logger

	following sync.WaitGroup
	// readings counts how often the file has been read again, and inForce is the last of them that has wholly applied.
	readings, inForce atomic.Int64

	// Each of these takes one part of the file: tokens, track, retention, and sources and sinks.
	access     liveAccess
	tables     track.Installer
	feed       *feed.Feed
	connectors *connector.Runner

	readiness readiness
	http      *httpListener
	grpc      *grpcListener

	// life ends when the server is asked to stop, or when fail is called.
	life           context.Context
	fail           context.CancelCauseFunc
	stopped        <-chan error
	background     sync.WaitGroup
	stopConnectors func()
	stopFeed       func()
	closers        []func()
}

// Start returns once the feed is served, for which it waits until the database answers. The server runs
// until ctx ends or a part of it fails, and the caller calls [Server.Wait]. After an error nothing runs.
func Start(ctx context.Context, file *config.File, kinds []connector.Kind, log *slog.Logger) (*Server, error) {
	s := &Server{file: file, log: log, stopConnectors: func() {}, stopFeed: func() {}}
	s.life, s.fail = context.WithCancelCause(ctx)
	if err := s.start(s.life, kinds); err != nil {
		s.fail(err)
		err = s.stopAtEnd(ctx)
		if err == nil {
			err = ErrStopped
		}
		return nil, err
	}
	stopped := make(chan error, 1)
	s.stopped = stopped
	go func() { stopped <- s.stopAtEnd(ctx) }()
	return s, nil
}

// Wait returns when the server has stopped, with nil if it was asked to and did so in time. Call it once.
func (s *Server) Wait() error {
	defer finishes(stopReloadWithin, s.following.Wait) // A reload may wait for a connector that hangs.
	return <-s.stopped
}

// GRPCAddr is the HOST:PORT of the gRPC listener.
func (s *Server) GRPCAddr() string { return s.grpc.listener.Addr().String() }

// HTTPAddr is the HOST:PORT of the HTTP listener.
func (s *Server) HTTPAddr() string { return s.http.listener.Addr().String() }

func (s *Server) start(ctx context.Context, kinds []connector.Kind) (err error) {
	first, err := newAccess(s.file)
	if err != nil {
		return err
	}
	s.access.Store(first)
	// A certificate that cannot be read is reported before any wait for the database.
	options, err := grpcOptions(s.file.GRPC, s.log)
	if err != nil {
		return err
	}
	// HTTP comes first, to answer probes while the database is down.
	s.http, err = listenHTTP(s.file.HTTP, &s.readiness, s.log)
	if err != nil {
		return err
	}
	s.spawn("HTTP", s.http.serve)
	telemetry, err := startTelemetry(ctx, s.file, s.log)
	if err != nil {
		return err
	}
	s.onClose(telemetry.flush)
	if err := s.reportOutdated(ctx, telemetry); err != nil {
		return err
	}
	if err := s.openFeed(ctx, telemetry); err != nil {
		return err
	}
	s.grpc, err = listenGRPC(s.file.GRPC, options, s.feed, &s.access)
	if err != nil {
		return err
	}
	s.onClose(func() { _ = s.grpc.listener.Close() })
	if err := s.untilDatabaseAnswers(ctx, func(ctx context.Context) error { return s.tables.Install(ctx, s.file.Track) }); err != nil {
		return err
	}
	if err := s.prepareConnectors(ctx, kinds, telemetry); err != nil {
		return err
	}
	routes := api.Handler(s.feed, append(s.access.options(), api.WithMetrics(telemetry.scrape), api.WithConnectors(s.connectors))...)
	s.http.open(routes, &s.access)
	s.run(ctx)
	s.log.Info("serving", "grpc", s.GRPCAddr(), "http", s.HTTPAddr(), "database", dburl.Redact(s.file.Database))
	return nil
}

// openFeed waits for the database, and migrates it.
func (s *Server) openFeed(ctx context.Context, t *telemetry) error {
	db, err := dburl.OpenPrimary(s.file.Database)
	if err != nil {
		return err
	}
	s.onClose(func() { _ = dburl.Close(db) })
	settings := s.file.Feed(s.log)
	settings.MeterProvider, settings.TracerProvider = t.meters, t.tracers
	if s.file.Standby != "" {
		settings.Standby, err = dburl.Open(s.file.Standby)
		if err != nil {
			return err
		}
		s.onClose(func() { _ = dburl.Close(settings.Standby) })
	}
	err = s.untilDatabaseAnswers(ctx, func(ctx context.Context) (err error) {
		s.feed, err = feed.Open(ctx, db, settings)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", dburl.Redact(s.file.Database), err)
	}
	s.tables = track.Installer{Feed: s.feed, DB: db, Schema: s.file.Schema, Log: s.log}
	return nil
}

func (s *Server) prepareConnectors(ctx context.Context, kinds []connector.Kind, t *telemetry) error {
	conn, err := api.Dial(s.feed)
	if err != nil {
		return err
	}
	s.onClose(func() { _ = conn.Close() })
	s.connectors, err = connector.New(connector.Config{
		Feed: s.feed, Conn: conn, Kinds: kinds, Sources: s.file.Sources, Sinks: s.file.Sinks,
		Logger: s.log, MeterProvider: t.meters, TracerProvider: t.tracers,
	})
	if err != nil {
		return err
	}
	s.stopConnectors = s.connectors.Close
	return s.untilDatabaseAnswers(ctx, s.connectors.Prepare)
}

func (s *Server) untilDatabaseAnswers(ctx context.Context, step func(context.Context) error) error {
	return untilAnswered(ctx, s.log.With("database", dburl.Redact(s.file.Database)), step)
}

// run sets the prepared parts going.
func (s *Server) run(ctx context.Context) {
	// Both outlive ctx: the connectors need the feed in order to stop cleanly.
	feedCtx, stopFeed := context.WithCancel(context.WithoutCancel(ctx))
	connectorsCtx, stopConnectors := context.WithCancel(feedCtx)
	var connectors sync.WaitGroup
	s.stopFeed = stopFeed
	s.stopConnectors = func() {
		stopConnectors()
		connectors.Wait()
		s.connectors.Close()
	}
	s.readiness.feed.Store(s.feed)
	s.grpc.reportHealth(s.readiness.check(ctx))
	s.spawn("the feed", func() error { return s.feed.Run(feedCtx) })
	s.spawn("gRPC", s.grpc.serve)
	// Not in s.background, since a stop goes on without a connector that hangs.
	connectors.Go(func() {
		if err := s.connectors.Run(connectorsCtx); err != nil {
			s.fail(fmt.Errorf("the sources and sinks: %w", err))
		}
	})
	s.background.Go(func() { s.grpc.watchHealth(ctx, &s.readiness) })
}

// spawn runs a part that the server cannot do without.
func (s *Server) spawn(name string, run func() error) {
	s.background.Go(func() {
		if err := run(); err != nil {
			s.fail(fmt.Errorf("%s: %w", name, err))
		}
	})
}

// onClose calls release when everything has stopped, latest first.
func (s *Server) onClose(release func()) { s.closers = append(s.closers, release) }

// stopAtEnd stops the server when its life ends, and returns why it did. The end of ctx is no error.
func (s *Server) stopAtEnd(ctx context.Context) error {
	<-s.life.Done()
	err := context.Cause(s.life)
	if ctx.Err() != nil {
		s.log.Info("stopping")
		err = nil
	}
	if !finishes(stopWithin, s.stop) {
		return errors.Join(err, fmt.Errorf("gave up on a clean stop after %s", stopWithin))
	}
	return err
}

// stop undoes as much of start as has been done.
func (s *Server) stop() {
	s.readiness.stopping.Store(true)
	if s.grpc != nil {
		s.grpc.health.Shutdown()
	}
	if !finishes(stopConnectorsWithin, s.stopConnectors) {
		s.log.Warn("a source or sink has not stopped in time")
	}
	s.stopFeed() // ends the streams with UNAVAILABLE
	if s.grpc != nil {
		s.background.Go(s.grpc.stop)
	}
	if s.http != nil {
		s.background.Go(s.http.stop)
	}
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
