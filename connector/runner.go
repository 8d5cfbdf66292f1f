package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// stopWithin is how long Update waits for the connectors that it stops.
const stopWithin = 5 * time.Second

// Config describes a [Runner]. It needs Feed or DB.
type Config struct {
	// Feed gets the sources' events, and its database the reports by which replicas and `outfeed status`
	// learn of each other's connectors. Without it there can be only sinks.
	Feed *feed.Feed
	// Conn leads to the feed of the sinks that name no URI. Make it with api.Dial.
	Conn grpc.ClientConnInterface
	// DB and Schema hold the sinks' leases, states and dead letters. By default they are the feed's, and
	// with a Feed leave them so.
	DB     *gorm.DB
	Schema string

	Kinds   []Kind
	Sources []Source
	Sinks   []Sink

	// Logger is slog.Default() by default.
	Logger *slog.Logger
	// MeterProvider and TracerProvider get the connectors' metrics and spans. By default there are none.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// Runner runs sources and sinks, so that one's failure touches no other. Replicas with the same database
// share the work. Its methods are safe for concurrent use, and all but Run work whether or not it runs.
type Runner struct {
	config  Config
	db      sqldb.DB
	states  *sinkStates
	reports *reports

	// changing is held while workers are prepared, started or stopped, and guards life, closed and retired.
	changing sync.Mutex
	life     context.Context // nil before Run
	closed   bool
	// retired are the workers that have been told to stop, and may not have done so yet.
	retired []*worker

	current atomic.Pointer[workers]
}

// workers are a Runner's connectors between two updates.
type workers struct {
	list  []*worker
	byID  map[string]*worker
	sinks []Sink
}

// New validates config. It touches neither the database nor a network. The caller calls Close.
func New(config Config) (*Runner, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	switch {
	case config.Feed != nil && config.DB != nil:
		return nil, errors.New("connector.Config: set Feed or DB, not both")
	case config.Feed != nil:
		config.DB, config.Schema = host.Database(config.Feed)
	}
	db, err := sqldb.New(config.DB, config.Schema)
	if err == nil {
		err = checkKinds(config.Kinds)
	}
	if err != nil {
		return nil, fmt.Errorf("connector.Config: %w", err)
	}
	r := &Runner{config: config, db: db, states: &sinkStates{gorm: config.DB, db: db}}
	r.reports = newReports(db, config)
	all, err := r.plan(config.Sources, config.Sinks)
	if err != nil {
		return nil, err
	}
	r.current.Store(all)
	return r, nil
}

// plan makes a worker for each connector, and starts none.
func (r *Runner) plan(sources []Source, sinks []Sink) (*workers, error) {
	all := &workers{byID: map[string]*worker{}}
	var errs []error
	add := func(role Role, id string, w *worker, err error) {
		if err == nil && all.byID[id] != nil {
			err = errors.New("id: is used twice")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %.128q: %w", role, id, err))
			return
		}
		all.list = append(all.list, w)
		all.byID[id] = w
		if w.sink != nil {
			all.sinks = append(all.sinks, w.sink.spec)
		}
	}
	for _, spec := range sources {
		w, err := r.newSource(spec)
		add(SourceRole, spec.ID, w, err)
	}
	for _, spec := range sinks {
		w, err := r.newSink(spec)
		add(SinkRole, spec.ID, w, err)
	}
	return all, errors.Join(errs...)
}

// Prepare binds the sources' listeners, reads local files and checks that leases can be taken, so that a
// mistake can stop a program's start. Another call goes on where it failed. Without it, Run does the same,
// and shows a failure in the status.
func (r *Runner) Prepare(ctx context.Context) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if r.life != nil || r.closed {
		return errors.New("call Prepare before Run and Close")
	}
	for _, w := range r.current.Load().list {
		if err := w.job.prepare(ctx); err != nil {
			return fmt.Errorf("%s %s: %w", w.role, w.id, err)
		}
	}
	return nil
}

// Run runs the connectors until ctx ends, and returns nil once all have stopped. Their failures are in the
// log and the status. End it before the feed's Run, which sinks need in order to stop cleanly. A second
// call returns an error.
func (r *Runner) Run(ctx context.Context) error {
	stopMetrics, err := r.watchMetrics(ctx)
	if err != nil {
		return err
	}
	defer stopMetrics()
	if err := r.start(ctx); err != nil {
		return err
	}
	// The reports outlast the workers, so that the last ones have their checkpoints.
	reporting, stopReports := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	background.Go(func() { r.reports.run(reporting, r.current.Load) })
	background.Go(func() { r.watchReplays(ctx) })
	<-ctx.Done()

	r.changing.Lock()
	for _, w := range r.current.Load().list {
		w.running.Wait()
	}
	awaitGone(context.Background(), r.retired)
	r.changing.Unlock()
	stopReports()
	background.Wait()
	return nil
}

func (r *Runner) start(ctx context.Context) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if r.life != nil || r.closed {
		return errors.New("this Runner has run or is closed; make another")
	}
	r.life = ctx
	for _, w := range r.current.Load().list {
		w.start(ctx)
	}
	return nil
}

// Update makes these the Runner's connectors. It stops those that are gone or have changed, waits for
// them, and starts the new ones. The others go on untouched, though a config with a function in it always
// counts as changed. If any is invalid, nothing changes. The Runner keeps each Config, so give it a new
// map or slice in place of changing one that is in there.
//
// It waits 5 s at most. A connector that has not stopped by then holds up only its successor with the same id.
func (r *Runner) Update(sources []Source, sinks []Sink) error {
	next, err := r.plan(sources, sinks)
	if err != nil {
		return err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	if r.closed {
		return errors.New("the Runner is closed")
	}
	last := r.current.Load()
	var added []*worker
	for i, w := range next.list {
		old := last.byID[w.id]
		if old != nil && reflect.DeepEqual(old.job.settings(), w.job.settings()) {
			next.list[i], next.byID[w.id] = old, old
		} else {
			added = append(added, w)
		}
	}
	removed := slices.DeleteFunc(slices.Clone(last.list), func(w *worker) bool { return next.byID[w.id] == w })
	r.retire(removed)
	patience, cancel := context.WithTimeout(context.Background(), stopWithin)
	defer cancel()
	awaitGone(patience, removed)
	r.retired = slices.DeleteFunc(r.retired, (*worker).isGone)
	for _, old := range r.retired {
		old.log.Warn("has not stopped in time; going on without it")
		successor := next.byID[old.id]
		if slices.Contains(added, successor) {
			successor.predecessors = append(successor.predecessors, old)
		}
	}
	r.current.Store(next)
	if r.life != nil && r.life.Err() == nil {
		for _, w := range added {
			w.start(r.life)
		}
	}
	return nil
}

// Close stops the connectors that still run, and releases their listeners and connections. It leaves
// [Config.Conn] and the database open. A second call does nothing.
func (r *Runner) Close() {
	r.changing.Lock()
	defer r.changing.Unlock()
	if !r.closed {
		r.closed = true
		r.retire(r.current.Load().list)
		awaitGone(context.Background(), r.retired)
	}
}

// retire begins to stop workers, side by side.
func (r *Runner) retire(list []*worker) {
	for _, w := range list {
		go w.retire()
	}
	r.retired = append(r.retired, list...)
}

// SinkEnv returns what a sink is opened with, for a tool that opens one by itself.
func (r *Runner) SinkEnv(id string) (SinkEnv, error) {
	k, err := r.sink(id)
	if err != nil {
		return SinkEnv{}, err
	}
	return k.env()
}

func (r *Runner) sink(id string) (*sink, error) {
	w := r.current.Load().byID[id]
	if w == nil || w.sink == nil {
		return nil, problem.New(http.StatusNotFound, "NO_SUCH_SINK", "this server has no sink %.64q", id)
	}
	return w.sink, nil
}
