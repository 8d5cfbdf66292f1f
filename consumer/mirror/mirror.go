// Package mirror keeps tables in PostgreSQL or SQLite equal to those that a producer tracks.
//
// [New] returns a sink for [consumer.Run]. With the zero [Config] it creates a table for each tracked type and
// follows their columns. With a Type and a Table it fills one table of yours. Once it is filled, each of its
// commits equals the producer at one instant, and after a restore or a migration it resyncs by itself.
// [Sink.Verify] compares the tables with the producer's rows, and can repair them.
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

// Config says what to mirror, and where. With the zero value, each tracked type that [consumer.Config.Types]
// allows gets a table of its name.
type Config struct {
	// Type is the one entity type to mirror. It is required with Table.
	Type string `json:"-"`
	// Table is the exact, unquoted name of an existing table, such as users or billing.users, which the mirror
	// never alters. Its rows are the mirror's: one that the producer does not show to this consumer is removed.
	// The table that the producer tracks as Type is refused, and so is one that another running mirror fills.
	Table string `json:"table,omitempty" jsonschema:"An existing table in database, by its exact, unquoted name, for the one type in from.types. Without it the mirror creates a table for each tracked type."`
	// Schema holds Outfeed's own tables: "outfeed" by default.
	Schema string `json:"-"`
}

// Sink is a [consumer.Sink] that writes tables. It serves one Run at a time, and any number of
// processes may run the same mirror.
type Sink struct {
	config Config
	gorm   *gorm.DB
	conn   grpc.ClientConnInterface

	db     database
	store  *consumer.Store
	log    *slog.Logger
	name   string
	filter filter
	// heartbeat is that of the consumer.
	heartbeat time.Duration
	// copier serves a subscription to rows, and states one to the events of a type that is not tracked.
	copier *copier
	states *stateWriter
}

// New returns a mirror in db of the producer behind conn, which is the connection to give to Run.
// Both stay the caller's.
//
// Run refuses a [consumer.Config] that would hide changes from the mirror: EventTypes, Changed, Entities,
// FromNow, Service, or other Types than Config.Type. It refuses Shards too. Tenants is allowed.
func New(db *gorm.DB, conn grpc.ClientConnInterface, config Config) *Sink {
	return &Sink{config: config, gorm: db, conn: conn}
}

// named says that the user has named the table.
func (s *Sink) named() bool { return s.config.Table != "" }

func (s *Sink) producer(entityType string) producer { return producer{s.conn, entityType} }

// Open finds a named table, and creates Outfeed's own if they are missing. It does not need the producer.
func (s *Sink) Open(ctx context.Context, name string) (consumer.Traits, error) {
	db, err := newDatabase(s.gorm, s.config.Schema)
	switch {
	case err != nil:
		return consumer.Traits{}, consumer.Permanent(err)
	case s.named() && (s.config.Type == "" || s.config.Type == "*"):
		return consumer.Traits{}, refusef("mirror.Config has a Table, so it needs one entity type in Type")
	case s.conn == nil:
		return consumer.Traits{}, refusef("the mirror's connection is nil")
	}
	traits := consumer.Traits{State: s.named(), StateAcrossTenants: true, Resync: true, Copier: rowSink{s}, Configure: s.configure}
	if s.named() {
		t, err := db.describeNamed(ctx, s.config.Table)
		if err != nil {
			return traits, err
		}
		traits.Target = t.claimed()
	}
	traits.Store, err = consumer.OpenStore(ctx, s.gorm, s.config.Schema)
	s.db = db
	s.store = traits.Store
	s.name = name
	s.copier = nil
	s.states = &stateWriter{Sink: s}
	return traits, err
}

func (s *Sink) configure(cfg *consumer.Config) error {
	if s.config.Type != "" {
		types := []string{s.config.Type}
		if len(cfg.Types) > 0 && !slices.Equal(cfg.Types, types) {
			return fmt.Errorf("Config.Types is %q, but this is a mirror of %q alone", cfg.Types, s.config.Type)
		}
		cfg.Types = types
	}
	switch {
	case len(cfg.EventTypes)+len(cfg.Changed)+len(cfg.Entities) > 0 || cfg.FromNow:
		return errors.New("a mirror needs every event of its types: leave out Config.EventTypes, Changed, Entities and FromNow")
	case cfg.Service != "":
		return errors.New("a mirror needs outfeed.v1.FeedService: leave out Config.Service")
	case slices.Contains(cfg.Types, "*"):
		cfg.Types = nil
	}
	s.filter = filter{Types: cfg.Types, Tenants: cfg.Tenants}
	s.log = cfg.Logger
	s.heartbeat = cfg.Heartbeat
	return nil
}

// Load returns the stored checkpoint.
func (s *Sink) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	return s.store.Load(ctx, name)
}

// Apply commits a batch with the checkpoint. A row that is too large, unknown or rejected by its table is
// blamed on an event of its entity, and the table keeps what it had.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	switch {
	case len(b.Rows) > 0:
		return s.applyRows(ctx, b)
	case b.Restart: // A checkpoint without a cursor is all that a resync needs.
		return s.store.Save(ctx, b)
	case !b.To.Valid:
		return s.applyAside(ctx, b)
	}
	return s.states.apply(ctx, b)
}

// lockCheckpoint holds up the running mirror until tx ends.
func (s *Sink) lockCheckpoint(ctx context.Context, tx sqldb.Querier) error {
	_, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.checkpoints set event_id = event_id where consumer = $1`), s.name)
	return err
}
