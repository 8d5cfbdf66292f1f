// Package sqldb hides the few differences between PostgreSQL and SQLite that all of Outfeed's SQL meets.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"

	"gorm.io/gorm"
)

// Quote makes name an identifier on either database.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Storable makes any bytes fit a text column on either database.
func Storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// DB is the host's pool with its dialect. Outfeed never closes it.
type DB struct {
	Dialect
	Pool *sql.DB
}

// New takes the pool from under a GORM handle.
func New(db *gorm.DB, schema string) (DB, error) {
	if db == nil {
		return DB{}, errors.New("the database is nil")
	}
	d, err := NewDialect(db.Name(), schema)
	if err != nil {
		return DB{}, err
	}
	pool, err := db.DB()
	return DB{Dialect: d, Pool: pool}, err
}

// CheckEncoding fails if the pool's connections would garble text, which Go holds as UTF-8.
func (d DB) CheckEncoding(ctx context.Context) error { return d.engine().checkEncoding(ctx, d) }

// CheckJournal tells the host if readers and writers block each other. The database is the host's, and stays as it is.
func (d DB) CheckJournal(ctx context.Context, log *slog.Logger) { d.engine().checkJournal(ctx, d, log) }

// LeaveStandby weeds the pool if the connection that it lends next leads to a standby. On a primary it
// sends nothing. Whatever fails here shows in the caller's next query.
func (d DB) LeaveStandby(ctx context.Context) { d.engine().leaveStandby(ctx, d) }

// Querier is a pool, a connection or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// All runs a query and scans each row into a T. fields returns the pointers to scan into.
func All[T any](ctx context.Context, q Querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var all []T
	for rows.Next() {
		var v T
		if err := rows.Scan(fields(&v)...); err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, rows.Err()
}

// Column is All for a query with one column.
func Column[T any](ctx context.Context, q Querier, query string, args ...any) ([]T, error) {
	return All(ctx, q, func(v *T) []any { return []any{v} }, query, args...)
}

// ExecAll runs statements in turn, until one fails.
func ExecAll(ctx context.Context, q Execer, statements ...string) error {
	for _, statement := range statements {
		if _, err := q.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
