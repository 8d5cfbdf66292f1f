-- Floors for the readers that choose among an entity's events: the highest id that retention has
-- removed of each event type.
create table outfeed.event_floors (
  entity_type varchar(255) collate "C" not null,
  event_type  varchar(255) collate "C" not null,
  tenant_id   varchar(200) collate "C" not null, -- the indexed prefix
  compacted   boolean not null, -- a newer event stands for each; otherwise they were dropped by age
  id          bigint not null,
  prunes      bigint not null, -- feed.prunes at the last removal
  primary key (entity_type, event_type, tenant_id, compacted)
);
create index event_floors_by_id on outfeed.event_floors (id);

-- The name stops the pruning of a format 1 replica, which would remove events and raise no event floor.
alter table outfeed.prune_marks rename column id to through;

-- For each entity type and tenant that erasure has reached, an id at or above its last event of type "erased".
create table outfeed.last_erasures (
  entity_type text not null,
  tenant_id   text not null,
  id          bigint not null,
  primary key (entity_type, tenant_id)
);
