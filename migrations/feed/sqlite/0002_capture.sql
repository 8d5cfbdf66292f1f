-- The tracked tables. Whoever changes a definition raises outfeed_feed.tracks, so that every process reloads.
create table outfeed_tracks (
  entity_type text primary key,
  definition  text not null, -- JSON: the table, and the columns with their types
  history     integer not null,
  no_backfill integer not null,

  -- A backfill first checks the events up to an id for rows that have vanished, then reads the table.
  backfill    text not null, -- off, running or finished
  step        integer not null, -- random, and new with each change below: only one process can take a step
  check_until integer, -- null until the first step
  checked     integer not null default 0,
  last_key    text not null default '',
  rows_done   integer not null default 0,
  finished_at integer not null default 0
);

-- A row says that changes to a type may have gone unrecorded, which only a backfill makes good.
create table outfeed_gaps (entity_type text primary key);

-- REPLACE deletes rows without firing their triggers. The rows that a write collides with are noted
-- here just before it, as a JSON array of [id, tenant], and looked for again just after it.
create table outfeed_collisions (
  entity_type text not null,
  operation   text not null,
  entities    text not null
);

-- Inserting a row's change into this view, which is always empty, turns it into events.
-- An id is null where the row is absent or soft-deleted.
create view outfeed_changes (entity_type, old_id, old_tenant, new_id, new_tenant, changed, state) as
select null, null, null, null, null, null, null where false;

create trigger outfeed_capture instead of insert on outfeed_changes begin
  insert into outfeed_pending (entity_type, entity_id, event_type, tenant_id)
  select new.entity_type, substr(new.old_id, 1, 65535), 'deleted', new.old_tenant
  where new.old_id is not null and (new.old_id is not new.new_id or new.old_tenant is not new.new_tenant);

  insert into outfeed_pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  select new.entity_type, substr(new.new_id, 1, 65535), case when same then 'updated' else 'created' end, new.new_tenant,
         case when kept then 'application/json' end, case when kept then new.state end,
         case when not kept then '{"payload_omitted":"too_large"}' end
  from (select new.old_id is new.new_id and new.old_tenant is new.new_tenant as same,
               length(cast(new.state as blob)) <= 2097152 as kept)
  where new.new_id is not null and (new.changed or not same);
end;
