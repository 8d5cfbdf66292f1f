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
-- Name: add_annotation(jsonb); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.add_annotation(given jsonb) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
  setting text := 'outfeed_annotation.of_' || '"outfeed".pending'::regclass::oid;
  earlier text := current_setting(setting, true);
  owner   text := pg_current_xact_id() || ' ';
  whole   text := given;
begin
  if starts_with(earlier, owner) then
    whole := substr(earlier, length(owner))::jsonb || given;
  end if;
  if octet_length(whole) > 65536 then
    return format('the annotations have %s bytes; the limit is 65536', octet_length(whole));
  end if;
  if whole <> '{}' then
    earlier := set_config(setting, owner || whole, true);
    insert into "outfeed".pending (entity_type, entity_id, event_type, metadata) values ('*', '', 'annotation', whole);
  end if;
  return null;
end $$;


--
-- Name: annotate(jsonb); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.annotate(annotation jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
  refusal text := "outfeed".add_annotation("outfeed".metadata_of('the annotation', annotation));
begin
  if refusal is not null then
    raise invalid_parameter_value using message = 'outfeed: ' || refusal;
  end if;
end $$;


--
-- Name: annotated(text, text); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.annotated(own text, annotation text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $_$
  select case
    when own is null or own ~ '^\s*(\{\s*\})?\s*$' then annotation
    when own ~ '^\s*\{' then left(annotation, -1) || ', ' || substr(own, strpos(own, '{') + 1)
    else own end
$_$;


--
-- Name: append(text, text, text, text, jsonb, jsonb); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.append(entity_type text, entity_id text, event_type text, tenant_id text DEFAULT ''::text, payload jsonb DEFAULT NULL::jsonb, metadata jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
  body bytea := convert_to(payload::text, 'UTF8');
  meta text;
begin
  if metadata <> '{}' then
    meta := "outfeed".metadata_of('metadata', metadata);
  end if;
  perform "outfeed".check_field('entity_type', octet_length(entity_type), 255, true),
          "outfeed".check_field('entity_id', octet_length(entity_id), 1024, true),
          "outfeed".check_field('event_type', octet_length(event_type), 255, true),
          "outfeed".check_field('tenant_id', octet_length(tenant_id), 255, false),
          "outfeed".check_field('payload', octet_length(body), 2097152, false),
          "outfeed".check_field('metadata', octet_length(meta), 65536, false);
  if entity_type = '*' then
    raise invalid_parameter_value using message = 'outfeed: entity_type is "*", which stands for every type';
  end if;
  insert into "outfeed".pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  values (entity_type, entity_id, event_type, coalesce(tenant_id, ''),
          case when body is not null then 'application/json' end, body, meta);
end $$;


--
-- Name: applies_own_events(); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.applies_own_events() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return exists (select from pg_subscription_rel r where r.srrelid in ('"outfeed".pending'::regclass, '"outfeed".events'::regclass))
     and exists (select from pg_stat_get_subscription(null) w where w.pid = pg_backend_pid());
end $$;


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
  next_id bigint;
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
  next_id := "outfeed".id_after(head);
  at := clock_timestamp();
  high := greatest(at, (select e.high_time from "outfeed".events e order by e.id desc limit 1));

  if vanished is not null then
    insert into "outfeed".events (id, time, high_time, entity_type, entity_id, event_type, tenant_id)
    select next_id - 1 + row_number() over (order by e.id), at, high, e.entity_type, e.entity_id, 'deleted', e.tenant_id
    from "outfeed".events e
    where e.id = any (vanished) and not exists (
      select from (select * from "outfeed".events n where left(n.entity_id, 200) = left(e.entity_id, 200) and n.id > e.id offset 0) n
      where (n.entity_type, n.entity_id, n.tenant_id) = (e.entity_type, e.entity_id, e.tenant_id)
        and n.event_type in ('created', 'updated', 'deleted', 'snapshot'));
    update "outfeed".tracks t set step = "outfeed".random_token(), checked = now_checked where t.entity_type = of_type;
  else
    with chunk as materialized (
      select r.*, starts_with(r.state, '{') as kept
      from "outfeed".read_rows(query, operators, most_bytes) with ordinality r (id, tenant, state, key, n)
    ), inserted as (
      insert into "outfeed".events (id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
      select next_id - 1 + row_number() over (order by c.n), at, high, of_type, left(c.id, 65535), 'snapshot', c.tenant,
             case when c.kept then 'application/json' end, case when c.kept then convert_to(c.state, 'UTF8') end,
             case when c.kept or not with_history then null
                  when c.state = '0' then '{"payload_omitted":"unreadable"}'
                  else '{"payload_omitted":"too_large"}' end
      from chunk c where c.id is not null
    )
    select count(c.id), (select l.key from chunk l order by l.n desc limit 1),
           count(*) < most_rows and coalesce(sum("outfeed".row_bytes(c.id, c.tenant, c.state)), 0) < most_bytes
    into added, reached, done from chunk c;
    update "outfeed".tracks t
    set step = "outfeed".random_token(), last_key = coalesce(reached, t.last_key), rows_done = t.rows_done + added,
        backfill = case when done then 'finished' else 'running' end,
        finished_at = case when not done then 0 when added = 0 then head else next_id - 1 + added end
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
    execute format('insert into "outfeed".pending (entity_type, entity_id, event_type, tenant_id, metadata)
      select $1, left(id, 65535), ''deleted'', tenant, metadata from (select %s, null::text from only %s t where %s) r (id, tenant, metadata)',
      id_and_tenant, part, live) using of_type;
  end loop;
  -- TRUNCATE also removes the rows that are newer than this transaction's snapshot.
  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    insert into "outfeed".gaps (entity_type) values (of_type) on conflict do nothing;
  end if;
end $_$;


--
-- Name: change_metadata(text, text, boolean, text); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.change_metadata(changed text, previous text, history boolean, state text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
  select case when not history or octet_length(state) <= 2097152 then '{'
              when state is null then '{"payload_omitted":"unreadable",'
              else '{"payload_omitted":"too_large",' end
      || case when previous is null then '"previous_omitted":"unreadable","outfeed:changes":{'
              when octet_length(previous) > least(1048576, case when octet_length(state) <= 2097152 then 2097152 - octet_length(state) end)
                then '"previous_omitted":"too_large","outfeed:changes":{'
              else '"outfeed:changes":{"previous":' || to_json(previous)::text || ',' end
      || '"changed":[' || changed || ']}}'
$$;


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
-- Name: compile_condition(name, text, text, text); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.compile_condition(relation name, columns text, condition text, marker text, OUT compiled text, OUT code text, OUT message text) RETURNS record
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET "DateStyle" TO 'ISO, YMD'
    SET "IntervalStyle" TO 'iso_8601'
    SET extra_float_digits TO '3'
    SET bytea_output TO 'hex'
    SET lc_monetary TO 'C'
    SET standard_conforming_strings TO 'on'
    AS $$
declare
  form    text;
  scratch regclass;
  made    pg_catalog.pg_index;
  used    record;
begin
  -- Only a whole expression fits both kinds of brackets.
  foreach form in array array[E'(%s\n)', E'array[%s\n] is null'] loop
    select * into code, message
    from "outfeed".refusal_of(format('select from (select %s offset 0) %I where ' || form, columns, relation, condition));
    if code is not null then
      return;
    end if;
  end loop;
  if current_setting('transaction_read_only')::boolean then
    return;
  end if;

  execute format('create temporary table %I as select %s with no data', relation, columns);
  scratch := format('pg_temp.%I', relation);
  execute format(E'create index on %s (((%s\n) is true))', scratch, condition);
  select * into made from pg_catalog.pg_index i where i.indrelid = scratch;
  if made.indexprs::text like '%:varattno 0 %' then
    raise wrong_object_type using message = 'it uses the whole row; name the columns';
  end if;
  for used in
    select distinct a.attnum, a.attname from pg_catalog.pg_depend d
    join pg_catalog.pg_attribute a on a.attrelid = d.refobjid and a.attnum = d.refobjsubid
    where d.classid = 'pg_catalog.pg_class'::regclass and d.objid = made.indexrelid and d.refobjid = scratch
  loop
    execute format('alter table %s rename %I to %I', scratch, used.attname, marker || ' ' || used.attnum);
  end loop;
  perform set_config('search_path', 'pg_catalog', true);
  compiled := pg_get_expr(made.indexprs, scratch);
  raise sqlstate 'OF000';
exception
  when sqlstate 'OF000' then
    null;
  when syntax_error_or_access_rule_violation or data_exception or feature_not_supported then
    code := sqlstate;
    message := sqlerrm;
end $$;


--
-- Name: fingerprint(text, name, name, name, name, name, name, name, name); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.fingerprint(of_type text, asked_schema name, asked_name name, last_schema name, last_name name, feed_schema name, routine_name name, row_trigger name, truncate_trigger name) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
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
      'token', case when r.relkind = 'p' then (select max(u.token) from "outfeed".unlogged_token u) end,
      'written', (select json_agg(distinct w.partition::bigint) from "outfeed".new_partitions w where w.entity_type = of_type),
      'rest', concat_ws(' ', r.relowner, row_security_active(r.oid), coalesce(
        (select i.indexrelid::text from pg_index i where i.indrelid = r.oid and i.indisprimary),
        (select string_agg(i.indexrelid::text, ',' order by i.indexrelid) from pg_index i where i.indrelid = r.oid and i.indisunique and i.indisvalid))),
      'columns', (
        select json_agg(json_build_object(
          'name', a.attname, 'number', a.attnum, 'type', a.atttypid::text, 'version', a.xmin::text::bigint,
          'default', (select d.oid::bigint from pg_attrdef d where a.atthasdef and d.adrelid = r.oid and d.adnum = a.attnum),
          'hidden', not has_column_privilege(r.oid, a.attnum, 'select'),
          'custom', case when a.atttypid >= 16384 then "outfeed".type_fingerprint(a.atttypid) end) order by a.attnum)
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


--
-- Name: id_after(bigint); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.id_after(head bigint) RETURNS bigint
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return greatest(head + 1, (select e.first_id + e.skipped from "outfeed".epochs e order by e.n desc limit 1));
end $$;


--
-- Name: metadata_of(text, jsonb); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.metadata_of(what text, given jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
declare
  refused record;
begin
  if jsonb_typeof(given) is distinct from 'object' then
    raise invalid_parameter_value
      using message = format('outfeed: %s must be a JSON object, not %s', what, coalesce('a JSON ' || jsonb_typeof(given), 'null'));
  end if;
  if not jsonb_path_exists(given, 'strict $.* ? (@.type() != "string")') then
    return given;
  end if;
  select e.key, jsonb_typeof(e.value) as kind into refused from jsonb_each(given) e
  where jsonb_typeof(e.value) not in ('string', 'number', 'boolean') limit 1;
  if found then
    raise invalid_parameter_value
      using message = format('outfeed: key %s of %s has a JSON %s; give a string, a number or a boolean', to_json(left(refused.key, 64)), what, refused.kind);
  end if;
  return (select jsonb_object_agg(e.key, e.value) from jsonb_each_text(given) e);
end $_$;


--
-- Name: outfeed_04f8996da763b7a9(); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.outfeed_04f8996da763b7a9() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
declare
  old_id text; old_tenant text; new_id text; new_tenant text; state text;
  now_id text; now_tenant text; now_state text; notes text;
  same boolean;
begin
  if current_setting('session_replication_role') = 'replica' then
    if "outfeed".applies_own_events() then return null; end if;
  end if;
  if tg_op = 'TRUNCATE' then
    begin
      perform "outfeed".capture_truncate('user', tg_relid, '!outfeed_04f8996da763b7a9', tg_name, '(t."id"::text collate "C"), substr(coalesce((t."org"::text collate "C"), ''''), 1, 65535)', 'true and coalesce(cast(t."deleted_at" as text), ''0'') in (''0'', ''false'')');
    exception when others then
      insert into "outfeed".gaps (entity_type) values ('user') on conflict do nothing;
    end;
    return null;
  end if;

  if age(old.xmin) <= 0 then
    notes := set_config('outfeed.outfeed_04f8996da763b7a9_replaced', left(concat(current_setting('outfeed.outfeed_04f8996da763b7a9_replaced', true), old.ctid), 1000), true);
  end if;

  begin
    if tg_op <> 'INSERT' then old_id := (case when true and coalesce(cast(old."deleted_at" as text), '0') in ('0', 'false') then (old."id"::text collate "C") end); old_tenant := substr(coalesce((old."org"::text collate "C"), ''), 1, 65535); end if;
    if tg_op <> 'DELETE' then new_id := (case when true and coalesce(cast(new."deleted_at" as text), '0') in ('0', 'false') then (new."id"::text collate "C") end); new_tenant := substr(coalesce((new."org"::text collate "C"), ''), 1, 65535); end if;
    same := (old_id = new_id and old_tenant = new_tenant) is true;
    if same and not (not record_image_eq(row(old."id", old."name"), row(new."id", new."name"))) then return null; end if;
    if new_id is not null then state := array_to_string(array['{"id":', to_json(new."id")::text, ',"name":', to_json(new."name")::text, '}'], '', 'null'); end if;
  exception when others then
    declare
      changed boolean;
      old_meets boolean := tg_op <> 'INSERT';
      new_meets boolean := tg_op <> 'DELETE';
    begin
      begin
        execute 'select case when $3 then (case when true and coalesce(cast(old."deleted_at" as text), ''0'') in (''0'', ''false'') then (old."id"::text collate "C") end) end, substr(coalesce((old."org"::text collate "C"), ''''), 1, 65535), case when $4 then (case when true and coalesce(cast(new."deleted_at" as text), ''0'') in (''0'', ''false'') then (new."id"::text collate "C") end) end, substr(coalesce((new."org"::text collate "C"), ''''), 1, 65535) from (select ($1).*) old, (select ($2).*) new' into old_id, old_tenant, new_id, new_tenant using old, new, old_meets, new_meets;
      exception when others then
        insert into "outfeed".gaps (entity_type) values ('user') on conflict do nothing;
        return null;
      end;
      begin
        execute 'select (not record_image_eq(row(old."id", old."name"), row(new."id", new."name"))), array_to_string(array[''{"id":'', to_json(new."id")::text, '',"name":'', to_json(new."name")::text, ''}''], '''', ''null'') from (select ($1).*) old, (select ($2).*) new' into changed, state using old, new;
      exception when others then
        changed := tg_op <> 'UPDATE' or not record_image_eq(old, new);
      end;
      same := (old_id = new_id and old_tenant = new_tenant) is true;
      if same and not changed then return null; end if;
    end;
  end;

  if old_id is not null and not same then
    insert into "outfeed".pending (entity_type, entity_id, event_type, tenant_id)
    values ('user', left(old_id, 65535), 'deleted', old_tenant);
  end if;
  if new_id is not null then
    insert into "outfeed".pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
    values ('user', left(new_id, 65535), case when same then 'updated' else 'created' end, new_tenant,
      case when octet_length(state) <= 2097152 then 'application/json' end,
      case when octet_length(state) <= 2097152 then convert_to(state, 'UTF8') end,
      case when state is null then '{"payload_omitted":"unreadable"}'
           when octet_length(state) > 2097152 then '{"payload_omitted":"too_large"}' end);
    if new.xmax <> '0' then
      notes := current_setting('outfeed.outfeed_04f8996da763b7a9_replaced', true);
      if octet_length(notes) = 1000 or strpos(notes, new.ctid::text) > 0 then
        begin
          perform "outfeed".prepare_read('"public"."users"', tg_relid, 'pg_catalog, pg_temp');
          select (case when true and coalesce(cast(t."deleted_at" as text), '0') in ('0', 'false') then (t."id"::text collate "C") end), substr(coalesce((t."org"::text collate "C"), ''), 1, 65535), array_to_string(array['{"id":', to_json(t."id")::text, ',"name":', to_json(t."name")::text, '}'], '', 'null') into now_id, now_tenant, now_state from "public"."users" t where t."id" = new."id" and age(t.xmin) <= 0;
        exception when others then
          insert into "outfeed".gaps (entity_type) values ('user') on conflict do nothing;
          return null;
        end;
        perform "outfeed".capture('user', new_id, new_tenant, now_id, now_tenant, now_state is distinct from state, true, now_state);
      end if;
    end if;
  end if;
  if not same then
    if old_id is not null and old_id is distinct from new_id then
      notes := current_setting('outfeed.outfeed_04f8996da763b7a9_created', true);
      if octet_length(notes) = 1000 or strpos(notes, concat('(', hashtext(old_id) # timestamp_hash(statement_timestamp() at time zone 'UTC'), ')')) > 0 then
        begin
          perform "outfeed".prepare_read('"public"."users"', tg_relid, 'pg_catalog, pg_temp');
          select (case when true and coalesce(cast(t."deleted_at" as text), '0') in ('0', 'false') then (t."id"::text collate "C") end), substr(coalesce((t."org"::text collate "C"), ''), 1, 65535), array_to_string(array['{"id":', to_json(t."id")::text, ',"name":', to_json(t."name")::text, '}'], '', 'null') into now_id, now_tenant, now_state from "public"."users" t where t."id" = old."id" and age(t.xmin) <= 0;
        exception when others then
          insert into "outfeed".gaps (entity_type) values ('user') on conflict do nothing;
          return null;
        end;
        if now_id = old_id then
          perform "outfeed".capture('user', null, null, now_id, now_tenant, true, true, now_state);
        end if;
      end if;
    end if;
    if new_id is not null then
      get diagnostics notes = pg_context;
      if strpos(notes, chr(10)) > 0 then
        notes := set_config('outfeed.outfeed_04f8996da763b7a9_created', left(concat(current_setting('outfeed.outfeed_04f8996da763b7a9_created', true), concat('(', hashtext(new_id) # timestamp_hash(statement_timestamp() at time zone 'UTC'), ')')), 1000), true);
      end if;
    end if;
  end if;
  return null;
end
$_$;


--
-- Name: pass(bigint, bigint, pg_snapshot, boolean); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.pass(known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, force_epoch boolean, OUT feed bigint, OUT epoch bigint, OUT head bigint, OUT stamp bigint, OUT prunes bigint, OUT erasures bigint, OUT tracks bigint, OUT snapshot pg_snapshot) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET work_mem TO '32MB'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  sweep boolean;
  low   xid8 := '0';
  high  xid8 := '9223372036854775807';
  ended xid8[] := '{}';
  added bigint;
  began timestamptz;
  next_id bigint;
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

    began := clock_timestamp();
    if exists (select from "outfeed".epochs) then
      -- A feed numbers fewer than one event a microsecond, so no history that a restore lost has got this
      -- far. The bound keeps a wild clock from taking ids past what a JSON number holds.
      select least(max(e.first_id + e.skipped + greatest(extract(epoch from began - e.time) * 1000000, 0)), 4503599627370496)
      into next_id from "outfeed".epochs e;
      if known_head > head and exists (select from "outfeed".epochs e where e.token = known_epoch) then
        next_id := greatest(next_id, known_head + 2); -- the clock may have been reverted too
      end if;
    else
      -- Not before now, or the copies of a template would all be one feed.
      update "outfeed".feed f set id = "outfeed".random_token() returning f.id into feed;
    end if;
    epoch := "outfeed".random_token();
    insert into "outfeed".epochs (n, token, first_id, skipped, time)
    select coalesce(max(n), 0) + 1, epoch, head + 1, greatest(next_id - head - 1, 0), began from "outfeed".epochs;
    delete from "outfeed".server;
    insert into "outfeed".server values (epoch, pg_postmaster_start_time(), pg_relation_filepath('"outfeed".events'));
  end if;

  if force_epoch is null then
    snapshot := null;
    return;
  end if;

  sweep := known_snapshot is null or epoch is distinct from known_epoch;
  if not sweep then
    low := pg_snapshot_xmax(known_snapshot);
    high := pg_snapshot_xmax(snapshot);
    ended := array(select x from pg_snapshot_xip(known_snapshot) x where pg_visible_in_snapshot(x, snapshot));
  end if;

  if sweep or low < high or cardinality(ended) > 0 then
    select e.high_time into high_time_before from "outfeed".events e order by e.id desc limit 1;
    next_id := "outfeed".id_after(head);
    -- Only the transactions are sorted. The index has each one's rows in order, and the lateral join keeps that.
    with due as not materialized (
      -- A row that a restore copied in can have the xid of a later transaction here.
      select p.*, age(p.xmin) > age(p.xid::xid) as copied from "outfeed".pending p
    ), transactions as (
      select d.xid, d.copied, max(d.seq) as last_seq, (count(*) filter (where d.entity_type <> '*'))::integer as size
      -- With OR, a plan made for a small table would read the whole index for the sake of its order.
      from (select * from due where xid >= low and xid < high union all select * from due where xid = any (ended)) d
      group by d.xid, d.copied having sweep or pg_visible_in_snapshot(d.xid, snapshot)
    ), placed as (
      select t.xid, t.copied, t.last_seq, next_id + sum(t.size) over (order by t.last_seq rows unbounded preceding) - t.size as first_id
      from transactions t order by t.last_seq
    ), numbered as (
      select t.first_id, r.*,
             next_id - 1 + count(*) filter (where r.entity_type <> '*') over w as id,
             max(r.time) over w as high_time,
             -- The latest annotation, after its transaction's place and its own.
             max(lpad(t.last_seq::text, 20) || lpad(r.seq::text, 20) || r.metadata collate "C") filter (where r.entity_type = '*') over w as annotation,
             t.last_seq
      from placed t cross join lateral (select * from due d where d.xid = t.xid and d.copied = t.copied order by d.seq) r
      window w as (rows unbounded preceding)
    ), removed as (
      delete from "outfeed".pending p
      where (p.xid >= low and p.xid < high or p.xid = any (ended)) and (sweep or pg_visible_in_snapshot(p.xid, snapshot))
    )
    insert into "outfeed".events (id, transaction_id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
    select n.id, n.first_id, n.time, greatest(high_time_before, n.high_time),
           n.entity_type, n.entity_id, n.event_type, n.tenant_id, n.content_type, n.payload,
           case when left(n.annotation, 20)::bigint = n.last_seq then "outfeed".annotated(n.metadata, substr(n.annotation, 41)) else n.metadata end
    from numbered n where n.entity_type <> '*';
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

CREATE FUNCTION outfeed.peek(after_id bigint) RETURNS TABLE(id bigint, micros bigint, entity_type text, entity_id text, event_type text, tenant_id text, content_type text, payload_hex text, metadata text, transaction_id bigint)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  room integer := 16384;
begin
  for id, micros, entity_type, entity_id, event_type, tenant_id, content_type, payload_hex, metadata, transaction_id in
    select e.id, extract(epoch from e.time) * 1000000, e.entity_type, e.entity_id, e.event_type, e.tenant_id, e.content_type,
           case when e.body_bytes > 8192 then repeat('0', 16384) else encode(e.payload, 'hex') end, e.metadata,
           coalesce(e.transaction_id, e.id)
    from "outfeed".events e where e.id > after_id order by e.id limit 256
  loop
    room := room - 96 - octet_length(concat(entity_type, entity_id, event_type, tenant_id, content_type, payload_hex, metadata));
    exit when room < 0;
    return next;
  end loop;
end $$;


--
-- Name: prepare_read(text, oid, text); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.prepare_read(tracked text, part oid, operators text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  named oid := tracked::regclass;
begin
  if row_security_active(named) or named <> part and named not in (select relid from pg_partition_ancestors(part)) then
    raise 'outfeed: a trigger cannot read its rows in %', tracked;
  end if;
  perform set_config('search_path', operators, true);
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
    LANGUAGE plpgsql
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
    most_bytes := most_bytes - "outfeed".row_bytes(id, tenant, state);
  end loop;
  close source;
end $$;


--
-- Name: read_rows_nowait(text, text, bigint); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.read_rows_nowait(query text, operators text, most_bytes bigint) RETURNS TABLE(id text, tenant text, state text, key text)
    LANGUAGE plpgsql
    SET lock_timeout TO '1ms'
    AS $$
begin
  return query select * from "outfeed".read_rows(query, operators, most_bytes);
end $$;


--
-- Name: refusal_of(text); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.refusal_of(query text, OUT code text, OUT message text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  probe refcursor;
begin
  open probe no scroll for execute query;
  close probe;
exception when syntax_error_or_access_rule_violation or data_exception or feature_not_supported or invalid_schema_name then
  code := sqlstate;
  message := sqlerrm;
end $$;


--
-- Name: refuse_older_replica(); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.refuse_older_replica() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  if tg_table_name = 'tracks' then
    raise object_not_in_prerequisite_state
      using message = format('outfeed: type "%s" is looked after by a newer version; upgrade this process', new.entity_type);
  end if;
  if exists (select from "outfeed".tracks t where t.entity_type = new.entity_type and t.fingerprint is not null) then
    return null;
  end if;
  return new;
end $$;


--
-- Name: row_bytes(text, text, text); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.row_bytes(id text, tenant text, state text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
  select coalesce(octet_length(id), 0) + coalesce(octet_length(tenant), 0)
       + coalesce(case when starts_with(state, '{') then octet_length(state) else state::bigint end, 0)
$$;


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


--
-- Name: try_state(text, oid, tid); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.try_state(query text, part oid, place tid, OUT state text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
  execute query into state using part, place;
exception when data_exception or program_limit_exceeded or feature_not_supported or external_routine_exception
    or integrity_constraint_violation or plpgsql_error or internal_error then
  state := '0';
end $$;


--
-- Name: type_fingerprint(oid); Type: FUNCTION; Schema: outfeed; Owner: -
--

CREATE FUNCTION outfeed.type_fingerprint(of_type oid) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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
-- Name: consumer_version; Type: VIEW; Schema: outfeed; Owner: -
--

CREATE VIEW outfeed.consumer_version AS
 SELECT 8 AS version;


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
    retry boolean DEFAULT false NOT NULL,
    transaction_id bigint DEFAULT 0 NOT NULL
);


--
-- Name: epochs; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.epochs (
    n bigint NOT NULL,
    token bigint NOT NULL,
    first_id bigint NOT NULL,
    "time" timestamp with time zone DEFAULT now() NOT NULL,
    skipped bigint DEFAULT 0 NOT NULL
);


--
-- Name: event_floors; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.event_floors (
    entity_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    event_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    tenant_id character varying(200) NOT NULL COLLATE pg_catalog."C",
    compacted boolean NOT NULL,
    id bigint NOT NULL,
    prunes bigint NOT NULL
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
    body_bytes integer GENERATED ALWAYS AS (NULLIF((COALESCE(octet_length(payload), 0) + COALESCE(octet_length(metadata), 0)), 0)) STORED,
    transaction_id bigint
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
-- Name: feed_version; Type: VIEW; Schema: outfeed; Owner: -
--

CREATE VIEW outfeed.feed_version AS
 SELECT 9 AS version;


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
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    noted text
);


--
-- Name: last_erasures; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.last_erasures (
    entity_type text NOT NULL,
    tenant_id text NOT NULL,
    id bigint NOT NULL
);


--
-- Name: migrations; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.migrations (
    set_name text NOT NULL,
    version integer NOT NULL
);


--
-- Name: mirror_scopes; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.mirror_scopes (
    consumer text NOT NULL,
    scope text NOT NULL
);


--
-- Name: mirror_staged; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.mirror_staged (
    consumer text NOT NULL,
    entity_type text NOT NULL,
    step bigint NOT NULL,
    part integer NOT NULL,
    page bytea NOT NULL
);
ALTER TABLE ONLY outfeed.mirror_staged ALTER COLUMN page SET STORAGE EXTERNAL;


--
-- Name: mirror_states; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.mirror_states (
    consumer text NOT NULL,
    filter text NOT NULL,
    step bigint NOT NULL,
    cursor text NOT NULL,
    cut_id bigint NOT NULL,
    cut_cursor text NOT NULL,
    as_of bigint NOT NULL
);


--
-- Name: mirror_tables; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.mirror_tables (
    consumer text NOT NULL,
    entity_type text NOT NULL,
    table_schema text NOT NULL,
    table_name text NOT NULL,
    table_key text NOT NULL,
    named boolean NOT NULL,
    created boolean NOT NULL,
    shape bytea,
    incoming bytea,
    generation text NOT NULL,
    token text NOT NULL,
    filled boolean NOT NULL,
    rows_filled bigint NOT NULL,
    staged boolean NOT NULL
);


--
-- Name: mirror_unseen; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.mirror_unseen (
    consumer text NOT NULL,
    row_key text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: new_partitions; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.new_partitions (
    entity_type character varying(255) NOT NULL COLLATE pg_catalog."C",
    partition oid NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL
);


--
-- Name: patterns; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.patterns (
    id integer NOT NULL,
    revision bigint NOT NULL,
    asked text NOT NULL,
    tables text NOT NULL,
    warnings text NOT NULL,
    CONSTRAINT patterns_id_check CHECK ((id = 1))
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
    through bigint NOT NULL
);


--
-- Name: purposes; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.purposes (
    consumer text NOT NULL,
    filter text NOT NULL,
    target text NOT NULL,
    challenge bigint DEFAULT 0 NOT NULL,
    reset boolean DEFAULT false NOT NULL,
    restart boolean DEFAULT false NOT NULL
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
-- Name: rewinds; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.rewinds (
    consumer text NOT NULL,
    event_id bigint NOT NULL,
    rewinds bigint NOT NULL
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
-- Name: sink_states; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE TABLE outfeed.sink_states (
    sink text NOT NULL,
    stop_id bigint NOT NULL,
    stop_cursor text,
    stop_error text NOT NULL,
    stop_at bigint NOT NULL,
    replay_id text NOT NULL,
    replay_state text NOT NULL,
    replay_began bigint NOT NULL,
    replay_asked_after bigint NOT NULL,
    replay_asked_since bigint NOT NULL,
    replay_asked_until bigint NOT NULL,
    replay_after bigint NOT NULL,
    replay_until bigint NOT NULL,
    replay_position bigint NOT NULL,
    replay_done bigint NOT NULL,
    replay_total bigint NOT NULL,
    replay_delivered bigint NOT NULL,
    replay_rejected bigint NOT NULL,
    replay_error text NOT NULL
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
    payload bytea,
    entity_type text DEFAULT ''::text NOT NULL,
    entity_id text DEFAULT ''::text NOT NULL,
    event_type text DEFAULT ''::text NOT NULL,
    tenant_id text DEFAULT ''::text NOT NULL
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
-- Name: sources_version; Type: VIEW; Schema: outfeed; Owner: -
--

CREATE VIEW outfeed.sources_version AS
 SELECT 2 AS version;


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
    finished_at bigint DEFAULT 0 NOT NULL,
    fingerprint text,
    generation bigint DEFAULT 0 NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    requests text DEFAULT '[]'::text NOT NULL,
    partitions text,
    pattern text DEFAULT ''::text NOT NULL,
    shape text DEFAULT ''::text NOT NULL
);


--
-- Name: unlogged_token; Type: TABLE; Schema: outfeed; Owner: -
--

CREATE UNLOGGED TABLE outfeed.unlogged_token (
    token bigint NOT NULL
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
billing	5	AYzw28vbhYjSAwUFnOHNr5Ly0c0N2s75ubf9mAMFAEki9fM	2026-12-31 10:27:09.330296+00
copy	5	AYzw28vbhYjSAwUFnOHNr5Ly0c0N2s75ubf9mAMAADRVAbY	2026-12-31 10:27:09.337318+00
\.


--
-- Data for Name: dead_letters; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.dead_letters (consumer, event_id, "time", entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata, error, attempts, failed_at, retry, transaction_id) FROM stdin;
billing	4	2026-12-31 10:27:09.278128+00	file	a'b\n	stored	acme	application/octet-stream	\\x00ff5c	{"origin":"Zürich"}	no price for files	1	2026-12-31 10:27:09.32614+00	f	4
\.


--
-- Data for Name: epochs; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.epochs (n, token, first_id, "time", skipped) FROM stdin;
1	980456032615755932	1	2026-12-31 10:27:09.239168+00	0
\.


--
-- Data for Name: event_floors; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.event_floors (entity_type, event_type, tenant_id, compacted, id, prunes) FROM stdin;
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.events (id, "time", high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata, transaction_id) FROM stdin;
1	2026-12-31 10:27:09.268584+00	2026-12-31 10:27:09.268584+00	user	1	snapshot	acme	application/json	\\x7b226964223a312c226e616d65223a22416461227d	\N	\N
3	2026-12-31 10:27:09.276149+00	2026-12-31 10:27:09.276149+00	user	2	created	acme	application/json	\\x7b226964223a322c226e616d65223a225a6fc3ab227d	\N	3
4	2026-12-31 10:27:09.278128+00	2026-12-31 10:27:09.278128+00	file	a'b\n	stored	acme	application/octet-stream	\\x00ff5c	{"origin":"Zürich"}	4
5	2026-12-31 10:27:09.306714+00	2026-12-31 10:27:09.306714+00	meter	01a2cba3-a579-76e5-b703-f86ae7a0674b	published		application/json	\\x7b226b6579223a20226669727374222c202272656164696e67223a20393030373139393235343734303939337d	{"grpc.attr.idempotency_key":"first","grpc.content_type":"application/json","grpc.method":"PublishStream","grpc.peer":"127.0.0.1:54454","grpc.stream":"meter"}	5
\.


--
-- Data for Name: feed; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.feed (id, pruned_head, prunes, erasures, tracks) FROM stdin;
262370059051530252	5	1798712829389994	0	1
\.


--
-- Data for Name: floors; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.floors (entity_type, tenant_id, compacted, id, prunes) FROM stdin;
session		f	2	1798712829389994
\.


--
-- Data for Name: gaps; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.gaps (entity_type, xid, noted) FROM stdin;
\.


--
-- Data for Name: last_erasures; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.last_erasures (entity_type, tenant_id, id) FROM stdin;
\.


--
-- Data for Name: migrations; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.migrations (set_name, version) FROM stdin;
feed	1
feed	2
feed	3
feed	4
feed	5
feed	6
feed	7
feed	8
feed	9
sources	1
sources	2
consumer	1
consumer	2
consumer	3
consumer	4
consumer	5
consumer	6
consumer	7
consumer	8
\.


--
-- Data for Name: mirror_scopes; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.mirror_scopes (consumer, scope) FROM stdin;
\.


--
-- Data for Name: mirror_staged; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.mirror_staged (consumer, entity_type, step, part, page) FROM stdin;
\.


--
-- Data for Name: mirror_states; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.mirror_states (consumer, filter, step, cursor, cut_id, cut_cursor, as_of) FROM stdin;
copy	{"types":["user"]}	2	AYzw28vbhYjSAwUFnOHNr5Ly0c0N2s75ubf9mAMAADRVAbY	5	AYzw28vbhYjSAwUFnOHNr5Ly0c0N2s75ubf9mAMAADRVAbY	1798712829323582
\.


--
-- Data for Name: mirror_tables; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.mirror_tables (consumer, entity_type, table_schema, table_name, table_key, named, created, shape, incoming, generation, token, filled, rows_filled, staged) FROM stdin;
copy	user	public	user_copies	"public"."user_copies"	t	f	\\x0a04757365721210366332323963383161353363303664631a08706f73746772657322230a026964121d0a0a70675f636174616c6f671204696e743420ffffffffffffffffff0122250a046e616d65121d0a0a70675f636174616c6f6712047465787420ffffffffffffffffff012a0269643001	\N	6c229c81a53c06dc	A5rKZmsy	t	2	f
\.


--
-- Data for Name: mirror_unseen; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.mirror_unseen (consumer, row_key) FROM stdin;
\.


--
-- Data for Name: new_partitions; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.new_partitions (entity_type, partition, xid) FROM stdin;
\.


--
-- Data for Name: patterns; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.patterns (id, revision, asked, tables, warnings) FROM stdin;
\.


--
-- Data for Name: pending; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.pending (xid, seq, "time", entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata) FROM stdin;
765	5	2026-12-31 10:27:09.522011+00	user	1	updated	acme	application/json	\\x7b226964223a312c226e616d65223a224772616365227d	\N
766	6	2026-12-31 10:27:09.522356+00	order	42	paid		\N	\\x7b22746f74616c223a31327d	{"by":"card"}
\.


--
-- Data for Name: prune_marks; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.prune_marks (entity_type, step, through) FROM stdin;
session	expired	2
\.


--
-- Data for Name: purposes; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.purposes (consumer, filter, target, challenge, reset, restart) FROM stdin;
copy	{"types":["user"]}	table "public"."user_copies"	0	f	f
billing	{}		0	f	f
\.


--
-- Data for Name: reports; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.reports (role, owner, name, session, report, seen, expires) FROM stdin;
consumer		billing	WHDGWBQZENQBZSOAJRNLHKOD3U	{"checkpoint":5,"moved":"2026-12-31T10:27:09.333432069Z","subscribed":false}	1798712829346	1798712829346
connector	source	ingest	Z73CJVYJOX6QWWZ64Q5GHOZRIM	{"id":"ingest","kind":"grpc","state":"down","since":"2026-12-31T10:27:09.503154549Z","replica":"PH5TTUGA6B6E4QUMAJ2JADG7UQ"}	1798712829505	1798712829505
connector	sink	copy	DKORTRITTTD7R6GMAHIYI4YD5Q	{"id":"copy","kind":"mirror","state":"down","since":"2026-12-31T10:27:09.503979513Z","checkpoint":5,"head":5,"replica":"PH5TTUGA6B6E4QUMAJ2JADG7UQ"}	1798712829505	1798712829505
consumer		copy	NJXRTCBKKKY4LTAGGXWXAOLPEN	{"types":["user"],"checkpoint":5,"moved":"2026-12-31T10:27:09.478836604Z","subscribed":false}	1798712829506	1798712829506
\.


--
-- Data for Name: rewinds; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.rewinds (consumer, event_id, rewinds) FROM stdin;
\.


--
-- Data for Name: server; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.server (epoch, started, file) FROM stdin;
980456032615755932	2026-12-31 10:27:02.203259+00	base/16384/16428
\.


--
-- Data for Name: sink_leases; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.sink_leases (name, holder, expires) FROM stdin;
\.


--
-- Data for Name: sink_states; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.sink_states (sink, stop_id, stop_cursor, stop_error, stop_at, replay_id, replay_state, replay_began, replay_asked_after, replay_asked_since, replay_asked_until, replay_after, replay_until, replay_position, replay_done, replay_total, replay_delivered, replay_rejected, replay_error) FROM stdin;
\.


--
-- Data for Name: source_keys; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.source_keys (digest, expires) FROM stdin;
34c38bdc9f56e21a301aeae24584734d	1798799229306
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

COPY outfeed.source_rejects (id, "time", source, partition, cause, payload, entity_type, entity_id, event_type, tenant_id) FROM stdin;
\.


--
-- Data for Name: tracks; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.tracks (entity_type, definition, history, no_backfill, backfill, step, check_until, checked, last_key, rows_done, finished_at, fingerprint, generation, revision, requests, partitions, pattern, shape) FROM stdin;
user	{"schema":"public","name":"users","key":[{"name":"id","kind":"integer","type":"pg_catalog.int4"}],"columns":[{"name":"id","kind":"integer","type":"pg_catalog.int4"},{"name":"name","kind":"text","type":"pg_catalog.text"}],"tenant":{"name":"org","kind":"text","type":"pg_catalog.text"},"soft_delete":{"name":"deleted_at","kind":"local_time","type":"pg_catalog.\\"timestamp\\""},"operators":"pg_catalog, pg_temp"}	t	f	finished	1060067810811993390	0	0	k1	1	1	{"table":{"schema":"public","name":"users"},"holder":{"schema":"public","name":"users"},"id":16385,"columns":[{"name":"id","number":1,"type":"23","version":725},{"name":"name","number":2,"type":"25","version":725},{"name":"org","number":3,"type":"25","version":725},{"name":"deleted_at","number":4,"type":"1114","version":725}],"rest":"10 f 16390","parts":[{"id":16385,"file":16385,"row":729,"truncate":729}]}	4266719694	1	["1db74b57bf305b0c"]	\N		
\.


--
-- Data for Name: unlogged_token; Type: TABLE DATA; Schema: outfeed; Owner: -
--

COPY outfeed.unlogged_token (token) FROM stdin;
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
-- Name: event_floors event_floors_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.event_floors
    ADD CONSTRAINT event_floors_pkey PRIMARY KEY (entity_type, event_type, tenant_id, compacted);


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
-- Name: last_erasures last_erasures_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.last_erasures
    ADD CONSTRAINT last_erasures_pkey PRIMARY KEY (entity_type, tenant_id);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (set_name, version);


--
-- Name: mirror_scopes mirror_scopes_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.mirror_scopes
    ADD CONSTRAINT mirror_scopes_pkey PRIMARY KEY (consumer);


--
-- Name: mirror_staged mirror_staged_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.mirror_staged
    ADD CONSTRAINT mirror_staged_pkey PRIMARY KEY (consumer, entity_type, step, part);


--
-- Name: mirror_states mirror_states_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.mirror_states
    ADD CONSTRAINT mirror_states_pkey PRIMARY KEY (consumer);


--
-- Name: mirror_tables mirror_tables_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.mirror_tables
    ADD CONSTRAINT mirror_tables_pkey PRIMARY KEY (consumer, entity_type);


--
-- Name: mirror_tables mirror_tables_table_key_key; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.mirror_tables
    ADD CONSTRAINT mirror_tables_table_key_key UNIQUE (table_key);


--
-- Name: mirror_unseen mirror_unseen_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.mirror_unseen
    ADD CONSTRAINT mirror_unseen_pkey PRIMARY KEY (consumer, row_key);


--
-- Name: new_partitions new_partitions_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.new_partitions
    ADD CONSTRAINT new_partitions_pkey PRIMARY KEY (entity_type, partition, xid);


--
-- Name: patterns patterns_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.patterns
    ADD CONSTRAINT patterns_pkey PRIMARY KEY (id);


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
-- Name: purposes purposes_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.purposes
    ADD CONSTRAINT purposes_pkey PRIMARY KEY (consumer);


--
-- Name: reports reports_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.reports
    ADD CONSTRAINT reports_pkey PRIMARY KEY (role, owner, name, session);


--
-- Name: rewinds rewinds_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.rewinds
    ADD CONSTRAINT rewinds_pkey PRIMARY KEY (consumer);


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
-- Name: sink_states sink_states_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.sink_states
    ADD CONSTRAINT sink_states_pkey PRIMARY KEY (sink);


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
-- Name: unlogged_token unlogged_token_pkey; Type: CONSTRAINT; Schema: outfeed; Owner: -
--

ALTER TABLE ONLY outfeed.unlogged_token
    ADD CONSTRAINT unlogged_token_pkey PRIMARY KEY (token);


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
-- Name: dead_letters_of_entity; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX dead_letters_of_entity ON outfeed.dead_letters USING btree (consumer, entity_type, entity_id);


--
-- Name: dead_letters_to_retry; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX dead_letters_to_retry ON outfeed.dead_letters USING btree (consumer, event_id) WHERE retry;


--
-- Name: event_floors_by_id; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX event_floors_by_id ON outfeed.event_floors USING btree (id);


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
-- Name: purposes_target; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE UNIQUE INDEX purposes_target ON outfeed.purposes USING btree (target) WHERE (target <> ''::text);


--
-- Name: source_keys_by_expiry; Type: INDEX; Schema: outfeed; Owner: -
--

CREATE INDEX source_keys_by_expiry ON outfeed.source_keys USING btree (expires);


--
-- Name: tracks keep_definition; Type: TRIGGER; Schema: outfeed; Owner: -
--

CREATE TRIGGER keep_definition BEFORE UPDATE OF definition ON outfeed.tracks FOR EACH ROW WHEN (((old.fingerprint IS NOT NULL) AND (new.revision = old.revision))) EXECUTE FUNCTION outfeed.refuse_older_replica();


--
-- Name: gaps keep_gaps; Type: TRIGGER; Schema: outfeed; Owner: -
--

CREATE TRIGGER keep_gaps BEFORE INSERT ON outfeed.gaps FOR EACH ROW WHEN (((new.noted IS NULL) AND (pg_trigger_depth() = 0))) EXECUTE FUNCTION outfeed.refuse_older_replica();


--
-- Name: tracks keep_partitions; Type: TRIGGER; Schema: outfeed; Owner: -
--

CREATE TRIGGER keep_partitions BEFORE UPDATE OF check_until ON outfeed.tracks FOR EACH ROW WHEN (((old.partitions IS NOT NULL) AND (new.check_until IS NULL) AND (new.revision = old.revision))) EXECUTE FUNCTION outfeed.refuse_older_replica();


--
-- Name: users !outfeed_04f8996da763b7a9; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER "!outfeed_04f8996da763b7a9" AFTER INSERT OR DELETE OR UPDATE ON public.users FOR EACH ROW EXECUTE FUNCTION outfeed.outfeed_04f8996da763b7a9();

ALTER TABLE public.users ENABLE ALWAYS TRIGGER "!outfeed_04f8996da763b7a9";


--
-- Name: users !outfeed_04f8996da763b7a9_truncate; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER "!outfeed_04f8996da763b7a9_truncate" BEFORE TRUNCATE ON public.users FOR EACH STATEMENT EXECUTE FUNCTION outfeed.outfeed_04f8996da763b7a9();

ALTER TABLE public.users ENABLE ALWAYS TRIGGER "!outfeed_04f8996da763b7a9_truncate";


--
-- Name: FUNCTION annotate(annotation jsonb); Type: ACL; Schema: outfeed; Owner: -
--

REVOKE ALL ON FUNCTION outfeed.annotate(annotation jsonb) FROM PUBLIC;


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


