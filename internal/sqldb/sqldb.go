// Package sqldb hides the few differences between PostgreSQL and SQLite that all of Outfeed's SQL meets.
package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gorm.io/gorm"
)

// DefaultSchema holds Outfeed's tables unless the user names another.
const DefaultSchema = "outfeed"

var (
	schemaName  = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,31}$`)
	placeholder = regexp.MustCompile(`\$(\d+)`)
)

// Dialect says how to name Outfeed's tables in one database.
type Dialect struct {
	Postgres bool
	Schema   string
}

// NewDialect checks a GORM dialect name and a schema, which may be empty for the default.
func NewDialect(name, schema string) (Dialect, error) {
	d := Dialect{Postgres: name == "postgres", Schema: cmp.Or(schema, DefaultSchema)}
	if !d.Postgres && name != "sqlite" {
		return d, fmt.Errorf("the database is %q; Outfeed needs postgres or sqlite", name)
	}
	if !schemaName.MatchString(d.Schema) {
		return d, fmt.Errorf("schema %q: use up to 32 lower-case letters, digits and underscores, starting with a letter", schema)
	}
	return d, nil
}

// Name is "postgres" or "sqlite".
func (d Dialect) Name() string { return d.Pick("postgres", "sqlite") }

// Pick returns the text for this dialect.
func (d Dialect) Pick(postgres, sqlite string) string {
	if d.Postgres {
		return postgres
	}
	return sqlite
}

// Q adapts a statement that is written with "outfeed.table" and "$1". SQLite has no schemas, so there
// the schema is a prefix. Q rewrites text blindly: add users' names and values after it, never before.
func (d Dialect) Q(query string) string {
	if d.Postgres {
		return strings.ReplaceAll(query, "outfeed.", Quote(d.Schema)+".")
	}
	return placeholder.ReplaceAllString(strings.ReplaceAll(query, "outfeed.", d.Schema+"_"), "?$1")
}

// Quote makes name an identifier on either database.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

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
