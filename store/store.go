// Package store keeps the outbox tables on PostgreSQL or SQLite: it appends, numbers, reads and prunes
// events, and installs the triggers that capture them. It starts no goroutine and caches no event.
//
// Programs use package feed. What this package exports is for that one, and may change in any release.
package store

import (
	"context"
	"fmt"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

// Store is the outbox in one database. It is safe for concurrent use, holds no connection between
// calls and never needs two at once.
type Store struct {
	db  sqldb.DB
	log logDialect
}

// Open migrates the outbox in schema ("" for "outfeed"). On SQLite it begins an epoch, since
// the file may have been replaced by a backup.
func Open(ctx context.Context, db *gorm.DB, schema string) (*Store, error) {
	s, err := connect(ctx, db, schema)
	if err != nil {
		return nil, err
	}
	if err := s.log.beforeMigrating(ctx); err != nil {
		return nil, err
	}
	if err := migrations.Feed.Apply(ctx, db, schema); err != nil {
		return nil, err
	}
	if err := s.log.afterMigrating(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Attach opens an outbox that is already at this program's version, and writes nothing.
func Attach(ctx context.Context, db *gorm.DB, schema string) (*Store, error) {
	s, err := connect(ctx, db, schema)
	if err != nil {
		return nil, err
	}
	script, err := migrations.Feed.Pending(ctx, db, schema)
	if err != nil {
		return nil, err
	}
	if script != "" {
		return nil, fmt.Errorf("this database has no current feed in schema %q: check which database it is, or migrate it", s.db.Schema)
	}
	return s, nil
}

func connect(ctx context.Context, db *gorm.DB, schema string) (*Store, error) {
	d, err := sqldb.New(db, schema)
	if err != nil {
		return nil, err
	}
	s := &Store{db: d}
	s.log, err = logDialects[d.Name()](ctx, s)
	return s, err
}
