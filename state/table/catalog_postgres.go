package table

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// These queries read only the catalog, so they wait for no lock on the table.
const (
	// Without a schema, a name is first sought on the search path and then taken as schema.table.
	findRelation = `
select c.oid::bigint, n.nspname, c.relname, c.relkind in ('r', 'p') and c.relpersistence <> 't', c.relpersistence = 'u', c.relkind = 'p',
  c.relkind = 'r' and exists (select from pg_catalog.pg_inherits where inhparent = c.oid),
  coalesce(pg_catalog.row_security_active(c.oid), false), coalesce(not i.indimmediate, false),
  concat('pg_catalog, ', (
    select string_agg(distinct o.opcnamespace::regnamespace::text || ', ', '') from pg_catalog.pg_opclass o
    where o.oid in (select unnest(u.indclass) from pg_catalog.pg_index u
        where u.indrelid = c.oid and (u.indisprimary or u.indisunique and i.indexrelid is null))
      and o.opcnamespace <> 'pg_catalog'::regnamespace), 'pg_temp')
from pg_catalog.pg_class c
join pg_catalog.pg_namespace n on n.oid = c.relnamespace
left join pg_catalog.pg_index i on i.indrelid = c.oid and i.indisprimary
where case when $1::text <> '' then n.nspname::text = $1::text and c.relname::text = $2::text
  else c.relname::text = $2::text and pg_catalog.pg_table_is_visible(c.oid) or n.nspname || '.' || c.relname = $2::text end
order by c.relname::text <> $2::text, 1 limit 1`

	// Each column's type is followed down through domains and into array elements.
	findColumns = `
with recursive types (attnum, oid, is_array, depth) as (
  select attnum, atttypid, false, 0 from pg_catalog.pg_attribute
  where attrelid = $1::bigint::oid and attnum > 0 and not attisdropped
  union all
  select s.attnum, case t.typtype when 'd' then t.typbasetype else t.typelem end, s.is_array or t.typtype <> 'd', s.depth + 1
  from types s join pg_catalog.pg_type t on t.oid = s.oid
  where t.typtype = 'd' or t.typcategory = 'A' and t.typelem <> 0
), named as (
  select s.*, t.typtype, format('%I.%I', n.nspname, t.typname) as name
  from types s join pg_catalog.pg_type t on t.oid = s.oid join pg_catalog.pg_namespace n on n.oid = t.typnamespace
  where t.typtype <> 'd'
), parts (attnum, oid) as (
  select attnum, oid from named
  union
  select p.attnum, inner_type.oid from parts p join pg_catalog.pg_type t on t.oid = p.oid
  cross join lateral (
    select t.typbasetype union all select t.typelem
    union all select f.atttypid from pg_catalog.pg_attribute f where f.attrelid = t.typrelid and f.attnum > 0
  ) inner_type (oid)
  where p.oid >= 16384 -- to_json looks for no cast from a built-in type
)
select a.attname, (array_agg(s.name order by s.depth))[1], (array_agg(s.name order by s.depth desc))[1], bool_or(s.is_array),
  bool_or(s.typtype = 'e' and s.depth > 0 and not s.is_array),
  coalesce(pg_catalog.has_column_privilege($1::bigint::oid, a.attnum, 'select'), false), a.attgenerated = 'v',
  a.attnum in (select p.attnum from parts p join pg_catalog.pg_cast k on k.castsource = p.oid
    where p.oid >= 16384 and k.casttarget = 'pg_catalog.json'::regtype)
from named s join pg_catalog.pg_attribute a on a.attrelid = $1::bigint::oid and a.attnum = s.attnum
group by a.attnum, a.attname, a.attgenerated order by a.attnum`

	findKey = `
select a.attname from pg_catalog.pg_index i
cross join unnest(i.indkey) with ordinality k (attnum, n)
join pg_catalog.pg_attribute a on a.attrelid = i.indrelid and a.attnum = k.attnum
where i.indrelid = $1::bigint::oid and i.indisprimary and k.n <= i.indnkeyatts order by k.n`

	// An index serves only if it compares as its columns do.
	findStandIns = `
with parts as (
  select i.indexrelid, i.indkey::int2[] as numbers, k.n - 1 as place, a.attname,
    coalesce(a.attnotnull and a.attcollation = i.indcollation[k.n - 1] and o.opcdefault, false) as fit
  from pg_catalog.pg_index i
  cross join unnest(i.indkey) with ordinality k (attnum, n)
  left join pg_catalog.pg_attribute a on a.attrelid = i.indrelid and a.attnum = k.attnum
  left join pg_catalog.pg_opclass o on o.oid = i.indclass[k.n - 1]
  where i.indrelid = $1::bigint::oid and i.indisunique and i.indisvalid and i.indimmediate and i.indpred is null and k.n <= i.indnkeyatts
)
select place, attname from parts where indexrelid not in (select indexrelid from parts where not fit) order by numbers, indexrelid, place`
)

var postgresKinds = map[string]Kind{
	"pg_catalog.bool": Bool, "pg_catalog.uuid": UUID, "pg_catalog.money": Money,
	"pg_catalog.int2": Integer, "pg_catalog.int4": Integer, "pg_catalog.int8": Integer,
	"pg_catalog.float4": Number, "pg_catalog.float8": Number, `pg_catalog."numeric"`: Number,
	"pg_catalog.text": Text, `pg_catalog."varchar"`: Text,
	"pg_catalog.timestamptz": Time, `pg_catalog."timestamp"`: LocalTime,
}

type postgres struct{}

func (postgres) boolean(c Column) Column { return c }

func (postgres) load(ctx context.Context, q sqldb.Querier, c *catalog) error {
	var oid int64
	var isTable, unlogged, inherited, rowSecurity, deferrable bool
	err := q.QueryRowContext(ctx, findRelation, c.Schema, c.Name).
		Scan(&oid, &c.Schema, &c.Name, &isTable, &unlogged, &c.Partitioned, &inherited, &rowSecurity, &deferrable, &c.Operators)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return Problemf("there is no table %q (names are exact and unquoted, as in User or billing.orders)", c)
	case err != nil:
		return err
	case !isTable:
		return Problemf("%q is not a table: views, foreign and temporary tables cannot be tracked", c)
	case c.Schema == c.Dialect.Schema && slices.Contains([]string{"pending", "events", "tracks", "gaps", "new_partitions"}, c.Name):
		return Problemf("table %q is the feed's own", c)
	case unlogged:
		return Problemf("table %q is unlogged, so a crash would empty it without any event", c)
	case inherited:
		return Problemf("table %q has inheritance children, whose writes would fire no trigger", c)
	case rowSecurity:
		return Problemf("row-level security hides rows of table %q from this role, and they would look deleted: use a role with BYPASSRLS", c)
	case deferrable:
		return Problemf("the primary key of table %q is deferrable, so two rows can have one id for a time", c)
	}

	type attribute struct {
		Column
		element                       string
		enumDomain, readable, virtual bool
	}
	fields := func(a *attribute) []any {
		return []any{&a.Name, &a.Type, &a.element, &a.Array, &a.enumDomain, &a.readable, &a.virtual, &a.AsText}
	}
	attributes, err := sqldb.All(ctx, q, fields, findColumns, oid)
	if err != nil {
		return err
	}
	for _, a := range attributes {
		a.Kind = postgresKinds[a.element]
		if a.enumDomain {
			a.Kind = enumDomain
		}
		c.Columns = append(c.Columns, a.Column)
		if !a.readable {
			c.unfit[a.Name] = "cannot be read: this role lacks SELECT on it"
		} else if a.virtual {
			c.unfit[a.Name] = "is virtual, and triggers cannot see its changes"
		}
	}
	c.key, err = sqldb.Column[string](ctx, q, findKey, oid)
	if err != nil || len(c.key) > 0 {
		return err
	}
	parts, err := sqldb.All(ctx, q, (*keyPart).fields, findStandIns, oid)
	c.standIns = groupKeys(parts)
	return err
}
