-- The tracked tables. Whoever changes a definition raises feed.tracks, so that every replica reloads.
create table outfeed.tracks (
  entity_type varchar(255) collate "C" primary key,
  definition  text not null, -- JSON: the table, and the columns with their types
  history     boolean not null,
  no_backfill boolean not null,

  -- A backfill first checks the events up to an id for rows that have vanished, then reads the table.
  backfill    text not null, -- off, running or finished
  step        bigint not null, -- random, and new with each change below: only one process can take a step
  check_until bigint, -- null until the first step
  checked     bigint not null default 0,
  last_key    text not null default '',
  rows_done   bigint not null default 0,
  finished_at bigint not null default 0
);

-- A row says that changes to a type may have gone unrecorded, which only a backfill makes good.
-- Each transaction writes a row of its own, so that none waits for another.
create table outfeed.gaps (
  entity_type varchar(255) collate "C" not null,
  xid         xid8 not null default pg_current_xact_id(),
  primary key (entity_type, xid)
);

-- Turns a row's change into events. An id is null where the row is absent or soft-deleted.
create function outfeed.capture(
  of_type text, old_id text, old_tenant text, new_id text, new_tenant text, changed boolean, history boolean, state text
) returns void language plpgsql as $$
declare
  same boolean := coalesce(old_id = new_id and old_tenant = new_tenant, false);
  kept boolean := coalesce(octet_length(state) <= 2097152, false);
begin
  if old_id is not null and not same then
    insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id)
    values (of_type, left(old_id, 65535), 'deleted', old_tenant);
  end if;
  if new_id is not null and (changed or not same) then
    insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
    values (of_type, left(new_id, 65535), case when same then 'updated' else 'created' end, new_tenant,
            case when kept then 'application/json' end, case when kept then convert_to(state, 'UTF8') end,
            case when not history or kept then null
                 when state is null then '{"payload_omitted":"unreadable"}'
                 else '{"payload_omitted":"too_large"}' end);
  end if;
end $$;
revoke all on function outfeed.capture from public;

-- Emits "deleted" for the rows of a table that is about to be truncated. A partition with a TRUNCATE
-- trigger of its own speaks for itself, and one without the row trigger has been detached.
create function outfeed.capture_truncate(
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
    execute format('insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id)
      select $1, left(id, 65535), ''deleted'', tenant from (select %s from only %s t where %s) r (id, tenant)',
      id_and_tenant, part, live) using of_type;
  end loop;
  -- TRUNCATE also removes the rows that are newer than this transaction's snapshot.
  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    insert into outfeed.gaps (entity_type) values (of_type) on conflict do nothing;
  end if;
end $$;
revoke all on function outfeed.capture_truncate from public;

-- Returns value as the type of result, or null if it is no value of that type.
create function outfeed.try_cast(value text, inout result anyelement) language plpgsql stable as $$
begin
  result := value;
exception when data_exception or integrity_constraint_violation or syntax_error or program_limit_exceeded then
  result := null;
end $$;

-- Runs a query over a tracked table, with the caller's rights and the output settings of the triggers.
-- Row security raises an error instead of hiding rows. operators is the search path on which the key's
-- comparisons are found. The result ends with the row that reaches most_bytes, unless that is null.
create function outfeed.read_rows(query text, operators text, most_bytes bigint)
returns table (id text, tenant text, state text, key text) language plpgsql stable
set search_path = pg_catalog, pg_temp set row_security = off set enable_seqscan = off set jit = off
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' as $$
begin
  perform set_config('search_path', operators, true);
  if most_bytes is null then
    return query execute query;
    return;
  end if;
  for id, tenant, state, key in execute query loop
    return next;
    most_bytes := most_bytes - octet_length(concat(id, tenant, state));
    exit when most_bytes <= 0;
  end loop;
end $$;

-- Takes one step of a backfill, unless another process has taken it: tombstones for the entities of
-- the events in vanished or, if that is null, snapshots of the rows that query returns. They are
-- numbered straight after a pass and under its lock, so that none can follow a newer change.
-- The caller's duties are those of a pass, and so is the result.
create function outfeed.backfill(
  of_type text, known_step bigint, known_epoch bigint, known_head bigint, known_snapshot pg_snapshot,
  vanished bigint[], now_checked bigint, query text, operators text, most_rows integer, most_bytes bigint
) returns table (
  feed bigint, epoch bigint, head bigint, stamp bigint, prunes bigint, erasures bigint, tracks bigint, snapshot pg_snapshot
) language plpgsql set enable_seqscan = off set jit = off set lock_timeout = '200ms' as $$
declare
  with_history boolean;
  at      timestamptz;
  high    timestamptz;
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
  at := clock_timestamp();
  high := greatest(at, (select e.high_time from outfeed.events e order by e.id desc limit 1));

  if vanished is not null then
    insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, tenant_id)
    select head + row_number() over (order by e.id), at, high, e.entity_type, e.entity_id, 'deleted', e.tenant_id
    from outfeed.events e
    where e.id = any (vanished) and not exists (
      select from (select * from outfeed.events n where left(n.entity_id, 200) = left(e.entity_id, 200) and n.id > e.id offset 0) n
      where (n.entity_type, n.entity_id, n.tenant_id) = (e.entity_type, e.entity_id, e.tenant_id)
        and n.event_type in ('created', 'updated', 'deleted', 'snapshot'));
    update outfeed.tracks t set step = outfeed.random_token(), checked = now_checked where t.entity_type = of_type;
  else
    with chunk as materialized (
      select * from outfeed.read_rows(query, operators, most_bytes) with ordinality r (id, tenant, state, key, n)
    ), inserted as (
      insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
      select head + row_number() over (order by c.n), at, high, of_type, left(c.id, 65535), 'snapshot', c.tenant,
             case when c.state is not null then 'application/json' end, convert_to(c.state, 'UTF8'),
             case when with_history and c.state is null then '{"payload_omitted":"too_large"}' end
      from chunk c where c.id is not null
    )
    select count(c.id), (select l.key from chunk l order by l.n desc limit 1),
           count(*) < most_rows and coalesce(sum(octet_length(concat(c.id, c.tenant, c.state))), 0) < most_bytes
    into added, reached, done from chunk c;
    update outfeed.tracks t
    set step = outfeed.random_token(), last_key = coalesce(reached, t.last_key), rows_done = t.rows_done + added,
        backfill = case when done then 'finished' else 'running' end, finished_at = case when done then head + added else 0 end
    where t.entity_type = of_type;
  end if;
  return next;
end $$;
revoke all on function outfeed.backfill from public;
