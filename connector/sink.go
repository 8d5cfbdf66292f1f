package connector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/fault"
)

// deadLetterAfter is how often an event fails before [Sink.DeadLetters] sets it aside.
const deadLetterAfter = 5

// sink is the job of a [Sink].
type sink struct {
	runner *Runner
	worker *worker
	spec   Sink
	kind   Description
	// replayDue wakes serveReplays.
	replayDue chan struct{}
	// unstored is a stop that the database has yet to take. Only run touches it.
	unstored *stop

	mu       sync.Mutex
	remote   *consumer.Conn
	released bool
}

func (r *Runner) newSink(spec Sink) (*worker, error) {
	kind, err := FindKind(r.config.Kinds, SinkRole, spec.Kind)
	if err != nil {
		return nil, err
	}
	spec.Config, err = kind.complete(spec.Config)
	if err != nil {
		return nil, err
	}
	spec = spec.clone()
	w := r.newWorker(SinkRole, spec.ID, spec.Kind)
	w.account.Remote = spec.From.URI != nil
	w.sink = &sink{runner: r, worker: w, spec: spec, kind: kind, replayDue: make(chan struct{}, 1)}
	w.job = w.sink
	return w, errors.Join(spec.Validate(), check.Under("from", spec.From.Validate()), check.Failures(kind.CheckSink(spec)))
}

func (k *sink) settings() any { return k.spec }

func (k *sink) prepare(ctx context.Context) error {
	if _, err := k.connect(); err != nil {
		return err
	}
	return k.runner.states.checkLeases(ctx)
}

// connect returns the connection to the feed that the sink reads.
func (k *sink) connect() (grpc.ClientConnInterface, error) {
	if k.spec.From.URI == nil {
		if k.runner.config.Conn == nil {
			return nil, fault.Permanent(errors.New("it names no feed's URI, and connector.Config.Conn is nil"))
		}
		return k.runner.config.Conn, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.released {
		return nil, fault.ErrUnavailable.New("sink %q has been closed", k.spec.ID)
	}
	if k.remote != nil {
		return k.remote, nil
	}
	target, options, err := k.spec.From.Target(k.worker.log)
	if err != nil {
		return nil, err
	}
	// The consumer can abandon a connection of this type once it misses its heartbeats.
	k.remote, err = consumer.Dial([]string{target}, options...)
	return k.remote, err
}

func (k *sink) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.released = true
	if k.remote != nil {
		_ = k.remote.Close()
	}
}

func (k *sink) env() (SinkEnv, error) {
	conn, err := k.connect()
	r := k.runner
	return SinkEnv{Sink: k.spec, Conn: conn, DB: r.config.DB, Schema: r.config.Schema, Logger: k.worker.log, Sinks: r.current.Load().sinks}, err
}

// openSink is a kind's sink behind the configured renaming.
type openSink struct {
	consumer.Sink
	rename map[string]string
	conn   grpc.ClientConnInterface
	config consumer.Config
	// ownStore says that config.DeadLetters holds the sink's checkpoint. Otherwise it is the Runner's.
	ownStore bool
}

// with lends use a new sink, which is open.
func (k *sink) with(ctx context.Context, use func(*openSink) error) error {
	env, err := k.env()
	if err != nil {
		return err
	}
	built, release, err := k.kind.open(ctx, env)
	if err != nil {
		return err
	}
	if release != nil {
		defer release()
	}
	if built == nil {
		return fault.Permanent(fmt.Errorf("the Open of kind %s returned neither a sink nor an error", k.spec.Kind))
	}
	traits, err := built.Open(ctx, k.spec.ID)
	if err != nil {
		return err
	}
	from := k.spec.From
	config := consumer.Config{
		Name: k.spec.ID, Types: from.Types, EventTypes: from.EventTypes, Changed: from.Changed, Tenants: from.Tenants, Service: from.Service,
		DeadLetters: traits.Store, Logger: k.worker.log,
		MeterProvider: k.runner.config.MeterProvider, TracerProvider: k.runner.config.TracerProvider,
	}
	if k.spec.DeadLetters {
		config.DeadLetterAfter = deadLetterAfter
	}
	if traits.Store == nil {
		config.DeadLetters, err = k.runner.states.open(ctx)
		if err != nil {
			return err
		}
	}
	return use(&openSink{Sink: built, rename: k.spec.Rename, conn: env.Conn, config: config, ownStore: traits.Store != nil})
}

// Apply renames copies, so that a retry and a dead letter keep the feed's own names.
func (s *openSink) Apply(ctx context.Context, b consumer.Batch) error {
	if len(s.rename) == 0 {
		return s.Sink.Apply(ctx, b)
	}
	b.Events = slices.Clone(b.Events)
	for i, e := range b.Events {
		name, ok := s.rename[e.EntityType+"."+e.Type]
		if !ok {
			name, ok = s.rename[e.Type]
		}
		if ok {
			b.Events[i].Type = name
		}
	}
	return s.Sink.Apply(ctx, b)
}
