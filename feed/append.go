package feed

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Append adds events, in order, in the caller's transaction: they exist if and only if it commits. It
// works in GORM hooks and nested transactions. Given a handle with no transaction, it commits the
// events together by itself. In a hook that has none, as under SkipDefaultTransaction, it fails.
//
// If one event is invalid, none is written and the error wraps ErrInvalidEvent. After any other error,
// roll back.
func (f *Feed) Append(tx *gorm.DB, events ...Event) error {
	if tx.Error != nil || tx.DryRun {
		return tx.Error
	}
	_, open := tx.Statement.ConnPool.(gorm.TxCommitter)
	if !open && tx.SkipDefaultTransaction && inWriteHook(tx.Statement) {
		return errHookWithoutTransaction
	}
	if !open && len(events) > 1 {
		return tx.Transaction(func(tx *gorm.DB) error { return f.append(tx.Statement.Context, tx.Statement.ConnPool, events) })
	}
	return f.append(tx.Statement.Context, tx.Statement.ConnPool, events)
}

// AppendJSON is Append for one event, whose payload is the JSON of a value such as a struct.
func (f *Feed) AppendJSON(tx *gorm.DB, e Event, payload any) error {
	if err := e.SetJSON(payload); err != nil {
		return err
	}
	return f.Append(tx, e)
}

var errHookWithoutTransaction = errors.New("cannot append in a GORM hook that has no transaction, as the event would not " +
	"commit with its change: wrap the call in db.Transaction, or turn SkipDefaultTransaction off")

// inWriteHook tells a hook's handle by its statement, which is the one that GORM is running.
func inWriteHook(s *gorm.Statement) bool {
	return s.ReflectValue.IsValid() && !slices.Contains(s.BuildClauses, "SELECT")
}

// AppendSQL is Append for a database/sql transaction.
func (f *Feed) AppendSQL(ctx context.Context, tx *sql.Tx, events ...Event) error {
	return f.append(ctx, tx, events)
}

// AppendPgx is Append for a pgx transaction.
func (f *Feed) AppendPgx(ctx context.Context, tx pgx.Tx, events ...Event) error {
	if err := checkPgxEncoding(tx); err != nil {
		return err
	}
	return f.insert(ctx, events, func(ctx context.Context, query string, args ...any) error {
		_, err := tx.Exec(ctx, query, args...)
		return err
	})
}

// AppendBatch is Append for a pgx batch, to which it adds the statements. Its connection's encoding must be UTF8.
func (f *Feed) AppendBatch(ctx context.Context, batch *pgx.Batch, events ...Event) error {
	return f.insert(ctx, events, func(_ context.Context, query string, args ...any) error {
		batch.Queue(query, args...)
		return nil
	})
}

func (f *Feed) append(ctx context.Context, tx gorm.ConnPool, events []Event) error {
	return f.insert(ctx, events, func(ctx context.Context, query string, args ...any) error {
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	})
}

func checkPgxEncoding(tx pgx.Tx) error {
	conn := tx.Conn()
	if conn == nil { // a host's wrapper may have none to show
		return nil
	}
	return sqldb.CheckConnEncoding(conn)
}
