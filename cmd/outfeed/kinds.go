package main

import (
	"context"
	"fmt"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
)

// The kinds of source and sink, filled by init functions.
var (
	configKinds    config.Kinds
	sourcePreparer = map[string]func(context.Context, *server, config.Source) (task, error){}
	sinkPreparer   = map[string]func(context.Context, *server, config.Sink, grpc.ClientConnInterface) (task, error){}
)

// sourceKind is a kind under `sources:` whose `config` is a T. Package config
// says how T's tags and its Validate method are used.
type sourceKind[T any] struct {
	name     string
	defaults T
	// validate is optional, and touches no network.
	validate func(config.Source, T) error
	// prepare runs once, before the server is ready, and its error stops the
	// start. It binds listeners and reads local files. Whatever depends on another
	// system belongs in the task, which is retried. s.onClose releases things.
	prepare func(ctx context.Context, s *server, source config.Source, c T) (task, error)
}

// sinkKind is sourceKind for `sinks:`. For a consumer.Sink, use consumerKind.
type sinkKind[T any] struct {
	name     string
	defaults T
	validate func(config.Sink, T) error
	// conn leads to the feed in the sink's `from`, and is the server's to close.
	prepare func(ctx context.Context, s *server, sink config.Sink, conn grpc.ClientConnInterface, c T) (task, error)
}

// addSourceKind adds a kind to the program. Call it from an init function.
func addSourceKind[T any](kind sourceKind[T]) {
	configKinds.Sources = append(configKinds.Sources, config.SourceKind(kind.name, kind.defaults, kind.validate))
	sourcePreparer[kind.name] = func(ctx context.Context, s *server, source config.Source) (task, error) {
		return kind.prepare(ctx, s, source, source.Config.(T))
	}
}

// addSinkKind adds a kind to the program. Call it from an init function.
func addSinkKind[T any](kind sinkKind[T]) {
	configKinds.Sinks = append(configKinds.Sinks, config.SinkKind(kind.name, kind.defaults, kind.validate))
	sinkPreparer[kind.name] = func(ctx context.Context, s *server, sink config.Sink, conn grpc.ClientConnInterface) (task, error) {
		return kind.prepare(ctx, s, sink, conn, sink.Config.(T))
	}
}

// prepareConnectors hands every configured source and sink to the supervisor.
func (s *server) prepareConnectors(ctx context.Context) error {
	for _, source := range s.config.Sources {
		run, err := sourcePreparer[source.Kind](ctx, s, source)
		if err != nil {
			return fmt.Errorf("source %s: %w", source.ID, err)
		}
		s.tasks.add("source", source.ID, run)
	}
	if len(s.config.Sinks) > 0 {
		if err := s.checkLeases(ctx); err != nil {
			return fmt.Errorf("sinks: %w", err)
		}
	}
	for _, sink := range s.config.Sinks {
		conn, err := s.connect(sink.From)
		if err != nil {
			return fmt.Errorf("sink %s: %w", sink.ID, err)
		}
		run, err := sinkPreparer[sink.Kind](ctx, s, sink, conn)
		if err != nil {
			return fmt.Errorf("sink %s: %w", sink.ID, err)
		}
		s.tasks.add("sink", sink.ID, run)
	}
	return nil
}

// connect returns a connection of its own to the feed that from names.
func (s *server) connect(from config.From) (grpc.ClientConnInterface, error) {
	if from.URI == nil {
		conn, err := s.dialSelf()
		if err == nil {
			s.onClose(func() { _ = conn.Close() })
		}
		return conn, err
	}
	target, options, err := from.Target(s.log)
	if err != nil {
		return nil, err
	}
	// The consumer can abandon a connection of this type once it misses its heartbeats.
	conn, err := consumer.Dial([]string{target}, options...)
	if err == nil {
		s.onClose(func() { _ = conn.Close() })
	}
	return conn, err
}
