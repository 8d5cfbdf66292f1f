// Package store keeps the outbox tables on PostgreSQL or SQLite: it appends, numbers, reads and prunes
// events, and installs the triggers that capture them. It starts no goroutine and caches no event.
// Most programs use package feed, which drives it.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

// Store is the outbox in one database. It is safe for concurrent use, holds no connection between
// calls and never needs two at once.
type Store struct {
	db      sqldb.DB
	inserts func() []string
	witness *witness // on SQLite
}

// Open migrates the outbox in schema ("" for "outfeed"). On SQLite it begins an epoch, since
// the file may have been replaced by a backup.
func Open(ctx context.Context, db *gorm.DB, schema string) (*Store, error) {
	s, err := connect(ctx, db, schema)
	if err != nil {
		return nil, err
	}
	if !s.db.Postgres {
		if err := s.mendSQLite(ctx); err != nil {
			return nil, err
		}
	}
	if err := migrations.Feed.Apply(ctx, db, schema); err != nil {
		return nil, err
	}
	if !s.db.Postgres {
		if err := s.openSQLite(ctx); err != nil {
			return nil, err
		}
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
	s := &Store{db: d, inserts: sync.OnceValue(func() []string { return insertStatements(d.Dialect) })}
	if !d.Postgres {
		s.witness, err = loadWitness(ctx, d)
		return s, err
	}
	return s, s.withPostgres(ctx, func(conn *pgconn.PgConn) error {
		results, err := conn.Exec(ctx, `select current_setting('server_version_num')::int >= 140000, current_setting('server_encoding')`).ReadAll()
		if err != nil {
			return err
		}
		switch row := results[0].Rows[0]; {
		case string(row[0]) != "t":
			return errors.New("the server is older than PostgreSQL 14")
		case string(row[1]) != "UTF8":
			// Other encodings refuse text that Append accepts, or hold bytes that gRPC cannot send.
			return fmt.Errorf("the database's encoding is %s; Outfeed needs UTF8", row[1])
		}
		return nil
	})
}
