// Package migrations creates and upgrades Outfeed's tables.
//
// The SQL is in SET/DIALECT/NNNN_name.sql, numbered from 1 without gaps and written for the default
// schema. A released file is never edited: a change is a new file.
package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
)

//go:embed */*/*.sql
var files embed.FS

// Set is a group of tables that is migrated as one.
type Set string

// Feed is the outbox, in the producer's database.
const Feed Set = "feed"

// Consumer is the checkpoints and dead letters, in a consumer's database.
const Consumer Set = "consumer"

// Sources holds the offsets, leases, remembered keys and rejected events of sources, beside the feed.
const Sources Set = "sources"

// ErrNewer means that a later release has migrated the database.
var ErrNewer = errors.New("the database's schema is newer than this program")

// Apply brings the set's tables in schema ("" for "outfeed") up to date, in one transaction. Any number
// of processes may call it at once. If the tables are current, it takes no lock and runs no DDL.
func (s Set) Apply(ctx context.Context, db *gorm.DB, schema string) error {
	d, err := sqldb.New(db, schema)
	if err != nil {
		return err
	}
	if err := d.CheckEncoding(ctx); err != nil {
		return err
	}
	if script, err := s.missing(ctx, d.Dialect, d.Pool); err != nil || script == "" {
		return err
	}
	for {
		// Running replicas lock the same tables, in any order.
		err := s.migrate(ctx, d)
		if !dialectOf(d.Dialect).deadlocked(err) {
			return err
		}
	}
}

func (s Set) migrate(ctx context.Context, d sqldb.DB) error {
	return d.Write(ctx, func(tx sqldb.Querier) error {
		if err := dialectOf(d.Dialect).lock(ctx, tx); err != nil {
			return err
		}
		script, err := s.missing(ctx, d.Dialect, tx)
		if err != nil || script == "" {
			return err
		}
		if _, err := tx.ExecContext(ctx, script); err != nil {
			return fmt.Errorf("migrating the %s tables in %q: %w", s, d.Schema, err)
		}
		return nil
	})
}

// Pending returns the script that Apply would run, or "" if the tables are current.
func (s Set) Pending(ctx context.Context, db *gorm.DB, schema string) (string, error) {
	d, err := sqldb.New(db, schema)
	if err != nil {
		return "", err
	}
	script, err := s.missing(ctx, d.Dialect, d.Pool)
	return inTransaction(script), err
}

// Script returns the SQL that takes a database of a dialect ("postgres" or "sqlite") from version
// from, 0 for a new one, to the current version. It is "" if there is nothing to do.
func (s Set) Script(dialect, schema string, from int) (string, error) {
	d, err := sqldb.NewDialect(dialect, schema)
	if err != nil {
		return "", err
	}
	script, err := s.script(d, from)
	return inTransaction(script), err
}

func inTransaction(script string) string {
	if script == "" {
		return ""
	}
	return "begin;\n\n" + script + "\ncommit;\n"
}

func (s Set) missing(ctx context.Context, d sqldb.Dialect, q sqldb.Querier) (string, error) {
	var found version
	err := sqldb.WhileBusy(ctx, func() (err error) {
		found, err = s.readVersion(ctx, d, q)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("reading the schema's version: %w", err)
	}
	script, err := s.script(d, found.number)
	if err == nil && found.bare {
		script = s.firstRows(d, found.number) + script
	}
	return script, err
}

func (s Set) script(d sqldb.Dialect, from int) (string, error) {
	names, err := fs.Glob(files, string(s)+"/"+d.Name()+"/*.sql")
	switch {
	case err != nil || len(names) == 0:
		return "", fmt.Errorf("there are no %q migrations for %s", s, d.Name())
	case from < 0:
		return "", fmt.Errorf("version %d is negative", from)
	case from > len(names):
		return "", fmt.Errorf("%w: its %s tables are at version %d, and this program knows %d; upgrade it", ErrNewer, s, from, len(names))
	}
	var b strings.Builder
	if from == 0 {
		b.WriteString(dialectOf(d).createSchema())
		b.WriteString(d.Q("create table if not exists outfeed.migrations (set_name text, version integer, primary key (set_name, version));\n\n"))
	}
	for i, name := range names[from:] {
		text, err := files.ReadFile(name)
		if err != nil {
			return "", err
		}
		b.WriteString(dialectOf(d).inSchema(string(text)))
		b.WriteString("\n" + s.versionRow(d, from+i+1))
	}
	if from < len(names) {
		b.WriteString(s.versionView(d, len(names)))
	}
	return b.String(), nil
}
