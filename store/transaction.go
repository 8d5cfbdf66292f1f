package store

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
)

// Tx is an open transaction of the host's.
type Tx struct {
	Exec Exec
	// Scan runs a query for one row. Without a row, its error wraps sql.ErrNoRows.
	Scan func(into []any, query string, args ...any) error
}

// SQLTx is what a *sql.Tx and GORM's connection have in common.
type SQLTx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// TxOf returns a Tx whose statements run under ctx.
func TxOf(ctx context.Context, tx SQLTx) Tx {
	return Tx{
		Exec: func(query string, args ...any) error {
			_, err := tx.ExecContext(ctx, query, args...)
			return err
		},
		Scan: func(into []any, query string, args ...any) error {
			return tx.QueryRowContext(ctx, query, args...).Scan(into...)
		},
	}
}

// Annotate adds metadata to the events that tx writes from here on. A refusal wraps ErrInvalidEvent, and
// leaves tx usable.
func (s *Store) Annotate(tx Tx, metadata map[string]string) error {
	if err := checkMetadata("the annotation", "a key of the annotation", "a value of the annotation", metadata); err != nil {
		return err
	}
	if err := s.log.annotate(tx, metadata); err != nil {
		return fmt.Errorf("annotating the transaction: %w", err)
	}
	return nil
}

// Enclose calls write, whose events then form one transaction and may be annotated, on every database.
// nested says that tx is a savepoint. After an error, the caller must roll tx back.
func (s *Store) Enclose(tx Tx, nested bool, write func() error) error {
	return s.log.enclose(tx, nested, write)
}

// LastOfTransaction returns the highest position, up to head, at or below which no event is of a later
// transaction than the given one.
func (s *Store) LastOfTransaction(ctx context.Context, transaction, head int64) (int64, error) {
	return s.bisect(ctx, head, func(id int64) (bool, error) {
		found, err := readColumn[int64](ctx, s, "select "+transactionColumn+" from outfeed.events where id <= $1 order by id desc limit 1", id)
		return len(found) == 0 || found[0] <= transaction, err
	})
}

// overlay returns the keys of both, with the later one's values.
func overlay(earlier, later map[string]string) map[string]string {
	both := make(map[string]string, len(earlier)+len(later))
	maps.Copy(both, earlier)
	maps.Copy(both, later)
	return both
}
