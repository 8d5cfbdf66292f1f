// Package gormsink applies each event once, by committing the checkpoint in the handler's transaction.
package gormsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Sink is a [consumer.Sink] on PostgreSQL or SQLite. Set its fields before its first use.
type Sink struct {
	// Schema holds the tables of checkpoints and dead letters: "outfeed" by default.
	Schema string
	// MaxBatch is the most events in one transaction, unless one of the producer's has more: 256 by default.
	MaxBatch int
	// MaxTransaction is the most events of one of the producer's transactions that are sure to commit
	// together: 10,000 by default. A larger one, or one of over 64 MiB, commits in parts.
	MaxTransaction int

	db     *gorm.DB
	handle func(tx *gorm.DB, e consumer.Event) error
	store  atomic.Pointer[consumer.Store]
}

// New returns a sink that calls handle for each event, in id order. The events of one of the producer's
// transactions commit together, unless it is too large or one of them becomes a dead letter.
//
// What handle writes through tx commits once, however many copies of the consumer run. handle itself
// can be called again for an event whose transaction rolled back, so it should have no other effects.
// It must not commit or roll back tx. Its context is tx.Statement.Context.
func New(db *gorm.DB, handle func(tx *gorm.DB, e consumer.Event) error) *Sink {
	return &Sink{db: db, handle: handle}
}

// Open creates the tables of checkpoints and dead letters, if they are missing.
func (s *Sink) Open(ctx context.Context, _ string) (consumer.Traits, error) {
	if s.handle == nil {
		return consumer.Traits{}, consumer.Permanent(errors.New("gormsink: the handler is nil"))
	}
	store, err := consumer.OpenStore(ctx, s.db, s.Schema)
	if err != nil {
		return consumer.Traits{}, err
	}
	s.store.Store(store)
	return consumer.Traits{MaxBatch: cmp.Or(s.MaxBatch, 256), MaxTransaction: cmp.Or(s.MaxTransaction, 10_000), Store: store}, nil
}

// Load returns the stored checkpoint.
func (s *Sink) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	return s.store.Load().Load(ctx, name)
}

// Apply handles a batch and moves the checkpoint in one transaction.
func (s *Sink) Apply(ctx context.Context, b consumer.Batch) error {
	store := s.store.Load()
	if len(b.Events) == 0 {
		return store.Save(ctx, b)
	}
	if err := store.Check(ctx, b); err != nil {
		return err
	}
	var handled bool
	var handlerErr error
	err := sqldb.WhileBusy(ctx, func() error {
		handled = false
		err := s.transact(ctx, store, b, func(tx *gorm.DB) error {
			handlerErr = b.Each(ctx, func(ctx context.Context, e consumer.Event) error { return s.handle(tx.WithContext(ctx), e) })
			handled = handlerErr == nil
			return handlerErr
		})
		if handlerErr != nil {
			return nil // The loop retries it visibly, whatever it says.
		}
		return err
	})
	// A deferred constraint, or a failed statement whose error the handler dropped, shows only at the end.
	switch {
	case !handled || !s.refused(err):
		return cmp.Or(handlerErr, err)
	case len(b.Events) == 1:
		return consumer.Blame(b.Events[0], err)
	}
	return fmt.Errorf("%w: %w", consumer.ErrRefused, err)
}

// refused tells a transaction that the database turned down from one that met an outage.
func (s *Sink) refused(err error) bool {
	// These carry no SQLSTATE. GORM's stand in for the driver's under Config.TranslateError.
	bare := []error{pgx.ErrTxCommitRollback, gorm.ErrDuplicatedKey, gorm.ErrForeignKeyViolated, gorm.ErrCheckConstraintViolated}
	d, _ := sqldb.NewDialect(s.db.Name(), s.Schema) // Open has checked both
	return slices.ContainsFunc(bare, func(refusal error) bool { return errors.Is(err, refusal) }) || d.Refused(err)
}

// transact runs handle and the store's Commit in one transaction.
func (s *Sink) transact(ctx context.Context, store *consumer.Store, b consumer.Batch, handle func(tx *gorm.DB) error) error {
	checkpoint := func(tx *gorm.DB) error { return store.Commit(ctx, tx.Statement.ConnPool, b) }
	return s.db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		return dialects[tx.Name()].apply(tx, handle, checkpoint)
	})
}

// dialect is what the sink needs to know of one database.
type dialect interface {
	// apply runs both steps, in the order that the database needs.
	apply(tx *gorm.DB, handle, checkpoint func(*gorm.DB) error) error
}

var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}
