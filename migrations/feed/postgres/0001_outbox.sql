-- Every table has a primary key: without one, a FOR ALL TABLES publication forbids updates and deletes.

-- One row. The counters tell every replica that something it holds in memory is out of date.
create table outfeed.feed (
  id          bigint primary key,
  pruned_head bigint not null default 0, -- the head at the last pruning, which may have removed that event
  prunes      bigint not null default 0,
  erasures    bigint not null default 0,
  tracks      bigint not null default 0
);

create function outfeed.random_token() returns bigint language sql as $$
  select ('x' || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 15))::bit(60)::bigint + 1
$$;

insert into outfeed.feed (id) values (outfeed.random_token());

-- Appended events wait here until their transaction has committed. The columns have the types of
-- those in events, so that no row can be accepted here and refused there.
create table outfeed.pending (
  xid          xid8 not null default pg_current_xact_id(),
  seq          bigint generated always as identity (cache 1),
  time         timestamptz not null default clock_timestamp(),
  entity_type  varchar(255) not null,
  entity_id    varchar(65535) not null,
  event_type   varchar(255) not null,
  tenant_id    varchar(65535) not null default '',
  content_type varchar(255),
  payload      bytea,
  metadata     text, -- a JSON object of strings
  primary key (xid, seq)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = off);

create table outfeed.events (
  id           bigint primary key,
  time         timestamptz not null,
  high_time    timestamptz not null, -- the greatest time up to this id, so a time can be found by bisection
  entity_type  varchar(255) collate "C" not null,
  entity_id    varchar(65535) collate "C" not null,
  event_type   varchar(255) collate "C" not null,
  tenant_id    varchar(65535) collate "C" not null default '',
  content_type varchar(255),
  payload      bytea,
  metadata     text,
  body_bytes   integer generated always as (
    nullif(coalesce(octet_length(payload), 0) + coalesce(octet_length(metadata), 0), 0)) stored
);

-- A tracked table's key or tenant can be longer than a btree entry, so these index a prefix.
create index events_by_type on outfeed.events (entity_type, id);
create index events_by_entity on outfeed.events (left(entity_id, 200), id);
create index events_by_tenant on outfeed.events (left(tenant_id, 200), id) where tenant_id <> '';

-- An epoch is a stretch of ids that one uninterrupted server handed out.
create table outfeed.epochs (
  n        bigint primary key,
  token    bigint not null,
  first_id bigint not null,
  time     timestamptz not null default now()
);

-- The server that began the last epoch. A crash or a promotion empties an unlogged table, a restart
-- changes the start time, and a restore or a copy changes the file.
create unlogged table outfeed.server (
  epoch   bigint primary key,
  started timestamptz not null,
  file    text not null
);

create table outfeed.floors (
  entity_type varchar(255) collate "C" not null,
  tenant_id   varchar(200) collate "C" not null, -- the indexed prefix
  compacted   boolean not null, -- only tombstones were dropped
  id          bigint not null,
  prunes      bigint not null, -- feed.prunes at the last drop
  primary key (entity_type, tenant_id, compacted)
);
create index floors_by_id on outfeed.floors (id);

-- How far each step of retention has looked.
create table outfeed.prune_marks (
  entity_type varchar(255) collate "C" not null,
  step        text not null,
  id          bigint not null,
  primary key (entity_type, step)
);

create function outfeed.check_field(field text, bytes integer, most integer, required boolean) returns void
language plpgsql immutable as $$
begin
  if required and coalesce(bytes, 0) = 0 then
    raise invalid_parameter_value using message = format('outfeed: %s is empty', field);
  elsif bytes > most then
    raise invalid_parameter_value using message = format('outfeed: %s has %s bytes; the limit is %s', field, bytes, most);
  end if;
end $$;

create function outfeed.append(
  entity_type text, entity_id text, event_type text,
  tenant_id text default '', payload jsonb default null, metadata jsonb default null
) returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  body bytea := convert_to(payload::text, 'UTF8');
  meta text := nullif(metadata, '{}')::text;
begin
  perform outfeed.check_field('entity_type', octet_length(entity_type), 255, true),
          outfeed.check_field('entity_id', octet_length(entity_id), 1024, true),
          outfeed.check_field('event_type', octet_length(event_type), 255, true),
          outfeed.check_field('tenant_id', octet_length(tenant_id), 255, false),
          outfeed.check_field('payload', octet_length(body), 2097152, false),
          outfeed.check_field('metadata', octet_length(meta), 65536, false);
  if entity_type = '*' then
    raise invalid_parameter_value using message = 'outfeed: entity_type is "*", which stands for every type';
  end if;
  if meta is not null and (jsonb_typeof(metadata) <> 'object'
      or jsonb_path_exists(metadata, 'strict $.* ? (@.type() != "string")', silent => true)) then
    raise invalid_parameter_value using message = 'outfeed: metadata must be a JSON object of strings';
  end if;
  insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  values (entity_type, entity_id, event_type, coalesce(tenant_id, ''),
          case when body is not null then 'application/json' end, body, meta);
end $$;
revoke all on function outfeed.append from public;

-- Where the feed stands in the caller's snapshot. The epoch is 0 until a pass has run on this server.
-- The stamp is the newest event's high_time in microseconds.
create function outfeed.tip(
  out feed bigint, out epoch bigint, out head bigint, out stamp bigint,
  out prunes bigint, out erasures bigint, out tracks bigint
) language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  select f.id, coalesce(s.epoch, 0), greatest(e.id, f.pruned_head),
         coalesce(extract(epoch from e.high_time) * 1000000, 0), f.prunes, f.erasures, f.tracks
  into feed, epoch, head, stamp, prunes, erasures, tracks
  from outfeed.feed f
  left join (select id, high_time from outfeed.events order by id desc limit 1) e on true
  left join outfeed.server s
    on s.epoch = (select token from outfeed.epochs order by n desc limit 1)
   and s.started = pg_postmaster_start_time()
   and s.file = pg_relation_filepath('outfeed.events');
end $$;

-- Gives ids to the pending rows that have committed, and holds the numbering lock until the caller
-- commits. The caller must be READ COMMITTED and must commit synchronously.
--
-- The delete is what makes this correct. The snapshot of the caller's last pass only narrows the
-- search to transactions that have ended since, so that dead rows are not read again. Transaction ids
-- mean nothing across epochs: with another epoch, or no snapshot, all of pending is searched.
create function outfeed.pass(
  known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, force_epoch boolean,
  out feed bigint, out epoch bigint, out head bigint, out stamp bigint,
  out prunes bigint, out erasures bigint, out tracks bigint, out snapshot pg_snapshot
) language plpgsql set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  sweep boolean;
  low   xid8 := '0';
  high  xid8 := '9223372036854775807';
  ended xid8[] := '{}';
  added bigint;
  high_time_before timestamptz;
begin
  if current_setting('transaction_isolation') <> 'read committed' then
    raise 'outfeed: a pass must run in a READ COMMITTED transaction';
  end if;
  if current_setting('transaction_timeout', true) <> '0' then -- PostgreSQL 17 and later
    perform set_config('transaction_timeout', '0', true);
  end if;
  perform pg_advisory_xact_lock(1869968486, 'outfeed.events'::regclass::oid::integer);
  snapshot := pg_current_snapshot();
  select * into feed, epoch, head, stamp, prunes, erasures, tracks from outfeed.tip();

  -- The last test catches a machine that was reverted with its memory, under a caller that was not.
  if force_epoch or coalesce(epoch, 0) = 0 or epoch = known_epoch and
      (head < known_head or pg_snapshot_xmax(snapshot) < pg_snapshot_xmax(known_snapshot)) then
    -- A restore adds each table's primary key after its rows. Numbering before that would reuse ids.
    if feed is null or exists (
      select from pg_class c
      where c.relnamespace = (select relnamespace from pg_class where oid = 'outfeed.events'::regclass)
        and c.relname in ('feed', 'pending', 'events', 'epochs', 'server', 'floors')
        and not exists (select from pg_index i where i.indrelid = c.oid and i.indisprimary)
    ) then
      raise object_not_in_prerequisite_state using message = 'outfeed: the outbox tables are incomplete; is a restore running?';
    end if;
    epoch := outfeed.random_token();
    insert into outfeed.epochs (n, token, first_id) select coalesce(max(n), 0) + 1, epoch, head + 1 from outfeed.epochs;
    delete from outfeed.server;
    insert into outfeed.server values (epoch, pg_postmaster_start_time(), pg_relation_filepath('outfeed.events'));
  end if;

  sweep := known_snapshot is null or epoch is distinct from known_epoch;
  if not sweep then
    low := pg_snapshot_xmax(known_snapshot);
    high := pg_snapshot_xmax(snapshot);
    ended := array(select x from pg_snapshot_xip(known_snapshot) x where pg_visible_in_snapshot(x, snapshot));
  end if;

  if sweep or low < high or cardinality(ended) > 0 then
    select e.high_time into high_time_before from outfeed.events e order by e.id desc limit 1;
    with moved as (
      delete from outfeed.pending p
      where (p.xid >= low and p.xid < high or p.xid = any (ended))
        and (sweep or pg_visible_in_snapshot(p.xid, snapshot))
      returning p.*
    )
    insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
    select head + row_number() over w, m.time, greatest(high_time_before, max(m.time) over w),
           m.entity_type, m.entity_id, m.event_type, m.tenant_id, m.content_type, m.payload, m.metadata
    from moved m
    window w as (order by m.seq rows unbounded preceding);
    get diagnostics added = row_count;
    if added > 0 then
      select e.id, extract(epoch from e.high_time) * 1000000 into head, stamp
      from outfeed.events e order by e.id desc limit 1;
    end if;
  end if;
end $$;
revoke all on function outfeed.pass from public;

-- The first events after an id, for a pass to bring back with it. They stay within 16 KiB, which a socket
-- takes whether or not its client is reading, so sending them cannot prolong the numbering lock.
create function outfeed.peek(after_id bigint) returns table (
  id bigint, micros bigint, entity_type text, entity_id text, event_type text, tenant_id text,
  content_type text, payload_hex text, metadata text
) language plpgsql stable set enable_seqscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  room integer := 16384;
begin
  for id, micros, entity_type, entity_id, event_type, tenant_id, content_type, payload_hex, metadata in
    select e.id, extract(epoch from e.time) * 1000000, e.entity_type, e.entity_id, e.event_type, e.tenant_id, e.content_type,
           case when e.body_bytes > 8192 then repeat('0', 16384) else encode(e.payload, 'hex') end, e.metadata
    from outfeed.events e where e.id > after_id order by e.id limit 256
  loop
    room := room - 72 - octet_length(concat(entity_type, entity_id, event_type, tenant_id, content_type, payload_hex, metadata));
    exit when room < 0;
    return next;
  end loop;
end $$;
