-- How far each mirror of tracked types has come.
create table outfeed.mirror_states (
  consumer   text primary key,
  filter     text not null, -- its types and tenants, as JSON
  step       bigint not null, -- counts its commits, which a fill makes without moving the checkpoint
  cursor     text not null, -- the checkpoint's; if that has another, somebody else has moved it
  cut_id     bigint not null, -- the checkpoint at the last cut, which the tables show
  cut_cursor text not null, -- empty before the first cut
  as_of      bigint not null -- Unix microseconds
);

-- The table of each type that a mirror copies. Shapes are outfeed.v1.Table messages.
create table outfeed.mirror_tables (
  consumer     text not null,
  entity_type  text not null,
  table_schema text not null,
  table_name   text not null,
  table_key    text not null unique, -- one text for all spellings of the name
  named        boolean not null, -- the user has named the table
  created      boolean not null, -- the mirror has created it, and so may alter it
  shape        bytea, -- of the rows in the table
  incoming     bytea, -- of the rows of a staged fill
  generation   text not null, -- empty unless the producer is sending this type
  token        text not null, -- where the fill goes on
  filled       boolean not null,
  rows_filled  bigint not null,
  staged       boolean not null, -- mirror_staged has pages of it
  primary key (consumer, entity_type)
);

-- Rows that wait for the next cut, as outfeed.v1.Rows messages.
create table outfeed.mirror_staged (
  consumer    text not null,
  entity_type text not null,
  step        bigint not null,
  part        integer not null,
  page        bytea not null,
  primary key (consumer, entity_type, step, part)
);
alter table outfeed.mirror_staged alter column page set storage external;
