package feed

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/store"
)

var errNoTransaction = errors.New("cannot annotate without a transaction: wrap the writes in Feed.Transaction")

// Annotate adds metadata, such as an actor or a request id, to every event that tx writes from here on,
// captured or appended. With a TracerProvider, that includes the trace context of tx's context. A later
// annotation adds to the earlier ones, and an event's own keys win. An annotation ends with its
// transaction, or with a savepoint that is rolled back.
//
// On SQLite, tx must come from [Feed.Transaction]. If the annotations together pass the limit on
// metadata, the error wraps ErrInvalidEvent and tx stays usable. After any other error, roll back.
func (f *Feed) Annotate(tx *gorm.DB, metadata map[string]string) error {
	if tx.Error != nil || tx.DryRun {
		return tx.Error
	}
	if _, open := tx.Statement.ConnPool.(gorm.TxCommitter); !open {
		return errNoTransaction
	}
	ctx := tx.Statement.Context
	return f.store.Annotate(store.TxOf(ctx, tx.Statement.ConnPool), f.traced(ctx, metadata))
}

// AnnotateSQL is Annotate for a database/sql transaction. On SQLite, tx must come from [Feed.TransactionSQL].
func (f *Feed) AnnotateSQL(ctx context.Context, tx *sql.Tx, metadata map[string]string) error {
	return f.store.Annotate(store.TxOf(ctx, tx), f.traced(ctx, metadata))
}

// AnnotatePgx is Annotate for a pgx transaction.
func (f *Feed) AnnotatePgx(ctx context.Context, tx pgx.Tx, metadata map[string]string) error {
	if err := checkPgxEncoding(tx); err != nil {
		return err
	}
	return f.store.Annotate(store.Tx{
		Exec: func(query string, args ...any) error {
			_, err := tx.Exec(ctx, query, args...)
			return err
		},
		Scan: func(into []any, query string, args ...any) error {
			return tx.QueryRow(ctx, query, args...).Scan(into...)
		},
	}, f.traced(ctx, metadata))
}

// Transaction is db.Transaction for writes that publish events. They carry the trace context of db's
// context, as after an Annotate. On SQLite, which does not tell where a transaction ends, only this gives
// them one TransactionID and lets write call Annotate. write must not commit or roll back tx.
func (f *Feed) Transaction(db *gorm.DB, write func(tx *gorm.DB) error) error {
	_, nested := db.Statement.ConnPool.(gorm.TxCommitter)
	return db.Transaction(func(tx *gorm.DB) error {
		return f.enclose(tx.Statement.Context, tx.Statement.ConnPool, nested, func() error { return write(tx) })
	})
}

// TransactionSQL is Transaction for database/sql, on the feed's database. It commits if write returns nil.
func (f *Feed) TransactionSQL(ctx context.Context, write func(tx *sql.Tx) error) error {
	pool, err := f.db.DB()
	if err != nil {
		return err
	}
	tx, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f.enclose(ctx, tx, false, func() error { return write(tx) }); err != nil {
		return err
	}
	return tx.Commit()
}

func (f *Feed) enclose(ctx context.Context, sqlTx store.SQLTx, nested bool, write func() error) error {
	tx := store.TxOf(ctx, sqlTx)
	return f.store.Enclose(tx, nested, func() error {
		trace := f.traced(ctx, nil)
		if len(trace) == 0 {
			return write()
		}
		if err := f.store.Annotate(tx, trace); err != nil {
			return err
		}
		return write()
	})
}
