// Package mssqltarget runs a projector's statements on SQL Server, each of them once: a batch's
// statements and its checkpoint commit in one transaction.
//
// It has not been run against a server. Its tests run against the one in OUTFEED_TEST_SQLSERVER.
package mssqltarget

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// The binary collation keeps names that differ in case or accents apart.
const createTable = `if object_id(N'outfeed_checkpoints', N'U') is null
create table outfeed_checkpoints (
  consumer nvarchar(255) collate Latin1_General_100_BIN2 not null primary key,
  event_id bigint not null,
  [cursor] nvarchar(max) collate Latin1_General_100_BIN2 not null,
  moved_at datetime2 not null
)`

var errEndsTransaction = errors.New("the sidecar's SQL left a transaction open, or ended the one that holds the checkpoint")

// Target is a [projector.Target] that keeps checkpoints in the table outfeed_checkpoints of the login's
// default schema. It has no store for dead letters: give it one in [consumer.Config].
type Target struct{ db *sql.DB }

// New returns a target on db, which must have been opened with the driver "sqlserver".
func New(db *sql.DB) *Target { return &Target{db: db} }

// Open creates the table of checkpoints, if it is missing.
func (t *Target) Open(ctx context.Context) (*consumer.Store, error) {
	if t.db == nil {
		return nil, consumer.Permanent(errors.New("mssqltarget: the database is nil"))
	}
	if _, err := t.db.ExecContext(ctx, createTable); err != nil {
		return nil, fmt.Errorf("creating outfeed_checkpoints: %w", err)
	}
	return nil, nil
}

// MaxTransaction implements [projector.Transactional].
func (*Target) MaxTransaction() int { return projector.MaxTransaction }

// Load returns the stored checkpoint.
func (t *Target) Load(ctx context.Context, name string) (consumer.Checkpoint, error) {
	found, err := sqldb.All(ctx, t.db, func(c *consumer.Checkpoint) []any { return []any{&c.ID, &c.Cursor} },
		`select event_id, [cursor] from outfeed_checkpoints where consumer = @p1`, name)
	if err != nil {
		return consumer.Checkpoint{}, fmt.Errorf("reading the checkpoint: %w", err)
	}
	if len(found) == 0 {
		return consumer.Checkpoint{}, nil
	}
	found[0].Valid = true
	return found[0], nil
}

// Apply runs the statements and moves the checkpoint in one transaction.
func (t *Target) Apply(ctx context.Context, b consumer.Batch, operations []projector.Operation) error {
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	// In a nested transaction, a stray COMMIT only lowers a count. XACT_ABORT would doom the transaction
	// for an error that the sidecar's TRY … CATCH handles. Any other error reaches us, and we roll back.
	if _, err := tx.ExecContext(ctx, `set xact_abort off; begin transaction`); err != nil {
		return err
	}
	for _, operation := range operations {
		statement, err := operation.SQL()
		if err != nil {
			return err
		}
		if err := run(ctx, tx, statement); rejected(err) {
			return consumer.Blame(operation.Event, err)
		} else if err != nil {
			return err
		}
	}
	if err := move(ctx, tx, b); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `commit transaction`); err != nil {
		return err
	}
	return tx.Commit()
}

func run(ctx context.Context, tx *sql.Tx, statement string) error {
	if _, err := tx.ExecContext(ctx, statement); err != nil {
		return err
	}
	// One statement's setting must not reach the next.
	depth, err := number(ctx, tx, `set xact_abort off; select @@trancount`)
	if err != nil {
		return err
	}
	if depth != 2 {
		return errEndsTransaction
	}
	return nil
}

func move(ctx context.Context, tx *sql.Tx, b consumer.Batch) error {
	if !b.To.Valid {
		return nil
	}
	query, args := `insert into outfeed_checkpoints (consumer, event_id, [cursor], moved_at) select @p1, @p2, @p3, sysutcdatetime()
		where not exists (select 1 from outfeed_checkpoints with (updlock, holdlock) where consumer = @p1)`, []any{b.Consumer, b.To.ID, b.To.Cursor}
	if b.From.Valid {
		query, args = `update outfeed_checkpoints set event_id = @p2, [cursor] = @p3, moved_at = sysutcdatetime()
			where consumer = @p1 and event_id = @p4 and [cursor] = @p5`, append(args, b.From.ID, b.From.Cursor)
	}
	// A sidecar's SET NOCOUNT ON would hide the count from the driver.
	rows, err := number(ctx, tx, query+`; select @@rowcount`, args...)
	if err != nil {
		return fmt.Errorf("storing the checkpoint: %w", err)
	}
	if rows == 0 {
		return consumer.ErrMoved
	}
	return nil
}

// number runs a query with one value. QueryRow would close the result before its end, at which the
// driver sends an attention, and that can abort the transaction.
func number(ctx context.Context, tx *sql.Tx, query string, args ...any) (int, error) {
	numbers, err := sqldb.Column[int](ctx, tx, query, args...)
	if err != nil {
		return 0, err
	}
	if len(numbers) != 1 {
		return 0, fmt.Errorf("got %d rows, want one", len(numbers))
	}
	return numbers[0], nil
}

// rejected is true for the severities that a statement's author can correct, 11 to 16, except a
// deadlock, a lock timeout, a read-only database and a snapshot conflict.
func rejected(err error) bool {
	failure, ok := errors.AsType[mssql.Error](err)
	return errors.Is(err, errEndsTransaction) || ok && failure.Class <= 16 && !slices.Contains([]int32{1205, 1222, 3906, 3960}, failure.Number)
}
