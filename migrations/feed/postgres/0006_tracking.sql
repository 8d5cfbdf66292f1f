alter table outfeed.tracks
  add column fingerprint text, -- JSON: the catalog as it was when the type was last found in order
  add column generation  bigint not null default 0, -- rises with each gap: a copy made before may be wrong
  add column revision    bigint not null default 0, -- rises with each change of the definition or the fingerprint
  add column requests    text not null default '[]', -- JSON: digests of the definitions asked for, oldest first
  add column partitions  text; -- JSON: the OIDs of the partitions that the backfill reads, or null for all

-- Null where a trigger wrote the row. Otherwise 'broken', or 'counted' once it has raised the generation.
alter table outfeed.gaps add column noted text;

-- A partition that comes and goes between two checks leaves nothing in the catalog. So the row trigger
-- notes each write to one that the fingerprint lacks, in a row for each transaction.
create table outfeed.new_partitions (
  entity_type varchar(255) collate "C" not null,
  partition   oid not null,
  xid         xid8 not null default pg_current_xact_id(),
  primary key (entity_type, partition, xid)
);

-- One row, which is lost whenever the host's unlogged partitions are emptied.
create unlogged table outfeed.unlogged_token (token bigint primary key);

-- A replica that knows no fingerprints must leave a type that has one to the others. Its refit would
-- look like a gap and drop what it does not know of the definition, and it takes a renamed column for a
-- gap at every check. The error rolls back its DDL too.
create function outfeed.refuse_older_replica() returns trigger language plpgsql as $$
begin
  if tg_table_name = 'tracks' then
    raise object_not_in_prerequisite_state
      using message = format('outfeed: type "%s" is looked after by a newer version; upgrade this process', new.entity_type);
  end if;
  if exists (select from outfeed.tracks t where t.entity_type = new.entity_type and t.fingerprint is not null) then
    return null;
  end if;
  return new;
end $$;

create trigger keep_definition before update of definition on outfeed.tracks for each row
when (old.fingerprint is not null and new.revision = old.revision) execute function outfeed.refuse_older_replica();

create trigger keep_partitions before update of check_until on outfeed.tracks for each row
when (old.partitions is not null and new.check_until is null and new.revision = old.revision)
execute function outfeed.refuse_older_replica();

create trigger keep_gaps before insert on outfeed.gaps for each row
when (new.noted is null and pg_trigger_depth() = 0) execute function outfeed.refuse_older_replica();

-- What decides how the values of a type print, through domains, arrays, ranges and composites.
-- PostgreSQL's own types, whose OIDs are below 16384, never change.
create function outfeed.type_fingerprint(of_type oid) returns json language plpgsql stable as $$
begin
  return (
    with recursive used (oid) as (
      select of_type
      union
      select inside.oid from used join pg_type t on t.oid = used.oid
      cross join lateral (
        select t.typbasetype
        union all select t.typelem
        union all select a.atttypid from pg_attribute a where a.attrelid = t.typrelid and a.attnum > 0
        union all select r.rngsubtype from pg_range r where t.typtype in ('r', 'm') and t.oid in (r.rngtypid, r.rngmultitypid)
      ) inside (oid)
      where inside.oid >= 16384
    )
    select json_build_object(
      'names', (
        select string_agg(concat(format_type(used.oid, null), k.castfunc), ',' order by used.oid)
        from used left join pg_cast k on k.castsource = used.oid and k.casttarget = 'json'::regtype),
      'labels', (select json_object_agg(e.oid, e.enumlabel) from used join pg_enum e on e.enumtypid = used.oid),
      'attributes', (
        select string_agg(format('%s %s %I %s', t.oid, a.attnum, a.attname, a.atttypid), ',' order by t.oid, a.attnum)
        from used join pg_type t on t.oid = used.oid
        join pg_attribute a on a.attrelid = t.typrelid and a.attnum > 0 and not a.attisdropped)));
end $$;

-- Describes the table of a tracked type: the one that has the name it was tracked under, else the one
-- that has the name it had last, else the one with its row trigger. It waits for no lock on the table.
create function outfeed.fingerprint(
  of_type text, asked_schema name, asked_name name, last_schema name, last_name name,
  feed_schema name, routine_name name, row_trigger name, truncate_trigger name
) returns json language plpgsql stable
set search_path = pg_catalog, pg_temp set jit = off set plan_cache_mode = force_generic_plan
set enable_hashjoin = off set enable_mergejoin = off as $$
declare
  routine oid;
  holder  oid;
  root    oid;
begin
  select p.oid into routine from pg_proc p join pg_namespace n on n.oid = p.pronamespace
  where n.nspname = feed_schema and p.proname = routine_name;

  select g.tgrelid into holder from pg_depend d join pg_trigger g on g.oid = d.objid
  where d.refclassid = 'pg_proc'::regclass and d.refobjid = routine and d.classid = 'pg_trigger'::regclass
    and g.tgname = row_trigger and g.tgparentid = 0;

  select c.oid into root
  from (values (1, asked_schema, asked_name), (2, last_schema, last_name)) sought (rank, schema, name)
  join pg_namespace n on n.nspname = sought.schema
  join pg_class c on c.relname = sought.name and c.relnamespace = n.oid and c.relkind in ('r', 'p')
  order by sought.rank limit 1;
  root := coalesce(root, holder);

  return (
    with recursive tree (oid, parent, depth) as (
      select root, 0::oid, 0
      union all
      select i.inhrelid, i.inhparent, tree.depth + 1 from tree join pg_inherits i on i.inhparent = tree.oid
      where not i.inhdetachpending
    )
    select json_build_object(
      'table', json_build_object('schema', n.nspname, 'name', r.relname),
      'id', r.oid::bigint,
      'holder', (
        select json_build_object('schema', hn.nspname, 'name', h.relname)
        from pg_class h join pg_namespace hn on hn.oid = h.relnamespace where h.oid = holder),
      'guest', (select not pg_has_role(p.proowner, 'usage') from pg_proc p where p.oid = routine),
      'token', case when r.relkind = 'p' then (select max(u.token) from outfeed.unlogged_token u) end,
      'written', (select json_agg(distinct w.partition::bigint) from outfeed.new_partitions w where w.entity_type = of_type),
      'rest', concat_ws(' ', r.relowner, row_security_active(r.oid), coalesce(
        (select i.indexrelid::text from pg_index i where i.indrelid = r.oid and i.indisprimary),
        (select string_agg(i.indexrelid::text, ',' order by i.indexrelid) from pg_index i where i.indrelid = r.oid and i.indisunique and i.indisvalid))),
      'columns', (
        select json_agg(json_build_object(
          'name', a.attname, 'number', a.attnum, 'type', a.atttypid::text, 'version', a.xmin::text::bigint,
          'default', (select d.oid::bigint from pg_attrdef d where a.atthasdef and d.adrelid = r.oid and d.adnum = a.attnum),
          'hidden', not has_column_privilege(r.oid, a.attnum, 'select'),
          'custom', case when a.atttypid >= 16384 then outfeed.type_fingerprint(a.atttypid) end) order by a.attnum)
        from pg_attribute a where a.attrelid = r.oid and a.attnum > 0 and not a.attisdropped),
      'parts', (
        select json_agg(json_build_object(
          'id', c.oid::bigint, 'parent', tree.parent::bigint, 'file', c.relfilenode::bigint, 'unlogged', c.relpersistence = 'u',
          'row', g.xmin::text::bigint, 'truncate', u.xmin::text::bigint,
          'disabled', g.tgenabled in ('D', 'R') or u.tgenabled in ('D', 'R'),
          'barred', c.relkind = 'p' and not has_function_privilege(c.relowner, routine, 'execute'),
          'refused', not has_table_privilege(c.oid, 'trigger'),
          -- Attaching a table rewrites the catalog's row for each of its columns, but not for ctid. Disabling
          -- a trigger rewrites its row, but not the row for its dependency.
          'captured', tree.depth > 0 and exists (
            select from pg_attribute s join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and a.xmin = s.xmin and a.cmin = s.cmin
            where s.attrelid = c.oid and s.attnum = -1 and g.xmin = s.xmin
          ) and exists (
            select from pg_depend d
            where d.classid = 'pg_trigger'::regclass and d.objid = g.oid and d.cmin::text::bigint >= g.cmin::text::bigint
          )) order by tree.depth, c.oid)
        from tree join pg_class c on c.oid = tree.oid
        left join pg_trigger g on g.tgrelid = c.oid and g.tgname = row_trigger and g.tgfoid = routine
        left join pg_trigger u on u.tgrelid = c.oid and u.tgname = truncate_trigger and u.tgfoid = routine))
    from pg_class r join pg_namespace n on n.oid = r.relnamespace where r.oid = root);
end $$;

alter table outfeed.tracks
  add column pattern text not null default '', -- the pattern that tracks the type, if one does
  add column shape   text not null default ''; -- as JSON, the table and the columns from which the pattern chose

-- At most one row. Its other columns are JSON.
create table outfeed.patterns (
  id       integer primary key check (id = 1),
  revision bigint not null, -- rises with each change of asked or tables
  asked    text not null, -- the patterns
  tables   text not null, -- the host's tables as they were last seen, with what is private in them
  warnings text not null
);
