package table

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

func (sqlite) list(ctx context.Context, q sqldb.Querier) ([]Listed, error) {
	const query = `select m.name, m.rowid, m.rowid || ' ' || m.rootpage, c.name, c.cid from sqlite_master m, pragma_table_xinfo(m.name) c
		where m.type = 'table' and m.rootpage > 0 and m.name not like 'sqlite\_%' escape '\'
			and m.name not in (select name from pragma_table_list where type = 'shadow')
		order by m.name, c.cid`
	type row struct {
		Listed
		column ListedColumn
	}
	fields := func(r *row) []any { return []any{&r.Name.Name, &r.ID, &r.Identity, &r.column.Name, &r.column.Number} }
	rows, err := sqldb.All(ctx, q, fields, query)
	var all []Listed
	for _, r := range rows {
		if r.column.Number == 0 {
			all = append(all, r.Listed)
		}
		last := &all[len(all)-1]
		last.Columns = append(last.Columns, r.column)
	}
	return all, err
}

func (sqlite) stampSQL() string {
	return `select cast(schema_version as text) from pragma_schema_version`
}

// schemaOf takes PostgreSQL's default too, so that one configuration serves both.
func (sqlite) schemaOf(_ context.Context, _ sqldb.Querier, written string) (string, error) {
	if written == "main" || written == "public" {
		return "", nil
	}
	return written, nil
}
