package table

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/outfeed/outfeed/internal/sqldb"
)

const usersTables = `pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
	where c.relkind in ('r', 'p') and c.relpersistence <> 't' and not c.relispartition
		and n.nspname not in ('pg_catalog', 'information_schema')`

// A restored dump can give a table the OID that another had. Only creating a table writes the catalog's
// row for its ctid, so the xmin of that row tells them apart.
const listTables = `
with recursive parts (root, oid) as (
  select i.inhparent, i.inhrelid from pg_catalog.pg_inherits i join pg_catalog.pg_class p on p.oid = i.inhparent
  where p.relkind = 'p' and not p.relispartition
  union all
  select parts.root, i.inhrelid from parts join pg_catalog.pg_inherits i on i.inhparent = parts.oid
)
select n.nspname, c.relname, c.oid::bigint,
  (select a.attrelid || ' ' || a.xmin::text from pg_catalog.pg_attribute a where a.attrelid = c.oid and a.attnum = -1),
  coalesce(case when c.relkind = 'p' then (
    select json_agg(a.attrelid || ' ' || a.xmin::text order by a.attrelid)::text
    from parts join pg_catalog.pg_attribute a on a.attrelid = parts.oid and a.attnum = -1 where parts.root = c.oid) end, 'null'),
  coalesce((
    select json_agg(json_build_object('name', a.attname, 'number', a.attnum,
      'unfit', a.attgenerated = 'v' or not pg_catalog.has_column_privilege(c.oid, a.attnum, 'select')) order by a.attnum)::text
    from pg_catalog.pg_attribute a where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped), 'null')
from ` + usersTables + `
  and not exists (select from pg_catalog.pg_depend d where d.classid = 'pg_catalog.pg_class'::regclass and d.objid = c.oid and d.deptype = 'e')
order by 1, 2`

func (postgres) list(ctx context.Context, q sqldb.Querier) ([]Listed, error) {
	type row struct {
		Listed
		partitions, columns []byte
	}
	fields := func(r *row) []any {
		return []any{&r.Schema, &r.Name.Name, &r.ID, &r.Identity, &r.partitions, &r.columns}
	}
	rows, err := sqldb.All(ctx, q, fields, listTables)
	if err != nil {
		return nil, err
	}
	all := make([]Listed, len(rows))
	for i, r := range rows {
		r.Lasting = true
		if err := errors.Join(json.Unmarshal(r.partitions, &r.Partitions), json.Unmarshal(r.columns, &r.Columns)); err != nil {
			return nil, err
		}
		all[i] = r.Listed
	}
	return all, nil
}

// stampSQL sums the versions of the catalog's rows. VACUUM and ANALYZE write none.
func (postgres) stampSQL() string {
	return `select concat(count(*), ' ', sum(pg_catalog.hashtextextended(concat_ws(' ', c.oid, c.xmin, n.xmin,
		pg_catalog.has_table_privilege(c.oid, 'select'), pg_catalog.has_table_privilege(c.oid, 'trigger'), pg_catalog.row_security_active(c.oid),
		(select sum(a.xmin::text::bigint) from pg_catalog.pg_attribute a where a.attrelid = c.oid and a.attnum > 0),
		(select sum(i.xmin::text::bigint) from pg_catalog.pg_index i where i.indrelid = c.oid)), 0)),
		' ', (select sum(i.xmin::text::bigint) from pg_catalog.pg_inherits i))
	from ` + usersTables
}

func (postgres) schemaOf(ctx context.Context, q sqldb.Querier, written string) (schema string, err error) {
	if written != "" {
		return written, nil
	}
	// The search path begins with the role's own name, which the feed's schema may well have.
	const first = `select coalesce((select s from unnest(current_schemas(false)) with ordinality p (s, n) where s <> $1 order by n limit 1), 'public')`
	err = q.QueryRowContext(ctx, first, sqldb.DefaultSchema).Scan(&schema)
	return schema, err
}
