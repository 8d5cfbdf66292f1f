-- Transactions, and the annotations that their events share.

-- The id of the transaction's first event. Null stands for the event's own.
alter table outfeed.events add column transaction_id bigint;

-- Returns metadata with its numbers and booleans as text. what names it in an error.
create function outfeed.metadata_of(what text, given jsonb) returns jsonb language plpgsql immutable as $$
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
end $$;

create or replace function outfeed.append(
  entity_type text, entity_id text, event_type text,
  tenant_id text default '', payload jsonb default null, metadata jsonb default null
) returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  body bytea := convert_to(payload::text, 'UTF8');
  meta text;
begin
  if metadata <> '{}' then
    meta := outfeed.metadata_of('metadata', metadata);
  end if;
  perform outfeed.check_field('entity_type', octet_length(entity_type), 255, true),
          outfeed.check_field('entity_id', octet_length(entity_id), 1024, true),
          outfeed.check_field('event_type', octet_length(event_type), 255, true),
          outfeed.check_field('tenant_id', octet_length(tenant_id), 255, false),
          outfeed.check_field('payload', octet_length(body), 2097152, false),
          outfeed.check_field('metadata', octet_length(meta), 65536, false);
  if entity_type = '*' then
    raise invalid_parameter_value using message = 'outfeed: entity_type is "*", which stands for every type';
  end if;
  insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  values (entity_type, entity_id, event_type, coalesce(tenant_id, ''),
          case when body is not null then 'application/json' end, body, meta);
end $$;

-- Adds to the metadata of this transaction's later events, or returns why not. An annotation is a row of
-- pending with the entity type "*", which the pass copies into the rows that follow it. So other writes
-- pay nothing, and it ends with its transaction or its savepoint.
--
-- Each row also holds the annotations before it. Those come from a setting that ends in the same way,
-- since a read of pending would make serializable writers fail each other.
create function outfeed.add_annotation(given jsonb) returns text language plpgsql as $$
declare
  setting text := 'outfeed_annotation.of_' || 'outfeed.pending'::regclass::oid;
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
    insert into outfeed.pending (entity_type, entity_id, event_type, metadata) values ('*', '', 'annotation', whole);
  end if;
  return null;
end $$;

create function outfeed.annotate(annotation jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  refusal text := outfeed.add_annotation(outfeed.metadata_of('the annotation', annotation));
begin
  if refusal is not null then
    raise invalid_parameter_value using message = 'outfeed: ' || refusal;
  end if;
end $$;
revoke all on function outfeed.annotate from public;

-- An event's metadata with an annotation, whose keys give way to the event's own. It joins their text,
-- since a pass must not fail on metadata that a hand-written insert has left invalid.
create function outfeed.annotated(own text, annotation text) returns text language sql immutable as $$
  select case
    when own is null or own ~ '^\s*(\{\s*\})?\s*$' then annotation
    when own ~ '^\s*\{' then left(annotation, -1) || ', ' || substr(own, strpos(own, '{') + 1)
    else own end
$$;

-- The first events after an id, for a pass to bring back with it. They stay within 16 KiB, which a socket
-- takes whether or not its client is reading, so sending them cannot prolong the numbering lock.
drop function outfeed.peek;
create function outfeed.peek(after_id bigint) returns table (
  id bigint, micros bigint, entity_type text, entity_id text, event_type text, tenant_id text,
  content_type text, payload_hex text, metadata text, transaction_id bigint
) language plpgsql stable set enable_seqscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  room integer := 16384;
begin
  for id, micros, entity_type, entity_id, event_type, tenant_id, content_type, payload_hex, metadata, transaction_id in
    select e.id, extract(epoch from e.time) * 1000000, e.entity_type, e.entity_id, e.event_type, e.tenant_id, e.content_type,
           case when e.body_bytes > 8192 then repeat('0', 16384) else encode(e.payload, 'hex') end, e.metadata,
           coalesce(e.transaction_id, e.id)
    from outfeed.events e where e.id > after_id order by e.id limit 256
  loop
    room := room - 96 - octet_length(concat(entity_type, entity_id, event_type, tenant_id, content_type, payload_hex, metadata));
    exit when room < 0;
    return next;
  end loop;
end $$;
