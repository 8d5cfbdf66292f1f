// Package mirror keeps a PostgreSQL or SQLite table equal to one entity type of a producer.
//
// [New] returns a sink for [consumer.Run]. It fills an existing table by column name, and commits its
// checkpoint with the rows. After the producer was restored, or retention overtook it, it resyncs by
// itself. [Sink.Verify] compares the table with the producer's rows, and can repair it.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Config says what to mirror, and where.
type Config struct {
	// Type is the entity type. Required.
	Type string `json:"-"`
	// Table is the exact, unquoted name of an existing table, such as users or billing.users. Required.
	// Its rows are the mirror's: one that the producer does not show to this consumer is removed. The table
	// that the producer tracks as Type is refused, and so is one that another running mirror fills.
	Table string `json:"table" jsonschema:"An existing table in database, by its exact, unquoted name. It is filled by column name."`
	// Schema holds Outfeed's own tables: "outfeed" by default.
	Schema string `json:"-"`
}

// Sink is a [consumer.Sink] that writes a table. It serves one Run at a time, and any number of
// processes may run the same mirror.
type Sink struct {
	config   Config
	gorm     *gorm.DB
	producer producer

	db    database
	store *consumer.Store
	log   *slog.Logger
	// tenants is consumer.Config.Tenants.
	tenants []string
	// target is nil until it is needed, and again after a failure, which a changed table may be the cause of.
	target *target
	// opened is the table as Open found it, until the first batch has matched it with the producer.
	opened *target
	// askAfter is when to ask again about a backfill that was off.
	askAfter time.Time
	// scope is the one that this Run has recorded.
	scope string
}

// New returns a mirror in db of the producer behind conn, which is the connection to give to Run.
// Both stay the caller's.
//
// Run refuses a [consumer.Config] that would hide changes from the mirror: EventTypes, Entities,
// FromNow, Service, or other Types. Tenants is allowed.
func New(db *gorm.DB, conn grpc.ClientConnInterface, config Config) *Sink {
	return &Sink{config: config, gorm: db, producer: producer{conn, config.Type}}
}

// Open checks the table, and creates Outfeed's own if they are missing. It does not need the producer.
func (s *Sink) Open(ctx context.Context, _ string) (consumer.Traits, error) {
	db, store, t, err := s.open(ctx)
	if err != nil {
		return consumer.Traits{}, err
	}
	s.db, s.store = db, store
	s.opened, s.target, s.scope = t, nil, ""
	configure := func(cfg *consumer.Config) error {
		s.log, s.tenants = cfg.Logger.With("table", s.config.Table), cfg.Tenants
		return s.configure(cfg)
	}
	return consumer.Traits{State: true, StateAcrossTenants: true, Resync: true, Target: t.claimed(), Store: s.store, Configure: configure}, nil
}

func (s *Sink) open(ctx context.Context) (database, *consumer.Store, *target, error) {
	db, err := newDatabase(s.gorm, s.config.Schema)
	switch {
	case err != nil:
		return db, nil, nil, consumer.Permanent(err)
	case s.config.Type == "" || s.config.Type == "*" || s.config.Table == "":
		return db, nil, nil, consumer.Permanent(errors.New("mirror.Config needs one entity type in Type, and a Table"))
	case s.producer.conn == nil:
		return db, nil, nil, consumer.Permanent(errors.New("the mirror's connection is nil"))
	}
	t, err := db.describeOwn(ctx, s.config.Table)
	if err != nil {
		return db, nil, nil, err
	}
	store, err := consumer.OpenStore(ctx, s.gorm, s.config.Schema)
	return db, store, t, err
}

func (s *Sink) configure(cfg *consumer.Config) error {
	types := []string{s.config.Type}
	switch {
	case len(cfg.Types) > 0 && !slices.Equal(cfg.Types, types):
		return fmt.Errorf("Config.Types is %q, but this is a mirror of %q alone", cfg.Types, s.config.Type)
	case len(cfg.EventTypes)+len(cfg.Entities) > 0 || cfg.FromNow:
		return errors.New("a mirror needs every event of its type: leave out Config.EventTypes, Entities and FromNow")
	case cfg.Service != "":
		return errors.New("a mirror needs outfeed.v1.FeedService: leave out Config.Service")
	}
	cfg.Types = types
	return nil
}

// Load returns the stored checkpoint.
func (s *Sink) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	return s.store.Load(ctx, name)
}

// Apply writes each entity of the batch once, and moves the checkpoint, in one transaction. An event
// whose state is too large, unknown or rejected by the table is blamed, and its row is kept as it is.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	known := s.target != nil || s.opened != nil
	err := s.apply(ctx, b)
	if err != nil && known && !errors.Is(err, consumer.ErrMoved) {
		s.target = nil
		err = s.apply(ctx, b)
	}
	if blamed, ok := errors.AsType[*consumer.EventError](err); ok {
		return s.blocked(ctx, b, blamed)
	}
	if len(b.Events) == 1 && s.target != nil && s.db.rejected(err) {
		if e := b.Events[0]; e.State.Status == consumer.StateGone && s.cannotExist(ctx, e) {
			b.Events = nil
			return s.apply(ctx, b)
		}
		return s.blocked(ctx, b, &consumer.EventError{Event: b.Events[0], Err: err})
	}
	return err
}

func (s *Sink) apply(ctx context.Context, b consumer.Batch) error {
	if err := s.renewTarget(ctx, b); err != nil {
		return err
	}
	if !b.To.Valid {
		return s.applyAside(ctx, b)
	}
	if err := s.keepScope(ctx, b); err != nil {
		return err
	}
	c, err := s.changes(ctx, b.Events, s.target.tracking != nil)
	if err != nil {
		return err
	}
	r, err := s.planResync(ctx, b)
	if err != nil || len(b.Events) == 0 && b.To == b.From && !r.finish {
		return err
	}
	err = s.db.write(ctx, func(tx sqldb.Querier) error {
		// First, because this lock is what keeps copies of the mirror, and a repair, apart.
		if err := s.store.Commit(ctx, tx, b); err != nil {
			return err
		}
		if err := s.target.write(ctx, tx, c); err != nil {
			return err
		}
		return r.step(ctx, tx, c.found)
	})
	if err == nil {
		r.report(ctx, s.log)
	}
	return err
}

// applyAside is for events out of their turn: a Replay, or a dead letter. The running mirror may have
// written newer states than theirs, so they are read again while it is held up.
func (s *Sink) applyAside(ctx context.Context, b consumer.Batch) error {
	return s.db.write(ctx, func(tx sqldb.Querier) error {
		if err := lockCheckpoint(ctx, s.db, tx, b.Consumer); err != nil {
			return err
		}
		events, err := s.producer.refresh(ctx, b.Events, s.tenants)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(events, isGone) {
			if err := s.askAgain(ctx); err != nil {
				return err
			}
		}
		c, err := s.changes(ctx, events, false)
		if err == nil {
			err = s.target.write(ctx, tx, c)
		}
		if err == nil {
			err = s.store.Commit(ctx, tx, b)
		}
		return err
	})
}

func lockCheckpoint(ctx context.Context, db database, tx sqldb.Querier, name string) error {
	_, err := tx.ExecContext(ctx, db.Q(`update outfeed.checkpoints set event_id = event_id where consumer = $1`), name)
	return err
}

// renewTarget makes sure that a batch is read by the producer's present definition, where that matters.
// Under a new key, the producer calls every id of the old one gone.
func (s *Sink) renewTarget(ctx context.Context, b consumer.Batch) (err error) {
	switch {
	case s.opened != nil:
		s.target, err = s.match(ctx, s.opened)
		s.opened = nil
	case s.target == nil || b.Restart || b.Opening || s.target.outdatedBy(b.Events):
		s.target, err = s.db.describeOwn(ctx, s.config.Table)
		if err == nil {
			s.target, err = s.match(ctx, s.target)
		}
	case slices.ContainsFunc(b.Events, isGone):
		err = s.askAgain(ctx)
	}
	return err
}

func isGone(e consumer.Event) bool { return e.State.Status == consumer.StateGone }

// askAgain checks the table, as it was last described, against what the producer publishes now.
func (s *Sink) askAgain(ctx context.Context) error {
	described, _, err := s.producer.describe(ctx)
	if err != nil {
		return err
	}
	return s.target.adopt(described)
}

// match checks a table against what the producer publishes, and returns it if it fits.
func (s *Sink) match(ctx context.Context, t *target) (*target, error) {
	described, feed, err := s.producer.describe(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.checkNotOrigin(ctx, s.config.Type, feed.GetFeedId()); err != nil {
		return nil, err
	}
	t.visibleTenants = feed.GetTenantIds()
	if err := t.adopt(described); err != nil {
		return nil, err
	}
	return t, nil
}
