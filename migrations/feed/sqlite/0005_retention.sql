-- Floors for the readers that choose among an entity's events: the highest id that retention has
-- removed of each event type.
create table outfeed_event_floors (
  entity_type text not null,
  event_type  text not null,
  tenant_id   text not null,
  compacted   integer not null, -- a newer event stands for each; otherwise they were dropped by age
  id          integer not null,
  prunes      integer not null, -- outfeed_feed.prunes at the last removal
  primary key (entity_type, event_type, tenant_id, compacted)
);
create index outfeed_event_floors_by_id on outfeed_event_floors (id);

-- The last column's name stops the pruning of a format 1 process, which would remove events and raise
-- no event floor. RENAME COLUMN would fail on any broken view or trigger of the host's.
create table outfeed_marks_copy as select * from outfeed_prune_marks;
drop table outfeed_prune_marks;
create table outfeed_prune_marks (
  entity_type text not null,
  step        text not null,
  through     integer not null,
  primary key (entity_type, step)
);
insert into outfeed_prune_marks select * from outfeed_marks_copy;
drop table outfeed_marks_copy;

-- For each entity type and tenant that erasure has reached, an id at or above its last event of type "erased".
create table outfeed_last_erasures (
  entity_type text not null,
  tenant_id   text not null,
  id          integer not null,
  primary key (entity_type, tenant_id)
);
