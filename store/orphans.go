package store

import (
	"context"
	"fmt"
	"slices"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// RemoveOrphans drops the triggers of types that have no definition, and returns the names of their tables.
// They are what a schema tool leaves when it drops the feed's tables, and they make the host's writes fail.
// It waits briefly for the tables' readers and writers, and then returns ErrBusy.
func RemoveOrphans(ctx context.Context, db *gorm.DB, schema string) ([]string, error) {
	s, err := connect(ctx, db, schema)
	if err != nil {
		return nil, err
	}
	return s.removeCaptures(ctx, s.orphans)
}

// capture is a SQLite trigger or a PostgreSQL function of some type.
type capture struct {
	name  string
	table string // empty for a function that no trigger calls
	drop  string
}

// removeCaptures takes no lock unless there is something to remove.
func (s *Store) removeCaptures(ctx context.Context, find func(context.Context, sqldb.Querier) ([]capture, error)) ([]string, error) {
	var found []capture
	err := s.db.Snapshot(ctx, func(tx sqldb.Querier) (err error) {
		found, err = find(ctx, tx)
		return err
	})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	var tables []string
	err = s.changeTracks(ctx, func(tx sqldb.Querier) error {
		found, err := find(ctx, tx)
		if err != nil {
			return err
		}
		var statements []string
		for _, c := range found {
			statements = append(statements, c.drop)
			if c.table != "" && !slices.Contains(tables, c.table) {
				tables = append(tables, c.table)
			}
		}
		return sqldb.ExecAll(ctx, tx, statements...)
	})
	if err != nil {
		return nil, fmt.Errorf("removing triggers: %w", err)
	}
	return tables, nil
}

func (s *Store) captures(ctx context.Context, q sqldb.Querier) ([]capture, error) {
	query := s.tracks().capturesSQL()
	all, err := sqldb.All(ctx, q, func(c *capture) []any { return []any{&c.name, &c.table, &c.drop} }, query, s.db.Schema)
	ours := s.captureNames()
	return slices.DeleteFunc(all, func(c capture) bool { return !ours.MatchString(c.name) }), err
}

func (s *Store) orphans(ctx context.Context, q sqldb.Querier) ([]capture, error) {
	all, err := s.captures(ctx, q)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	var hasDefinitions bool
	if err := q.QueryRowContext(ctx, s.tracks().hasTracksSQL()).Scan(&hasDefinitions); err != nil || !hasDefinitions {
		return all, err
	}
	types, err := sqldb.Column[string](ctx, q, s.db.Q(`select entity_type from outfeed.tracks`))
	if err != nil {
		return nil, err
	}
	defined := map[string]bool{}
	for _, entityType := range types {
		defined[s.captureName(entityType)] = true
	}
	length := len(s.captureName(""))
	return slices.DeleteFunc(all, func(c capture) bool { return defined[c.name[:length]] }), nil
}
