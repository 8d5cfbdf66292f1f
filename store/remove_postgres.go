package store

import (
	"context"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

// schemaMember is a table, a view or a function, or with an empty kind anything else in a schema.
type schemaMember struct {
	migrations.Object
	id        int64
	qualified string
}

const findSchemaMembers = `
select d.objid::bigint, case when p.oid is not null then 'function' when c.relkind = 'r' then 'table' when c.relkind = 'v' then 'view' else '' end,
  coalesce(p.proname, c.relname, ''), coalesce(p.proargnames[1], case when p.pronargs > 0 then '?' end, ''),
  case when p.oid is null then format('%I.%I', n.nspname, coalesce(c.relname, '?'))
    else format('%I.%I(%s)', n.nspname, p.proname, pg_catalog.oidvectortypes(p.proargtypes)) end
from pg_catalog.pg_namespace n
join pg_catalog.pg_depend d on d.refclassid = 'pg_catalog.pg_namespace'::regclass and d.refobjid = n.oid and d.deptype = 'n'
left join pg_catalog.pg_class c on d.classid = 'pg_catalog.pg_class'::regclass and c.oid = d.objid
left join pg_catalog.pg_proc p on d.classid = 'pg_catalog.pg_proc'::regclass and p.oid = d.objid
where n.nspname = $1 and not exists (
  select from pg_catalog.pg_depend o where o.classid = d.classid and o.objid = d.objid and o.deptype in ('a', 'i') and c.relkind = 'S')
order by 5`

// findObstacles takes the OIDs of our relations and functions, and patterns for our triggers' names and
// for a mention of our objects. The catalog does not know what the body of a function uses.
const findObstacles = `
with relations as (select unnest($1::text::oid[]) as oid), functions as (select unnest($2::text::oid[]) as oid),
ours (class, oid) as (
  select 'pg_catalog.pg_class'::regclass, oid from relations
  union all select 'pg_catalog.pg_proc'::regclass, oid from functions
  union all select 'pg_catalog.pg_type'::regclass, unnest(array[t.oid, t.typarray]) from pg_catalog.pg_type t where t.typrelid in (table relations)
  union all select 'pg_catalog.pg_trigger'::regclass, g.oid from pg_catalog.pg_trigger g where g.tgfoid in (table functions) and g.tgname ~ $3
)
select pg_catalog.pg_describe_object(coalesce(v.tableoid, d.classid), coalesce(v.oid, d.objid), case when v.oid is null then d.objsubid else 0 end)
from pg_catalog.pg_depend d
left join pg_catalog.pg_rewrite r on d.classid = 'pg_catalog.pg_rewrite'::regclass and r.oid = d.objid
left join pg_catalog.pg_class v on v.oid = r.ev_class
where d.deptype = 'n' and (d.refclassid, d.refobjid) in (table ours) and (d.classid, d.objid) not in (table ours)
  and not exists (select from pg_catalog.pg_depend o
    where o.classid = d.classid and o.objid = d.objid and o.deptype in ('a', 'i') and (o.refclassid, o.refobjid) in (table ours))
union
select pg_catalog.pg_describe_object(g.tableoid, g.oid, 0) from pg_catalog.pg_trigger g
where g.tgrelid in (table relations) and not g.tgisinternal and g.tgfoid not in (table functions)
union
select pg_catalog.pg_describe_object(p.tableoid, p.oid, 0) from pg_catalog.pg_proc p
where p.oid >= 16384 and p.oid not in (table functions) and p.prosrc ~* $4 and cardinality($1::text::oid[]) > 0
order by 1`

func (s postgresTracks) planRemoval(ctx context.Context, q sqldb.Querier, objects []migrations.Object) (r Removal, err error) {
	fields := func(m *schemaMember) []any { return []any{&m.id, &m.Kind, &m.Name, &m.Argument, &m.qualified} }
	members, err := sqldb.All(ctx, q, fields, findSchemaMembers, s.db.Schema)
	if err != nil {
		return r, err
	}
	captureNames := s.captureNames()
	var relations, functions []int64
	for _, m := range members {
		switch {
		case m.Kind == "function" && (captureNames.MatchString(m.Name) || slices.Contains(objects, m.Object)):
			functions = append(functions, m.id)
			r.Functions = append(r.Functions, m.qualified)
		case !slices.Contains(objects, m.Object):
		case m.Kind == "table":
			relations = append(relations, m.id)
			r.Tables = append(r.Tables, m.qualified)
		default:
			relations = append(relations, m.id)
			r.Views = append(r.Views, m.qualified)
		}
	}
	r.Obstacles, err = sqldb.Column[string](ctx, q, findObstacles,
		oidArray(relations), oidArray(functions), captureNames.String(), s.mentionOf(objects, `"?\."?`))
	if err != nil {
		return r, err
	}
	r.dropTriggers, err = dropTriggersOf(ctx, q, functions, relations)
	if err != nil {
		return r, err
	}
	r.dropRest = slices.Concat(dropAll("view", r.Views), dropAll("table", r.Tables), dropAll("function", r.Functions))
	if len(members) == 0 || len(members) > len(relations)+len(functions) {
		return r, nil
	}
	droppable, err := s.createdSchema(ctx, q)
	if droppable {
		r.Schema = s.db.Schema
		r.dropRest = append(r.dropRest, "drop schema "+sqldb.Quote(r.Schema))
	}
	return r, err
}

func oidArray(ids []int64) string { return "{" + joinIDs(ids) + "}" }

func dropAll(kind string, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{"drop " + kind + " if exists " + strings.Join(names, ", ")}
}

// dropTriggersOf returns, by table, the statements that drop the triggers which call the functions. Only
// a table's owner may name a trigger to drop. A function's owner can drop it with its triggers, and
// findObstacles has shown that nothing else depends on it.
func dropTriggersOf(ctx context.Context, q sqldb.Querier, functions, ownTables []int64) (map[string][]string, error) {
	const query = `select format('%I.%I', n.nspname, c.relname), case when pg_catalog.pg_has_role(c.relowner, 'usage')
			then format('drop trigger if exists %I on %I.%I', g.tgname, n.nspname, c.relname)
			else format('drop function if exists %s cascade', g.tgfoid::regprocedure) end
		from pg_catalog.pg_trigger g join pg_catalog.pg_class c on c.oid = g.tgrelid join pg_catalog.pg_namespace n on n.oid = c.relnamespace
		where g.tgfoid = any ($1::text::oid[]) and g.tgrelid <> all ($2::text::oid[]) and g.tgparentid = 0 order by 1, 2`
	type trigger struct{ table, drop string }
	triggers, err := sqldb.All(ctx, q, func(t *trigger) []any { return []any{&t.table, &t.drop} }, query, oidArray(functions), oidArray(ownTables))
	drops := map[string][]string{}
	for _, t := range triggers {
		drops[t.table] = append(drops[t.table], t.drop)
	}
	return drops, err
}

// createdSchema reports whether this role may drop the schema, and it has the default name or came with
// the table of migrations.
func (s postgresTracks) createdSchema(ctx context.Context, q sqldb.Querier) (created bool, err error) {
	const query = `select pg_catalog.pg_has_role(n.nspowner, 'usage') and (n.nspname = $2 or exists (
			select from pg_catalog.pg_class c join pg_catalog.pg_attribute a on a.attrelid = c.oid and a.attnum = -1
			where c.relnamespace = n.oid and c.relname = 'migrations' and a.xmin = n.xmin))
		from pg_catalog.pg_namespace n where n.nspname = $1`
	err = q.QueryRowContext(ctx, query, s.db.Schema, sqldb.DefaultSchema).Scan(&created)
	return created, err
}
