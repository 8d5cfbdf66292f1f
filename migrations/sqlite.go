package migrations

import (
	"context"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

type sqlite struct{ sqldb.Dialect }

// lock has nothing to add to the write lock, which the transaction holds.
func (sqlite) lock(context.Context, sqldb.Querier) error { return nil }

func (sqlite) deadlocked(error) bool { return false }

func (s sqlite) exists(ctx context.Context, q sqldb.Querier, name string) (found bool, err error) {
	err = q.QueryRowContext(ctx, `select exists (select 1 from sqlite_master where name = ?1)`, s.Schema+"_"+name).Scan(&found)
	return found, err
}

func (sqlite) loaded(context.Context, sqldb.Querier) (bool, error) { return true, nil }

func (s sqlite) inSchema(file string) string {
	return strings.ReplaceAll(file, "outfeed_", s.Schema+"_")
}

func (sqlite) createSchema() string { return "" }

func (s sqlite) replaceView(name string) string {
	return s.Q("drop view if exists outfeed." + name + ";\ncreate view outfeed." + name)
}

func (sqlite) randomToken() string { return "(random() & 0xfffffffffffffff) + 1" }
