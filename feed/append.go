package feed

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"
)

// Append adds events, in order, in the caller's transaction: they exist if and only if it commits. It
// works in GORM hooks and nested transactions. Given a handle with no transaction, it commits the
// events together by itself.
//
// If one event is invalid, none is written and the error wraps ErrInvalidEvent. After any other error,
// roll back.
func (f *Feed) Append(tx *gorm.DB, events ...Event) error {
	if tx.Error != nil || tx.DryRun {
		return tx.Error
	}
	if _, open := tx.Statement.ConnPool.(gorm.TxCommitter); !open && len(events) > 1 {
		return tx.Transaction(func(tx *gorm.DB) error { return f.append(tx.Statement.Context, tx.Statement.ConnPool, events) })
	}
	return f.append(tx.Statement.Context, tx.Statement.ConnPool, events)
}

// AppendSQL is Append for a database/sql transaction.
func (f *Feed) AppendSQL(ctx context.Context, tx *sql.Tx, events ...Event) error {
	return f.append(ctx, tx, events)
}

// AppendPgx is Append for a pgx transaction.
func (f *Feed) AppendPgx(ctx context.Context, tx pgx.Tx, events ...Event) error {
	return f.insert(ctx, events, func(ctx context.Context, query string, args ...any) error {
		_, err := tx.Exec(ctx, query, args...)
		return err
	})
}

func (f *Feed) append(ctx context.Context, tx gorm.ConnPool, events []Event) error {
	return f.insert(ctx, events, func(ctx context.Context, query string, args ...any) error {
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	})
}
