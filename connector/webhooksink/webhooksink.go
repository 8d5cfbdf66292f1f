// Package webhooksink POSTs events to a URL, signed as Standard Webhooks specifies. Delivery is at least
// once, and in order for each entity. A retry keeps its webhook-id; a replay or a rewind has new ones.
package webhooksink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/internal/delivery"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Sink is a [consumer.Sink] that keeps its checkpoint in PostgreSQL or SQLite.
type Sink struct {
	gorm     *gorm.DB
	db       sqldb.DB
	cfg      Config
	endpoint *endpoint

	mu    sync.Mutex
	store *consumer.Store
	// rewinds has each consumer's count, from its last Load. A partition's batch does not say where it began.
	rewinds map[string]rewindCount
}

// rewindCount is the count that goes into the ids, and the one that was last found.
type rewindCount struct{ used, found int64 }

// New returns a sink that keeps its checkpoint in db, which stays the caller's. It reads the TLS files,
// and touches no network. Close the sink when it is done.
func New(db *gorm.DB, cfg Config) (*Sink, error) {
	cfg.Partitions = cmp.Or(cfg.Partitions, 1)
	cfg.MaxBatch = cmp.Or(cfg.MaxBatch, 1)
	cfg.Timeout = cmp.Or(cfg.Timeout, 30*time.Second)
	if err := check.Failures(cfg.Validate()); err != nil {
		return nil, fmt.Errorf("webhooksink: %w", err)
	}
	tables, err := sqldb.New(db, cfg.Schema)
	if err != nil {
		return nil, err
	}
	endpoint, err := newEndpoint(cfg)
	if err != nil {
		return nil, err
	}
	return &Sink{gorm: db, db: tables, cfg: cfg, endpoint: endpoint, rewinds: map[string]rewindCount{}}, nil
}

// Close closes the sink's idle connections.
func (s *Sink) Close() { s.endpoint.transport.CloseIdleConnections() }

// Open creates the tables of checkpoints and dead letters, if they are missing.
func (s *Sink) Open(ctx context.Context, _ string) (consumer.Traits, error) {
	store, err := consumer.OpenStore(ctx, s.gorm, s.cfg.Schema)
	if err != nil {
		return consumer.Traits{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store = store
	return consumer.Traits{State: s.cfg.State, MaxBatch: s.cfg.MaxBatch, Partitions: s.cfg.Partitions, Store: store, Configure: delivery.Configure}, nil
}

func (s *Sink) opened(name string) (store *consumer.Store, rewinds int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store, s.rewinds[name].used
}

// Load returns the stored checkpoint. The call that first finds it rewound returns [consumer.ErrMoved],
// and only the next one changes the ids: an event that was under way must not take the id of its repeat.
func (s *Sink) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	store, _ := s.opened(name)
	checkpoint, err := store.Load(ctx, name)
	if err != nil {
		return checkpoint, err
	}
	found, err := delivery.Rewinds(ctx, s.db, name, checkpoint)
	if err != nil {
		return checkpoint, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last, loaded := s.rewinds[name]
	if loaded && found != last.found {
		s.rewinds[name] = rewindCount{used: last.used, found: found}
		return checkpoint, consumer.ErrMoved
	}
	s.rewinds[name] = rewindCount{used: found, found: found}
	return checkpoint, nil
}

// Apply posts the batch's events, and then stores its checkpoint.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	store, rewinds := s.opened(b.Consumer)
	p := packer{sink: b.Consumer, sender: delivery.Sender(b, rewinds), format: s.cfg.Format, arrays: s.cfg.MaxBatch > 1}
	if err := s.send(ctx, p, b.Events); err != nil {
		return err
	}
	return delivery.Save(ctx, s.db, store, b, rewinds)
}

// send halves a request that is rejected, until the endpoint takes it or one event is to blame.
func (s *Sink) send(ctx context.Context, p packer, events []consumer.Event) error {
	most := len(events)
	for len(events) > 0 {
		m := p.pack(events[:min(most, len(events))])
		err := s.endpoint.post(ctx, m)
		_, rejected := errors.AsType[rejection](err)
		switch {
		case err == nil:
			events = events[m.events:]
		case !rejected:
			return err
		case m.events == 1:
			return consumer.Blame(events[0], fmt.Errorf("%w, to a body of %d bytes", err, len(m.body)))
		default:
			most = m.events / 2
		}
	}
	return nil
}
