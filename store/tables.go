package store

import (
	"context"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/state/table"
)

// HostTables lists the tables of a database that are not Outfeed's. It needs no feed, and writes nothing.
func HostTables(ctx context.Context, db *gorm.DB) (tables []table.Listed, err error) {
	d, err := sqldb.New(db, "")
	if err != nil {
		return nil, err
	}
	return (&Store{db: d}).HostTables(ctx)
}

// HostTables lists the tables beside the feed's own. It waits for no lock on them.
func (s *Store) HostTables(ctx context.Context) (tables []table.Listed, err error) {
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		tables, err = hostTables(ctx, tx, s.db.Dialect)
		return err
	})
	return tables, err
}

// hostTables finds the tables of every feed and consumer by the table of migrations beside them. They may
// share their schema with the host's, unless it is the default one.
func hostTables(ctx context.Context, q sqldb.Querier, d sqldb.Dialect) ([]table.Listed, error) {
	all, err := table.List(ctx, q, d)
	if err != nil {
		return nil, err
	}
	objects, err := migrations.Objects(d)
	if err != nil {
		return nil, err
	}
	own := map[table.Name]bool{}
	var whole []table.Name // the beginnings of names
	for _, l := range all {
		prefix, found := strings.CutSuffix(l.Name.Name, "migrations")
		if !found || !slices.Equal(l.ColumnNames(), []string{"set_name", "version"}) {
			continue
		}
		for _, o := range objects {
			own[table.Name{Schema: l.Schema, Name: prefix + o.Name}] = true
		}
		if l.Schema == sqldb.DefaultSchema || prefix == sqldb.DefaultSchema+"_" {
			whole = append(whole, table.Name{Schema: l.Schema, Name: prefix})
		}
	}
	return slices.DeleteFunc(all, func(l table.Listed) bool {
		begins := func(n table.Name) bool { return l.Schema == n.Schema && strings.HasPrefix(l.Name.Name, n.Name) }
		return own[l.Name] || slices.ContainsFunc(whole, begins)
	}), nil
}
