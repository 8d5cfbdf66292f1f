--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: outfeed; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA outfeed;


--
-- Name: append(text, text, text, text, jsonb, jsonb); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.append(entity_type text, entity_id text, event_type text, tenant_id text DEFAULT ''::text, payload jsonb DEFAULT NULL::jsonb, metadata jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
declare
  body bytea := convert_to(payload::text, 'UTF8');
  meta text := nullif(metadata, '{}')::text;
begin
  perform "outfeed".check_field('entity_type', octet_length(entity_type), 255, true),
          "outfeed".check_field('entity_id', octet_length(entity_id), 1024, true),
          "outfeed".check_field('event_type', octet_length(event_type), 255, true),
          "outfeed".check_field('tenant_id', octet_length(tenant_id), 255, false),
          "outfeed".check_field('payload', octet_length(body), 2097152, false),
          "outfeed".check_field('metadata', octet_length(meta), 65536, false);
  if entity_type = '*' then
    raise invalid_parameter_value using message = 'outfeed: entity_type is "*", which stands for every type';
  end if;
  if meta is not null and (jsonb_typeof(metadata) <> 'object'
      or jsonb_path_exists(metadata, 'strict $.* ? (@.type() != "string")', silent => true)) then
    raise invalid_parameter_value using message = 'outfeed: metadata must be a JSON object of strings';
  end if;
  insert into "outfeed".pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  values (entity_type, entity_id, event_type, coalesce(tenant_id, ''),
          case when body is not null then 'application/json' end, body, meta);
end $_$;


--
-- Name: backfill(text, bigint, bigint, bigint, pg_snapshot, bigint[], bigint, text, text, integer, bigint); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.backfill(of_type text, known_step bigint, known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, vanished bigint[], now_checked bigint, query text, operators text, most_rows integer, most_bytes bigint) RETURNS TABLE(feed bigint, epoch bigint, head bigint, stamp bigint, prunes bigint, erasures bigint, tracks bigint, snapshot pg_snapshot)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '200ms'
    AS $$
declare
  with_history boolean;
  at      timestamptz;
  high    timestamptz;
  added   bigint;
  reached text;
  done    boolean;
begin
  select t.history into with_history from "outfeed".tracks t where t.entity_type = of_type and t.step = known_step for update;
  if not found then
    return;
  end if;
  -- Planning takes the locks on the host's table and its indexes now, while waiting holds up nobody.
  if vanished is null then
    perform from "outfeed".read_rows(query || ' limit 0', operators, null);
  end if;

  set local lock_timeout = 0;
  select * into feed, epoch, head, stamp, prunes, erasures, tracks, snapshot
  from "outfeed".pass(known_epoch, known_head, known_snapshot, false);
  set local lock_timeout = '20ms';
  at := clock_timestamp();
  high := greatest(at, (select e.high_time from "outfeed".events e order by e.id desc limit 1));

  if vanished is not null then
    insert into "outfeed".events (id, time, high_time, entity_type, entity_id, event_type, tenant_id)
    select head + row_number() over (order by e.id), at, high, e.entity_type, e.entity_id, 'deleted', e.tenant_id
    from "outfeed".events e
    where e.id = any (vanished) and not exists (
      select from (select * from "outfeed".events n where left(n.entity_id, 200) = left(e.entity_id, 200) and n.id > e.id offset 0) n
      where (n.entity_type, n.entity_id, n.tenant_id) = (e.entity_type, e.entity_id, e.tenant_id)
        and n.event_type in ('created', 'updated', 'deleted', 'snapshot'));
    update "outfeed".tracks t set step = "outfeed".random_token(), checked = now_checked where t.entity_type = of_type;
  else
    with chunk as materialized (
      select * from "outfeed".read_rows(query, operators, most_bytes) with ordinality r (id, tenant, state, key, n)
    ), inserted as (
      insert into "outfeed".events (id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
      select head + row_number() over (order by c.n), at, high, of_type, left(c.id, 65535), 'snapshot', c.tenant,
             case when c.state is not null then 'application/json' end, convert_to(c.state, 'UTF8'),
             case when with_history and c.state is null then '{"payload_omitted":"too_large"}' end
      from chunk c where c.id is not null
    )
    select count(c.id), (select l.key from chunk l order by l.n desc limit 1),
           count(*) < most_rows and coalesce(sum(octet_length(concat(c.id, c.tenant, c.state))), 0) < most_bytes
    into added, reached, done from chunk c;
    update "outfeed".tracks t
    set step = "outfeed".random_token(), last_key = coalesce(reached, t.last_key), rows_done = t.rows_done + added,
        backfill = case when done then 'finished' else 'running' end, finished_at = case when done then head + added else 0 end
    where t.entity_type = of_type;
  end if;
  return next;
end $$;


--
-- Name: capture(text, text, text, text, text, boolean, boolean, text); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.capture(of_type text, old_id text, old_tenant text, new_id text, new_tenant text, changed boolean, history boolean, state text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  same boolean := coalesce(old_id = new_id and old_tenant = new_tenant, false);
  kept boolean := coalesce(octet_length(state) <= 2097152, false);
begin
  if old_id is not null and not same then
    insert into "outfeed".pending (entity_type, entity_id, event_type, tenant_id)
    values (of_type, left(old_id, 65535), 'deleted', old_tenant);
  end if;
  if new_id is not null and (changed or not same) then
    insert into "outfeed".pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
    values (of_type, left(new_id, 65535), case when same then 'updated' else 'created' end, new_tenant,
            case when kept then 'application/json' end, case when kept then convert_to(state, 'UTF8') end,
            case when not history or kept then null
                 when state is null then '{"payload_omitted":"unreadable"}'
                 else '{"payload_omitted":"too_large"}' end);
  end if;
end $$;


--
-- Name: capture_truncate(text, regclass, name, name, text, text); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.capture_truncate(of_type text, truncated regclass, row_trigger name, truncate_trigger name, id_and_tenant text, live text) RETURNS void
    LANGUAGE plpgsql
    SET row_security TO 'off'
    AS $_$
declare
  part regclass;
begin
  for part in
    select c.oid from pg_class c
    where c.oid in (select relid from pg_partition_tree(truncated) union select truncated) and c.relkind = 'r'
      and exists (select from pg_trigger g where g.tgrelid = c.oid and g.tgname = row_trigger)
      and (c.oid = truncated or not exists (select from pg_trigger g where g.tgrelid = c.oid and g.tgname = truncate_trigger))
  loop
    execute format('insert into "outfeed".pending (entity_type, entity_id, event_type, tenant_id)
      select $1, left(id, 65535), ''deleted'', tenant from (select %s from only %s t where %s) r (id, tenant)',
      id_and_tenant, part, live) using of_type;
  end loop;
  -- TRUNCATE also removes the rows that are newer than this transaction's snapshot.
  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    insert into "outfeed".gaps (entity_type) values (of_type) on conflict do nothing;
  end if;
end $_$;


--
-- Name: check_field(text, integer, integer, boolean); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.check_field(field text, bytes integer, most integer, required boolean) RETURNS void
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
  if required and coalesce(bytes, 0) = 0 then
    raise invalid_parameter_value using message = format('outfeed: %s is empty', field);
  elsif bytes > most then
    raise invalid_parameter_value using message = format('outfeed: %s has %s bytes; the limit is %s', field, bytes, most);
  end if;
end $$;


--
-- Name: outfeed_04f8996da763b7a9(); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.outfeed_04f8996da763b7a9() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "TimeZone" TO 'UTC'
    SET "DateStyle" TO 'ISO, YMD'
    SET "IntervalStyle" TO 'iso_8601'
    SET extra_float_digits TO '3'
    SET bytea_output TO 'hex'
    SET lc_monetary TO 'C'
    AS $_$
declare
  old_id text; old_tenant text; new_id text; new_tenant text; state text;
  changed boolean := true;
begin
  if tg_op = 'TRUNCATE' then
    begin
      perform "outfeed".capture_truncate('user', tg_relid, '!outfeed_04f8996da763b7a9', tg_name, '(t."id"::text collate "C"), substr(coalesce((t."org"::text collate "C"), ''''), 1, 65535)', 'true and coalesce(cast(t."deleted_at" as text), ''0'') in (''0'', ''false'')');
    exception when others then
      insert into "outfeed".gaps (entity_type) values ('user') on conflict do nothing;
    end;
    return null;
  end if;

  begin
    if tg_op <> 'INSERT' then old_id := (case when true and coalesce(cast(old."deleted_at" as text), '0') in ('0', 'false') then (old."id"::text collate "C") end); old_tenant := substr(coalesce((old."org"::text collate "C"), ''), 1, 65535); end if;
    if tg_op <> 'DELETE' then new_id := (case when true and coalesce(cast(new."deleted_at" as text), '0') in ('0', 'false') then (new."id"::text collate "C") end); new_tenant := substr(coalesce((new."org"::text collate "C"), ''), 1, 65535); end if;
    if tg_op = 'UPDATE' and old_id = new_id and old_tenant = new_tenant and not (not record_image_eq(row(old."id", old."name"), row(new."id", new."name"))) then
      return null;
    end if;
    if new_id is not null then state := array_to_string(array['{"id":', to_json(new."id")::text, ',"name":', to_json(new."name")::text, '}'], '', 'null'); end if;
  exception when others then
    begin
      execute 'select case when $3 <> ''INSERT'' then (case when true and coalesce(cast(old."deleted_at" as text), ''0'') in (''0'', ''false'') then (old."id"::text collate "C") end) end, substr(coalesce((old."org"::text collate "C"), ''''), 1, 65535), case when $3 <> ''DELETE'' then (case when true and coalesce(cast(new."deleted_at" as text), ''0'') in (''0'', ''false'') then (new."id"::text collate "C") end) end, substr(coalesce((new."org"::text collate "C"), ''''), 1, 65535) from (select ($1).*) old, (select ($2).*) new' into old_id, old_tenant, new_id, new_tenant using old, new, tg_op;
    exception when others then
      insert into "outfeed".gaps (entity_type) values ('user') on conflict do nothing;
      return null;
    end;
    begin
      execute 'select (not record_image_eq(row(old."id", old."name"), row(new."id", new."name"))), array_to_string(array[''{"id":'', to_json(new."id")::text, '',"name":'', to_json(new."name")::text, ''}''], '''', ''null'') from (select ($1).*) old, (select ($2).*) new' into changed, state using old, new;
    exception when others then
      changed := old::text is distinct from new::text;
    end;
  end;
  perform "outfeed".capture('user', old_id, old_tenant, new_id, new_tenant, changed, true, state);
  return null;
end
$_$;


--
-- Name: pass(bigint, bigint, pg_snapshot, boolean); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.pass(known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, force_epoch boolean, OUT feed bigint, OUT epoch bigint, OUT head bigint, OUT stamp bigint, OUT prunes bigint, OUT erasures bigint, OUT tracks bigint, OUT snapshot pg_snapshot) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
  perform pg_advisory_xact_lock(1869968486, '"outfeed".events'::regclass::oid::integer);
  snapshot := pg_current_snapshot();
  select * into feed, epoch, head, stamp, prunes, erasures, tracks from "outfeed".tip();

  -- The last test catches a machine that was reverted with its memory, under a caller that was not.
  if force_epoch or coalesce(epoch, 0) = 0 or epoch = known_epoch and
      (head < known_head or pg_snapshot_xmax(snapshot) < pg_snapshot_xmax(known_snapshot)) then
    -- A restore adds each table's primary key after its rows. Numbering before that would reuse ids.
    if feed is null or exists (
      select from pg_class c
      where c.relnamespace = (select relnamespace from pg_class where oid = '"outfeed".events'::regclass)
        and c.relname in ('feed', 'pending', 'events', 'epochs', 'server', 'floors')
        and not exists (select from pg_index i where i.indrelid = c.oid and i.indisprimary)
    ) then
      raise object_not_in_prerequisite_state using message = 'outfeed: the outbox tables are incomplete; is a restore running?';
    end if;
    epoch := "outfeed".random_token();
    insert into "outfeed".epochs (n, token, first_id) select coalesce(max(n), 0) + 1, epoch, head + 1 from "outfeed".epochs;
    delete from "outfeed".server;
    insert into "outfeed".server values (epoch, pg_postmaster_start_time(), pg_relation_filepath('"outfeed".events'));
  end if;

  sweep := known_snapshot is null or epoch is distinct from known_epoch;
  if not sweep then
    low := pg_snapshot_xmax(known_snapshot);
    high := pg_snapshot_xmax(snapshot);
    ended := array(select x from pg_snapshot_xip(known_snapshot) x where pg_visible_in_snapshot(x, snapshot));
  end if;

  if sweep or low < high or cardinality(ended) > 0 then
    select e.high_time into high_time_before from "outfeed".events e order by e.id desc limit 1;
    with moved as (
      delete from "outfeed".pending p
      where (p.xid >= low and p.xid < high or p.xid = any (ended))
        and (sweep or pg_visible_in_snapshot(p.xid, snapshot))
      returning p.*
    )
    insert into "outfeed".events (id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
    select head + row_number() over w, m.time, greatest(high_time_before, max(m.time) over w),
           m.entity_type, m.entity_id, m.event_type, m.tenant_id, m.content_type, m.payload, m.metadata
    from moved m
    window w as (order by m.seq rows unbounded preceding);
    get diagnostics added = row_count;
    if added > 0 then
      select e.id, extract(epoch from e.high_time) * 1000000 into head, stamp
      from "outfeed".events e order by e.id desc limit 1;
    end if;
  end if;
end $$;


--
-- Name: peek(bigint); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.peek(after_id bigint) RETURNS TABLE(id bigint, micros bigint, entity_type text, entity_id text, event_type text, tenant_id text, content_type text, payload_hex text, metadata text)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  room integer := 16384;
begin
  for id, micros, entity_type, entity_id, event_type, tenant_id, content_type, payload_hex, metadata in
    select e.id, extract(epoch from e.time) * 1000000, e.entity_type, e.entity_id, e.event_type, e.tenant_id, e.content_type,
           case when e.body_bytes > 8192 then repeat('0', 16384) else encode(e.payload, 'hex') end, e.metadata
    from "outfeed".events e where e.id > after_id order by e.id limit 256
  loop
    room := room - 72 - octet_length(concat(entity_type, entity_id, event_type, tenant_id, content_type, payload_hex, metadata));
    exit when room < 0;
    return next;
  end loop;
end $$;


--
-- Name: random_token(); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.random_token() RETURNS bigint
    LANGUAGE sql
    AS $$
  select ('x' || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 15))::bit(60)::bigint + 1
$$;


--
-- Name: read_rows(text, text, bigint); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.read_rows(query text, operators text, most_bytes bigint) RETURNS TABLE(id text, tenant text, state text, key text)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET "TimeZone" TO 'UTC'
    SET "DateStyle" TO 'ISO, YMD'
    SET "IntervalStyle" TO 'iso_8601'
    SET extra_float_digits TO '3'
    SET bytea_output TO 'hex'
    SET lc_monetary TO 'C'
    AS $$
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


--
-- Name: tip(); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.tip(OUT feed bigint, OUT epoch bigint, OUT head bigint, OUT stamp bigint, OUT prunes bigint, OUT erasures bigint, OUT tracks bigint) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  select f.id, coalesce(s.epoch, 0), greatest(e.id, f.pruned_head),
         coalesce(extract(epoch from e.high_time) * 1000000, 0), f.prunes, f.erasures, f.tracks
  into feed, epoch, head, stamp, prunes, erasures, tracks
  from "outfeed".feed f
  left join (select id, high_time from "outfeed".events order by id desc limit 1) e on true
  left join "outfeed".server s
    on s.epoch = (select token from "outfeed".epochs order by n desc limit 1)
   and s.started = pg_postmaster_start_time()
   and s.file = pg_relation_filepath('"outfeed".events');
end $$;


--
-- Name: try_cast(text, anyelement); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.try_cast(value text, INOUT result anyelement) RETURNS anyelement
    LANGUAGE plpgsql STABLE
    AS $$
begin
  result := value;
exception when data_exception or integrity_constraint_violation or syntax_error or program_limit_exceeded then
  result := null;
end $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: checkpoints; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.checkpoints (
    consumer text NOT NULL,
    event_id bigint NOT NULL,
    cursor text NOT NULL,
    moved_at timestamp with time zone NOT NULL
);


--
-- Name: dead_letters; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.dead_letters (
    consumer text NOT NULL,
    event_id bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    entity_type text NOT NULL,
    entity_id text NOT NULL,
    event_type text NOT NULL,
    tenant_id text NOT NULL,
    content_type text NOT NULL,
    payload bytea,
    metadata text NOT NULL,
    error text NOT NULL,
    attempts integer NOT NULL,
    failed_at timestamp with time zone NOT NULL,
    retry boolean DEFAULT false NOT NULL
);


--
-- Name: epochs; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.epochs (
    n bigint NOT NULL,
    token bigint NOT NULL,
    first_id bigint NOT NULL,
    "time" timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: events; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.events (
    id bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    high_time timestamp with time zone NOT NULL,
    entity_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    entity_id character varying(65535) NOT NULL COLLATE pg_catalog."C",
    event_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    tenant_id character varying(65535) DEFAULT ''::character varying NOT NULL COLLATE pg_catalog."C",
    content_type character varying(255),
    payload bytea,
    metadata text,
    body_bytes integer GENERATED ALWAYS AS (NULLIF((COALESCE(octet_length(payload), 0) + COALESCE(octet_length(metadata), 0)), 0)) STORED
);


--
-- Name: feed; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.feed (
    id bigint NOT NULL,
    pruned_head bigint DEFAULT 0 NOT NULL,
    prunes bigint DEFAULT 0 NOT NULL,
    erasures bigint DEFAULT 0 NOT NULL,
    tracks bigint DEFAULT 0 NOT NULL
);


--
-- Name: floors; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.floors (
    entity_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    tenant_id character varying(200) NOT NULL COLLATE pg_catalog."C",
    compacted boolean NOT NULL,
    id bigint NOT NULL,
    prunes bigint NOT NULL
);


--
-- Name: gaps; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.gaps (
    entity_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL
);


--
-- Name: migrations; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.migrations (
    set_name text NOT NULL,
    version integer NOT NULL
);


--
-- Name: mirror_unseen; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.mirror_unseen (
    consumer text NOT NULL,
    row_key text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: pending; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.pending (
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    seq bigint NOT NULL,
    "time" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    entity_type character varying(255) NOT NULL,
    entity_id character varying(65535) NOT NULL,
    event_type character varying(255) NOT NULL,
    tenant_id character varying(65535) DEFAULT ''::character varying NOT NULL,
    content_type character varying(255),
    payload bytea,
    metadata text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate=off);


--
-- Name: pending_seq_seq; Type: SEQUENCE; Schema: outfeed; Owner: -
--

ALTER TABLE outfeed.pending ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME outfeed.pending_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: prune_marks; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.prune_marks (
    entity_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    step text NOT NULL,
    id bigint NOT NULL
);


--
-- Name: reports; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.reports (
    role text NOT NULL,
    owner text NOT NULL,
    name text NOT NULL,
    session text NOT NULL,
    report text NOT NULL,
    seen bigint NOT NULL,
    expires bigint NOT NULL
);


--
-- Name: server; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE UNLOGGED TABLE outfeed.server (
    epoch bigint NOT NULL,
    started timestamp with time zone NOT NULL,
    file text NOT NULL
);


--
-- Name: sink_leases; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.sink_leases (
    name text NOT NULL,
    holder text NOT NULL,
    expires bigint NOT NULL
);


--
-- Name: source_keys; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.source_keys (
    digest text NOT NULL COLLATE pg_catalog."C",
    expires bigint NOT NULL
);


--
-- Name: source_leases; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.source_leases (
    name text NOT NULL,
    holder text NOT NULL,
    expires bigint NOT NULL
);


--
-- Name: source_offsets; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.source_offsets (
    source text NOT NULL,
    partition text NOT NULL,
    "position" text DEFAULT ''::text NOT NULL,
    commits bigint DEFAULT 0 NOT NULL
);


--
-- Name: source_rejects; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.source_rejects (
    id bigint NOT NULL,
    "time" timestamp with time zone DEFAULT now() NOT NULL,
    source text NOT NULL,
    partition text NOT NULL,
    cause text NOT NULL,
    payload bytea
);


--
-- Name: source_rejects_id_seq; Type: SEQUENCE; Schema: outfeed; Owner: -
--

ALTER TABLE outfeed.source_rejects ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME outfeed.source_rejects_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: tracks; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.tracks (
    entity_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    definition text NOT NULL,
    history boolean NOT NULL,
    no_backfill boolean NOT NULL,
    backfill text NOT NULL,
    step bigint NOT NULL,
    check_until bigint,
    checked bigint DEFAULT 0 NOT NULL,
    last_key text DEFAULT ''::text NOT NULL,
    rows_done bigint DEFAULT 0 NOT NULL,
    finished_at bigint DEFAULT 0 NOT NULL
);


--
-- Name: user_copies; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.user_copies (
    id integer NOT NULL,
    name text
);


--
-- Name: users; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.users (
    id integer NOT NULL,
    name text,
    org text,
    deleted_at timestamp without time zone
);


--
-- Data for Name: checkpoints; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.checkpoints (consumer, event_id, cursor, moved_at) FROM stdin;
billing	5	AYvK57yo17uFDwUFxrmDx6ONu6oLmJqdrZDvmAMFAJOyyiM	2026-12-25 17:54:57.3367+00
copy	5	AYvK57yo17uFDwUFxrmDx6ONu6oLmJqdrZDvmAMAAO7FPmY	2026-12-25 17:54:57.764382+00
\.


--
-- Data for Name: dead_letters; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.dead_letters (consumer, event_id, "time", entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata, error, attempts, failed_at, retry) FROM stdin;
billing	4	2026-12-25 17:54:57.219004+00	file	a'b\n	stored	acme	application/octet-stream	\\x00ff5c	{"origin":"Zürich"}	no price for files	1	2026-12-25 17:54:57.331939+00	f
\.


--
-- Data for Name: epochs; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.epochs (n, token, first_id, "time") FROM stdin;
1	816537373425851590	1	2026-12-25 17:54:57.047556+00
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.events (id, "time", high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata) FROM stdin;
1	2026-12-25 17:54:57.159366+00	2026-12-25 17:54:57.159366+00	user	1	snapshot	acme	application/json	\\x7b226964223a312c226e616d65223a22416461227d	\N
3	2026-12-25 17:54:57.218031+00	2026-12-25 17:54:57.218031+00	user	2	created	acme	application/json	\\x7b226964223a322c226e616d65223a225a6fc3ab227d	\N
4	2026-12-25 17:54:57.219004+00	2026-12-25 17:54:57.219004+00	file	a'b\n	stored	acme	application/octet-stream	\\x00ff5c	{"origin":"Zürich"}
5	2026-12-25 17:54:57.306904+00	2026-12-25 17:54:57.306904+00	meter	01a2ae57-7690-77dd-bf0d-e2f0cd7fd25d	published		application/json	\\x7b226b6579223a20226669727374222c202272656164696e67223a20393030373139393235343734303939337d	{"grpc.attr.idempotency_key":"first","grpc.content_type":"application/json","grpc.method":"PublishStream","grpc.peer":"127.0.0.1:51596","grpc.stream":"meter"}
\.


--
-- Data for Name: feed; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.feed (id, pruned_head, prunes, erasures, tracks) FROM stdin;
1083941145242363147	5	1798221297462741	0	1
\.


--
-- Data for Name: floors; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.floors (entity_type, tenant_id, compacted, id, prunes) FROM stdin;
session		f	2	1798221297462741
\.


--
-- Data for Name: gaps; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.gaps (entity_type, xid) FROM stdin;
\.


--
-- Data for Name: migrations; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.migrations (set_name, version) FROM stdin;
feed	1
feed	2
feed	3
sources	1
consumer	1
consumer	2
consumer	3
\.


--
-- Data for Name: mirror_unseen; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.mirror_unseen (consumer, row_key) FROM stdin;
\.


--
-- Data for Name: pending; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.pending (xid, seq, "time", entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata) FROM stdin;
67686	5	2026-12-25 17:54:57.808242+00	user	1	updated	acme	application/json	\\x7b226964223a312c226e616d65223a224772616365227d	\N
67687	6	2026-12-25 17:54:57.810342+00	order	42	paid		\N	\\x7b22746f74616c223a31327d	{"by":"card"}
\.


--
-- Data for Name: prune_marks; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.prune_marks (entity_type, step, id) FROM stdin;
session	expired	2
\.


--
-- Data for Name: reports; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.reports (role, owner, name, session, report, seen, expires) FROM stdin;
consumer		billing	MKX7MIATV3VXS4CSJPOGJXTVW4	{"checkpoint":5,"moved":"2026-12-25T17:54:57.338417315Z","subscribed":false}	1798221297346	1798221297346
connector	sink	copy	F3HGAQSYSL4NTPNQDV5JV5NCSD	{"id":"copy","kind":"mirror","state":"standby","since":"2026-12-25T17:54:57.636776204Z"}	1798221297775	1798221297775
connector	source	ingest	HBNYZFSXTOSZR7Z4NNFMM4WQTK	{"id":"ingest","kind":"grpc","state":"running","since":"2026-12-25T17:54:57.636733835Z"}	1798221297775	1798221297775
consumer		copy	YT3OB7APL3MA4FQHWJ7GHRKJCU	{"types":["user"],"checkpoint":5,"moved":"2026-12-25T17:54:57.77455077Z","subscribed":false}	1798221297778	1798221297778
\.


--
-- Data for Name: server; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.server (epoch, started, file) FROM stdin;
816537373425851590	2026-12-25 15:56:44.539698+00	base/103535/103579
\.


--
-- Data for Name: sink_leases; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.sink_leases (name, holder, expires) FROM stdin;
\.


--
-- Data for Name: source_keys; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.source_keys (digest, expires) FROM stdin;
34c38bdc9f56e21a301aeae24584734d	1798307697304
\.


--
-- Data for Name: source_leases; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.source_leases (name, holder, expires) FROM stdin;
\.


--
-- Data for Name: source_offsets; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.source_offsets (source, partition, "position", commits) FROM stdin;
\.


--
-- Data for Name: source_rejects; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.source_rejects (id, "time", source, partition, cause, payload) FROM stdin;
\.


--
-- Data for Name: tracks; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.tracks (entity_type, definition, history, no_backfill, backfill, step, check_until, checked, last_key, rows_done, finished_at) FROM stdin;
user	{"schema":"public","name":"users","key":[{"name":"id","kind":"integer","type":"pg_catalog.int4"}],"columns":[{"name":"id","kind":"integer","type":"pg_catalog.int4"},{"name":"name","kind":"text","type":"pg_catalog.text"}],"tenant":{"name":"org","kind":"text","type":"pg_catalog.text"},"soft_delete":{"name":"deleted_at","kind":"local_time","type":"pg_catalog.\\"timestamp\\""},"operators":"pg_catalog, pg_temp"}	t	f	finished	623317083042673039	0	0	k1	1	1
\.


--
-- Data for Name: user_copies; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.user_copies (id, name) FROM stdin;
1	Ada
2	Zoë
\.


--
-- Data for Name: users; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.users (id, name, org, deleted_at) FROM stdin;
2	Zoë	acme	\N
1	Grace	acme	\N
\.


--
-- Name: pending_seq_seq; Type: SEQUENCE SET; Schema: outfeed; Owner: -
--

SELECT pg_catalog.setval('outfeed.pending_seq_seq', 6, true);


--
-- Name: source_rejects_id_seq; Type: SEQUENCE SET; Schema: outfeed; Owner: -
--

SELECT pg_catalog.setval('outfeed.source_rejects_id_seq', 1, false);


--
-- Name: checkpoints checkpoints_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (consumer);


--
-- Name: dead_letters dead_letters_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (consumer, event_id, "time");


--
-- Name: epochs epochs_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.epochs
    ADD CONSTRAINT epochs_pkey PRIMARY KEY (n);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);


--
-- Name: feed feed_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.feed
    ADD CONSTRAINT feed_pkey PRIMARY KEY (id);


--
-- Name: floors floors_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.floors
    ADD CONSTRAINT floors_pkey PRIMARY KEY (entity_type, tenant_id, compacted);


--
-- Name: gaps gaps_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.gaps
    ADD CONSTRAINT gaps_pkey PRIMARY KEY (entity_type, xid);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (set_name, version);


--
-- Name: mirror_unseen mirror_unseen_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.mirror_unseen
    ADD CONSTRAINT mirror_unseen_pkey PRIMARY KEY (consumer, row_key);


--
-- Name: pending pending_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.pending
    ADD CONSTRAINT pending_pkey PRIMARY KEY (xid, seq);


--
-- Name: prune_marks prune_marks_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.prune_marks
    ADD CONSTRAINT prune_marks_pkey PRIMARY KEY (entity_type, step);


--
-- Name: reports reports_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.reports
    ADD CONSTRAINT reports_pkey PRIMARY KEY (role, owner, name, session);


--
-- Name: server server_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.server
    ADD CONSTRAINT server_pkey PRIMARY KEY (epoch);


--
-- Name: sink_leases sink_leases_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.sink_leases
    ADD CONSTRAINT sink_leases_pkey PRIMARY KEY (name);


--
-- Name: source_keys source_keys_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.source_keys
    ADD CONSTRAINT source_keys_pkey PRIMARY KEY (digest);


--
-- Name: source_leases source_leases_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.source_leases
    ADD CONSTRAINT source_leases_pkey PRIMARY KEY (name);


--
-- Name: source_offsets source_offsets_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.source_offsets
    ADD CONSTRAINT source_offsets_pkey PRIMARY KEY (source, partition);


--
-- Name: source_rejects source_rejects_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.source_rejects
    ADD CONSTRAINT source_rejects_pkey PRIMARY KEY (id);


--
-- Name: tracks tracks_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.tracks
    ADD CONSTRAINT tracks_pkey PRIMARY KEY (entity_type);


--
-- Name: user_copies user_copies_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.user_copies
    ADD CONSTRAINT user_copies_pkey PRIMARY KEY (id);


--
-- Name: users users_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.users
    ADD CONSTRAINT users_pkey PRIMARY KEY (id);


--
-- Name: dead_letters_to_retry; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX dead_letters_to_retry ON outfeed.dead_letters USING btree (consumer, event_id) WHERE retry;


--
-- Name: events_by_entity; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX events_by_entity ON outfeed.events USING btree ("left"((entity_id)::text, 200), id);


--
-- Name: events_by_tenant; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX events_by_tenant ON outfeed.events USING btree ("left"((tenant_id)::text, 200), id) WHERE ((tenant_id)::text <> ''::text);


--
-- Name: events_by_type; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX events_by_type ON outfeed.events USING btree (entity_type, id);


--
-- Name: floors_by_id; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX floors_by_id ON outfeed.floors USING btree (id);


--
-- Name: source_keys_by_expiry; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX source_keys_by_expiry ON outfeed.source_keys USING btree (expires);


--
-- Name: users !outfeed_04f8996da763b7a9; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER "!outfeed_04f8996da763b7a9" AFTER INSERT OR DELETE OR UPDATE ON public.users FOR EACH ROW EXECUTE FUNCTION outfeed.outfeed_04f8996da763b7a9();


--
-- Name: users !outfeed_04f8996da763b7a9_truncate; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER "!outfeed_04f8996da763b7a9_truncate" BEFORE TRUNCATE ON public.users FOR EACH STATEMENT EXECUTE FUNCTION outfeed.outfeed_04f8996da763b7a9();


--
-- Name: FUNCTION append(entity_type text, entity_id text, event_type text, tenant_id text, payload jsonb, metadata jsonb); Type: ACL; Schema: outfeed; Owner: -
--

REVOKE ALL ON FUNCTION outfeed.append(entity_type text, entity_id text, event_type text, tenant_id text, payload jsonb, metadata jsonb) FROM PUBLIC;


--
-- Name: FUNCTION backfill(of_type text, known_step bigint, known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, vanished bigint[], now_checked bigint, query text, operators text, most_rows integer, most_bytes bigint); Type: ACL; Schema: outfeed; Owner: -
--

REVOKE ALL ON FUNCTION outfeed.backfill(of_type text, known_step bigint, known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, vanished bigint[], now_checked bigint, query text, operators text, most_rows integer, most_bytes bigint) FROM PUBLIC;


--
-- Name: FUNCTION capture(of_type text, old_id text, old_tenant text, new_id text, new_tenant text, changed boolean, history boolean, state text); Type: ACL; Schema: outfeed; Owner: -
--

REVOKE ALL ON FUNCTION outfeed.capture(of_type text, old_id text, old_tenant text, new_id text, new_tenant text, changed boolean, history boolean, state text) FROM PUBLIC;


--
-- Name: FUNCTION capture_truncate(of_type text, truncated regclass, row_trigger name, truncate_trigger name, id_and_tenant text, live text); Type: ACL; Schema: outfeed; Owner: -
--

REVOKE ALL ON FUNCTION outfeed.capture_truncate(of_type text, truncated regclass, row_trigger name, truncate_trigger name, id_and_tenant text, live text) FROM PUBLIC;


--
-- Name: FUNCTION outfeed_04f8996da763b7a9(); Type: ACL; Schema: outfeed; Owner: -
--

REVOKE ALL ON FUNCTION outfeed.outfeed_04f8996da763b7a9() FROM PUBLIC;


--
-- Name: FUNCTION pass(known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, force_epoch boolean, OUT feed bigint, OUT epoch bigint, OUT head bigint, OUT stamp bigint, OUT prunes bigint, OUT erasures bigint, OUT tracks bigint, OUT snapshot pg_snapshot); Type: ACL; Schema: outfeed; Owner: -
--

REVOKE ALL ON FUNCTION outfeed.pass(known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, force_epoch boolean, OUT feed bigint, OUT epoch bigint, OUT head bigint, OUT stamp bigint, OUT prunes bigint, OUT erasures bigint, OUT tracks bigint, OUT snapshot pg_snapshot) FROM PUBLIC;


--
-- PostgreSQL database dump complete
--


