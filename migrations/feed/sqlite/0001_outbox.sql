-- One row. The counters tell every process that something it holds in memory is out of date.
create table outfeed_feed (
  id          integer primary key,
  pruned_head integer not null default 0, -- the head at the last pruning
  prunes      integer not null default 0,
  erasures    integer not null default 0,
  tracks      integer not null default 0
);
insert into outfeed_feed (id) values ((random() & 0xfffffffffffffff) + 1);

-- SQLite has one writer, so ids are in commit order as they are. Times are Unix microseconds.
create table outfeed_events (
  id           integer primary key autoincrement,
  time         integer not null,
  high_time    integer not null, -- the greatest time up to this id, so a time can be found by bisection
  entity_type  text not null,
  entity_id    text not null,
  event_type   text not null,
  tenant_id    text not null default '',
  content_type text,
  payload      blob,
  metadata     text -- a JSON object of strings
);
create index outfeed_events_by_type on outfeed_events (entity_type, id);
create index outfeed_events_by_entity on outfeed_events (entity_id, id);
create index outfeed_events_by_tenant on outfeed_events (tenant_id, id) where tenant_id <> '';

-- Appends insert into this view, which is always empty, as they do into the table of this name on PostgreSQL.
create view outfeed_pending as
select entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata from outfeed_events where false;

create trigger outfeed_number instead of insert on outfeed_pending begin
  insert into outfeed_events (time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  select now, max(now, coalesce((select high_time from outfeed_events order by id desc limit 1), 0)),
         new.entity_type, new.entity_id, new.event_type, coalesce(new.tenant_id, ''),
         new.content_type, cast(new.payload as blob), new.metadata
  from (select cast(round((julianday('now') - 2440587.5) * 86400000) as integer) * 1000 as now);
end;

-- An epoch is the stretch of ids between two starts.
create table outfeed_epochs (
  n        integer primary key,
  token    integer not null,
  first_id integer not null,
  time     text not null default current_timestamp
);
insert into outfeed_epochs (token, first_id) values ((random() & 0xfffffffffffffff) + 1, 1);

create table outfeed_floors (
  entity_type text not null,
  tenant_id   text not null,
  compacted   integer not null, -- only tombstones were dropped
  id          integer not null,
  prunes      integer not null, -- outfeed_feed.prunes at the last drop
  primary key (entity_type, tenant_id, compacted)
);
create index outfeed_floors_by_id on outfeed_floors (id);

-- How far each step of retention has looked.
create table outfeed_prune_marks (
  entity_type text not null,
  step        text not null,
  id          integer not null,
  primary key (entity_type, step)
);
