// Package sqltarget runs a projector's statements on PostgreSQL or SQLite, each of them once: a batch's
// statements and its checkpoint commit in one transaction.
package sqltarget

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Target is a [projector.Target]. It refuses a statement that would begin or end a transaction.
type Target struct {
	db     *gorm.DB
	schema string
	store  atomic.Pointer[consumer.Store]
}

// dialect is what differs between databases.
type dialect interface {
	// run returns, with an error, the index of the statement that failed, or else -1.
	run(ctx context.Context, tx sqldb.Querier, statements []string) (int, error)
}

var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}

// New returns a target that keeps checkpoints and dead letters in schema ("" for "outfeed") of db.
func New(db *gorm.DB, schema string) *Target { return &Target{db: db, schema: schema} }

// Open creates the tables of checkpoints and dead letters, if they are missing.
func (t *Target) Open(ctx context.Context) (*consumer.Store, error) {
	store, err := consumer.OpenStore(ctx, t.db, t.schema)
	if err == nil {
		t.store.Store(store)
	}
	return store, err
}

// MaxTransaction implements [projector.Transactional].
func (*Target) MaxTransaction() int { return projector.MaxTransaction }

// Load returns the stored checkpoint.
func (t *Target) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	return t.store.Load().Load(ctx, name)
}

// Apply runs the statements and moves the checkpoint in one transaction.
func (t *Target) Apply(ctx context.Context, b consumer.Batch, operations []projector.Operation) error {
	store := t.store.Load()
	if len(operations) == 0 {
		return store.Save(ctx, b)
	}
	statements := make([]string, len(operations))
	for i, operation := range operations {
		var err error
		if statements[i], err = operation.SQL(); err != nil {
			return err
		}
	}
	db, err := sqldb.New(t.db, t.schema)
	if err != nil {
		return err
	}
	culprit, committing := -1, false
	err = db.Write(ctx, func(tx sqldb.Querier) (err error) {
		if culprit, err = dialects[t.db.Name()].run(ctx, tx, statements); err != nil {
			return err
		}
		// Write has SQLite's lock already, so the checkpoint can come last on both.
		if err := store.Commit(ctx, tx, b); err != nil {
			return err
		}
		committing = true
		if len(operations) == 1 {
			culprit = 0 // A deferred constraint fails at the commit.
		}
		return nil
	})
	if err != nil && culprit >= 0 && (errors.Is(err, errEndsTransaction) || db.Refused(err)) {
		return consumer.Blame(operations[culprit].Event, err)
	}
	if committing && db.Refused(err) {
		return fmt.Errorf("%w: %w", consumer.ErrRefused, err)
	}
	return err
}
