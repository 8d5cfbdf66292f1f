-- How many bytes were read for a row. A state that was left out is replaced by its size in decimal,
-- which is 0 if it could not be computed.
create function outfeed.row_bytes(id text, tenant text, state text) returns bigint language sql immutable as $$
  select coalesce(octet_length(id), 0) + coalesce(octet_length(tenant), 0)
       + coalesce(case when starts_with(state, '{') then octet_length(state) else state::bigint end, 0)
$$;

-- Runs a query over a tracked table, with the caller's rights and the output settings of the triggers.
-- Row security raises an error instead of hiding rows. operators is the search path on which the key's
-- comparisons are found. The result ends with the row that reaches most_bytes, unless that is null.
--
-- It is volatile so that the query takes its snapshot once it has its locks. To an older snapshot, a
-- table that was rewritten meanwhile looks empty.
create or replace function outfeed.read_rows(query text, operators text, most_bytes bigint)
returns table (id text, tenant text, state text, key text) language plpgsql volatile
set search_path = pg_catalog, pg_temp set row_security = off set enable_seqscan = off set jit = off
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' as $$
declare
  source refcursor;
begin
  perform set_config('search_path', operators, true);
  if most_bytes is null then
    return query execute query;
    return;
  end if;
  -- A FOR loop would read up to 50 rows ahead.
  open source no scroll for execute query;
  while most_bytes > 0 loop
    fetch source into id, tenant, state, key;
    exit when not found;
    return next;
    most_bytes := most_bytes - outfeed.row_bytes(id, tenant, state);
  end loop;
  close source;
end $$;

-- Is read_rows for a reader, which must not hold a connection while the table is locked.
create function outfeed.read_rows_nowait(query text, operators text, most_bytes bigint)
returns table (id text, tenant text, state text, key text) language plpgsql set lock_timeout = '1ms' as $$
begin
  return query select * from outfeed.read_rows(query, operators, most_bytes);
end $$;

-- Runs a query for the state of the row at a place, and returns '0' if one of its values raises an error.
create function outfeed.try_state(query text, part oid, place tid, out state text) language plpgsql stable as $$
begin
  execute query into state using part, place;
exception when data_exception or program_limit_exceeded or feature_not_supported or external_routine_exception
    or integrity_constraint_violation or plpgsql_error or internal_error then
  state := '0';
end $$;

-- Takes one step of a backfill, unless another process has taken it: tombstones for the entities of
-- the events in vanished or, if that is null, snapshots of the rows that query returns. They are
-- numbered straight after a pass and under its lock, so that none can follow a newer change.
-- The caller's duties are those of a pass, and so is the result.
create or replace function outfeed.backfill(
  of_type text, known_step bigint, known_epoch bigint, known_head bigint, known_snapshot pg_snapshot,
  vanished bigint[], now_checked bigint, query text, operators text, most_rows integer, most_bytes bigint
) returns table (
  feed bigint, epoch bigint, head bigint, stamp bigint, prunes bigint, erasures bigint, tracks bigint, snapshot pg_snapshot
) language plpgsql set enable_seqscan = off set jit = off set lock_timeout = '200ms' as $$
declare
  with_history boolean;
  at      timestamptz;
  high    timestamptz;
  next_id bigint;
  added   bigint;
  reached text;
  done    boolean;
begin
  select t.history into with_history from outfeed.tracks t where t.entity_type = of_type and t.step = known_step for update;
  if not found then
    return;
  end if;
  -- Planning takes the locks on the host's table and its indexes now, while waiting holds up nobody.
  if vanished is null then
    perform from outfeed.read_rows(query || ' limit 0', operators, null);
  end if;

  set local lock_timeout = 0;
  select * into feed, epoch, head, stamp, prunes, erasures, tracks, snapshot
  from outfeed.pass(known_epoch, known_head, known_snapshot, false);
  set local lock_timeout = '20ms';
  next_id := outfeed.id_after(head);
  at := clock_timestamp();
  high := greatest(at, (select e.high_time from outfeed.events e order by e.id desc limit 1));

  if vanished is not null then
    insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, tenant_id)
    select next_id - 1 + row_number() over (order by e.id), at, high, e.entity_type, e.entity_id, 'deleted', e.tenant_id
    from outfeed.events e
    where e.id = any (vanished) and not exists (
      select from (select * from outfeed.events n where left(n.entity_id, 200) = left(e.entity_id, 200) and n.id > e.id offset 0) n
      where (n.entity_type, n.entity_id, n.tenant_id) = (e.entity_type, e.entity_id, e.tenant_id)
        and n.event_type in ('created', 'updated', 'deleted', 'snapshot'));
    update outfeed.tracks t set step = outfeed.random_token(), checked = now_checked where t.entity_type = of_type;
  else
    with chunk as materialized (
      select r.*, starts_with(r.state, '{') as kept
      from outfeed.read_rows(query, operators, most_bytes) with ordinality r (id, tenant, state, key, n)
    ), inserted as (
      insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
      select next_id - 1 + row_number() over (order by c.n), at, high, of_type, left(c.id, 65535), 'snapshot', c.tenant,
             case when c.kept then 'application/json' end, case when c.kept then convert_to(c.state, 'UTF8') end,
             case when c.kept or not with_history then null
                  when c.state = '0' then '{"payload_omitted":"unreadable"}'
                  else '{"payload_omitted":"too_large"}' end
      from chunk c where c.id is not null
    )
    select count(c.id), (select l.key from chunk l order by l.n desc limit 1),
           count(*) < most_rows and coalesce(sum(outfeed.row_bytes(c.id, c.tenant, c.state)), 0) < most_bytes
    into added, reached, done from chunk c;
    update outfeed.tracks t
    set step = outfeed.random_token(), last_key = coalesce(reached, t.last_key), rows_done = t.rows_done + added,
        backfill = case when done then 'finished' else 'running' end,
        finished_at = case when not done then 0 when added = 0 then head else next_id - 1 + added end
    where t.entity_type = of_type;
  end if;
  return next;
end $$;

-- Says whether this session applies a logical subscription in a database that also subscribes to the
-- feed's own tables. The publisher has captured its changes already.
create function outfeed.applies_own_events() returns boolean language plpgsql stable as $$
begin
  return exists (select from pg_subscription_rel r where r.srrelid in ('outfeed.pending'::regclass, 'outfeed.events'::regclass))
     and exists (select from pg_stat_get_subscription(null) w where w.pid = pg_backend_pid());
end $$;

-- Readies a trigger that fired on part to read its tracked table by name. It raises an error if the name
-- leads elsewhere or rows are hidden. The search path holds until the trigger's function returns.
create function outfeed.prepare_read(tracked text, part oid, operators text) returns void language plpgsql as $$
declare
  named oid := tracked::regclass;
begin
  if row_security_active(named) or named <> part and named not in (select relid from pg_partition_ancestors(part)) then
    raise 'outfeed: a trigger cannot read its rows in %', tracked;
  end if;
  perform set_config('search_path', operators, true);
end $$;

-- Emits "deleted" for the rows of a table that is about to be truncated. A partition with a TRUNCATE
-- trigger of its own speaks for itself, and one without the row trigger has been detached.
-- id_and_tenant is a select list, which may have the events' metadata as its third column.
create or replace function outfeed.capture_truncate(
  of_type text, truncated regclass, row_trigger name, truncate_trigger name, id_and_tenant text, live text
) returns void language plpgsql set row_security = off as $$
declare
  part regclass;
begin
  for part in
    select c.oid from pg_class c
    where c.oid in (select relid from pg_partition_tree(truncated) union select truncated) and c.relkind = 'r'
      and exists (select from pg_trigger g where g.tgrelid = c.oid and g.tgname = row_trigger)
      and (c.oid = truncated or not exists (select from pg_trigger g where g.tgrelid = c.oid and g.tgname = truncate_trigger))
  loop
    execute format('insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, metadata)
      select $1, left(id, 65535), ''deleted'', tenant, metadata from (select %s, null::text from only %s t where %s) r (id, tenant, metadata)',
      id_and_tenant, part, live) using of_type;
  end loop;
  -- TRUNCATE also removes the rows that are newer than this transaction's snapshot.
  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    insert into outfeed.gaps (entity_type) values (of_type) on conflict do nothing;
  end if;
end $$;
