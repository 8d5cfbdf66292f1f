package feed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/store"
)

type carrier = host.Carrier[Identity]

// Feed is an outbox in the host's database. It is safe for concurrent use, and any number of
// processes may open the same one.
type Feed struct {
	carrier

	config Config
	db     *gorm.DB
	pool   sqldb.Querier
	store  *store.Store
	log    *slog.Logger
	tail   *tail

	standby   standby
	retention *policies
	pruners   *pruners

	// The readers' shares of the pool. State has its own, so that a locked table of the host's stops no replay.
	reads, stateReads     *semaphore.Weighted
	prefetches, widePages *semaphore.Weighted
	typeShares            typeShares

	consumers, connections *reporting.List[report]

	metrics *metrics
	tracer  trace.Tracer // nil without a provider

	// lastCheck is Run's latest check of the tracked tables, and checkDue asks for another.
	lastCheck atomic.Pointer[trackCheck]
	checkDue  atomic.Bool

	running atomic.Bool
	life    context.Context // ends when Run does
	stop    context.CancelCauseFunc

	mu        sync.RWMutex
	resolvers map[string]state.Resolver
	tracks    atomic.Pointer[knownTracks]
	requests  *requests
	patterns  ownPatterns
}

// Open migrates the outbox in db, which is PostgreSQL through pgx or SQLite. It starts nothing, and
// there is nothing to close: db stays the host's.
func Open(ctx context.Context, db *gorm.DB, config Config) (*Feed, error) {
	d, err := sqldb.New(db, config.Schema)
	if err != nil {
		return nil, fmt.Errorf("opening the feed: %w", err)
	}
	if config, err = config.withDefaults(d.Pool.Stats().MaxOpenConnections); err != nil {
		return nil, err
	}
	open := store.Open
	if config.Attach {
		open = store.Attach
	}
	s, err := open(ctx, db, config.Schema)
	if err != nil {
		return nil, fmt.Errorf("opening the feed: %w", err)
	}
	d.CheckJournal(ctx, config.Logger)
	f := &Feed{
		config:     config,
		retention:  newPolicies(config.Retention),
		db:         db,
		pool:       d.Pool,
		store:      s,
		log:        config.Logger.With("feed", config.Name),
		reads:      semaphore.NewWeighted(int64(config.ReplayConnections)),
		stateReads: semaphore.NewWeighted(int64(config.ReplayConnections)),
		widePages:  semaphore.NewWeighted(wideReaders),
		prefetches: semaphore.NewWeighted(int64(config.ReplayConnections)),
		resolvers:  map[string]state.Resolver{},
	}
	f.carrier = host.Carry(host.Parts{DB: db, Schema: config.Schema, Logger: f.log}, f.newReporter)
	if config.Standby != nil {
		if f.standby.store, err = s.Standby(config.Standby); err != nil {
			return nil, fmt.Errorf("feed.Config.Standby: %w", err)
		}
	}
	if f.metrics, err = newMetrics(config); err != nil {
		return nil, fmt.Errorf("feed.Config.MeterProvider: %w", err)
	}
	if config.TracerProvider != nil {
		f.tracer = config.TracerProvider.Tracer(instrumentationScope)
	}
	f.consumers = &reporting.List[report]{DB: d, Role: "consumer", MaxPerOwner: maxConsumersPerOwner, Troubled: report.troubled, Logger: f.log}
	f.connections = &reporting.List[report]{DB: d, Role: "connection", Transient: true, MaxPerOwner: maxConsumersPerOwner, Logger: f.log}
	f.requests = newRequests(d, f.log)
	f.pruners = newPruners(d, f.log)
	f.pruners.share(config.Retention)
	f.life, f.stop = context.WithCancelCause(context.Background())
	f.tail, err = newTail(ctx, f.life, s, d, f.log, f.metrics)
	if err != nil {
		return nil, fmt.Errorf("opening the feed: %w", err)
	}
	return f, nil
}

// Run numbers new events, wakes subscribers and does the feed's background work until ctx ends. It
// rides out a database that is down, logging the errors. When ctx ends, every subscription ends with
// ErrUnavailable and Run returns nil; Append still works. A second call returns an error.
func (f *Feed) Run(ctx context.Context) error {
	if f.running.Swap(true) {
		return errors.New("this feed has been run before; open another")
	}
	stopMetrics, err := f.metrics.set.Watch(ctx, f.observe)
	if err != nil {
		f.log.WarnContext(ctx, "cannot report metrics", "error", err)
	}
	defer stopMetrics()
	var background sync.WaitGroup
	defer f.tail.rest()
	defer background.Wait()
	defer f.stop(fault.ErrUnavailable.New("the server is shutting down"))
	background.Go(func() { f.keepPruning(ctx) })
	background.Go(func() { f.pruners.list.Run(ctx) })
	background.Go(func() { f.watchTracks(ctx) })
	background.Go(func() { f.requests.list.Run(ctx) })
	background.Go(func() { f.consumers.Run(ctx) })
	background.Go(func() { f.connections.Run(ctx) })
	f.tail.run(ctx)
	return nil
}

// Ready returns nil if the database answers and Run has not ended. It does not wait for a long pass.
func (f *Feed) Ready(ctx context.Context) error {
	if f.life.Err() != nil {
		return context.Cause(f.life)
	}
	return fault.Wrap(ctx, f.tail.answers(ctx))
}

// NewEpoch declares that the database may have lost history without the feed noticing, as when a
// machine is reverted with its memory. Ids then skip ahead, and cursors and ids beyond the present head
// fail with ErrRewound. Restores, restarts and failovers need no call.
func (f *Feed) NewEpoch(ctx context.Context) error { return f.store.NewEpoch(ctx) }

// readTimeout ends a read that a dead connection or a locked table would let keep its share for ever.
const readTimeout = 30 * time.Second

// shared runs a reader's query within a share of the pool.
func shared[T any](ctx context.Context, share *semaphore.Weighted, query func(context.Context) (T, error)) (result T, err error) {
	if err := share.Acquire(ctx, 1); err != nil {
		return result, context.Cause(ctx)
	}
	defer share.Release(1)
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	result, err = query(limited)
	return result, fault.Wrap(ctx, err)
}
