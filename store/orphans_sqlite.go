package store

import (
	"context"
	"regexp"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

var createdObject = regexp.MustCompile(`(?m)^create (table|view) (\w+) `)

// mendSQLite clears what a schema tool has left of a feed whose tables it dropped, so that the host's
// writes work and a new feed can be created.
func (s *Store) mendSQLite(ctx context.Context) error {
	if _, err := s.removeCaptures(ctx, s.orphans); err != nil {
		return err
	}
	var statements []string
	err := s.db.Snapshot(ctx, func(tx sqldb.Querier) (err error) {
		statements, err = s.dropRemains(ctx, tx)
		return err
	})
	if err != nil || len(statements) == 0 {
		return err
	}
	return s.db.Write(ctx, func(tx sqldb.Querier) error {
		statements, err := s.dropRemains(ctx, tx)
		if err != nil {
			return err
		}
		return sqldb.ExecAll(ctx, tx, statements...)
	})
}

// dropRemains returns no statement while the feed has its events or its identity.
func (s *Store) dropRemains(ctx context.Context, q sqldb.Querier) ([]string, error) {
	names, err := sqldb.Column[string](ctx, q, `select name from sqlite_master where instr(name, ?1) = 1`, s.db.Schema)
	has := func(name string) bool { return slices.Contains(names, s.db.Q(name)) }
	if err != nil || len(names) == 0 || has("outfeed.events") || has("outfeed.feed") {
		return nil, err
	}
	script, err := migrations.Feed.Script("sqlite", s.db.Schema, 0)
	if err != nil {
		return nil, err
	}
	captures, err := s.captures(ctx, q)
	if err != nil {
		return nil, err
	}
	var statements []string
	for _, c := range captures {
		statements = append(statements, c.drop)
	}
	for _, object := range createdObject.FindAllStringSubmatch(script, -1) {
		if slices.Contains(names, object[2]) {
			statements = append(statements, "drop "+object[1]+" if exists "+object[2])
		}
	}
	if has("outfeed.migrations") {
		statements = append(statements, s.db.Q(`delete from outfeed.migrations where set_name = 'feed'`))
	}
	return statements, nil
}
