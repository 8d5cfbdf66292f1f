package main

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
)

// deadLetterAfter is how often an event fails before `dead_letters: true` sets it aside.
const deadLetterAfter = 5

// consumerKind is a kind under `sinks:` that is a consumer.Sink. It gets `from`,
// `rename`, `dead_letters`, a lease and the operator's actions from configuredSink.
type consumerKind[T any] struct {
	name     string
	defaults T
	// validate is optional, and touches no network.
	validate func(config.Sink, T) error
	// build makes a new sink: whenever this replica gets the lease, and for each
	// replay or rewind. It may connect, and its error is retried. release may be nil.
	build func(ctx context.Context, s *server, sink config.Sink, c T) (_ consumer.Sink, release func(), _ error)
}

// addConsumerKind adds a kind to the program. Call it from an init function.
func addConsumerKind[T any](kind consumerKind[T]) {
	addSinkKind(sinkKind[T]{
		name: kind.name, defaults: kind.defaults, validate: kind.validate,
		prepare: func(_ context.Context, s *server, sink config.Sink, conn grpc.ClientConnInterface, c T) (task, error) {
			k := &configuredSink{
				server: s, config: sink, conn: conn, log: s.sinkLog(sink),
				build: func(ctx context.Context) (consumer.Sink, func(), error) { return kind.build(ctx, s, sink, c) },
			}
			k.set(sinkStandby, nil)
			s.sinks = append(s.sinks, k)
			return k.run, nil
		},
	})
}

func (s *server) sinkLog(sink config.Sink) *slog.Logger { return s.log.With("sink", sink.ID) }

// configuredSink is one entry of `sinks:`. Its methods are safe for concurrent use.
type configuredSink struct {
	server *server
	config config.Sink
	conn   grpc.ClientConnInterface
	log    *slog.Logger
	build  func(context.Context) (consumer.Sink, func(), error)

	// ownLetters is set while this replica delivers to a sink that keeps its dead letters itself.
	ownLetters atomic.Pointer[consumer.Store]

	// waiting is set while the sink waits for its lease.
	waiting atomic.Bool

	mu      sync.Mutex
	current sinkStatus

	// refusal is set while the sink is stopped. Only its task touches it.
	refusal *sinkRefusal
}

type sinkState string

const (
	// sinkStandby waits for the lease, which another replica has.
	sinkStandby sinkState = "standby"
	// sinkRunning delivers, or is idle.
	sinkRunning sinkState = "running"
	// sinkDisconnected cannot reach its feed.
	sinkDisconnected sinkState = "disconnected"
	// sinkBlocked fails at its target, and tries again.
	sinkBlocked sinkState = "blocked"
	// sinkStopped has a checkpoint that the feed refuses, and waits for it to be moved.
	sinkStopped sinkState = "stopped"
)

// sinkStatus is what this replica knows of a sink.
type sinkStatus struct {
	state sinkState
	since time.Time
	// progress is the consumer's own report. It is zero on a standby.
	progress consumer.Status
	// lastErr is the latest failure, kept after the sink has recovered. It holds a
	// *consumer.EventError if an event was the cause.
	lastErr   error
	lastErrAt time.Time
}

func (k *configuredSink) status() sinkStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.current
}

func (k *configuredSink) set(state sinkState, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.current.enter(state, err)
	if state == sinkStandby {
		k.current.progress = consumer.Status{}
	}
}

func (k *configuredSink) observe(progress consumer.Status) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.current.progress = progress
	switch {
	case progress.Err != nil:
		k.current.enter(sinkBlocked, progress.Err)
	case progress.ConnErr != nil:
		k.current.enter(sinkDisconnected, progress.ConnErr)
	default:
		k.current.enter(sinkRunning, nil)
	}
}

func (s *sinkStatus) enter(state sinkState, err error) {
	if s.state != state {
		s.state, s.since = state, time.Now()
	}
	if err != nil {
		s.lastErr, s.lastErrAt = err, time.Now()
	}
}
