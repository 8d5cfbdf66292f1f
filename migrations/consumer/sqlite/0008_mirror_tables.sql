-- How far each mirror of tracked types has come.
create table outfeed_mirror_states (
  consumer   text primary key,
  filter     text not null, -- its types and tenants, as JSON
  step       integer not null, -- counts its commits, which a fill makes without moving the checkpoint
  cursor     text not null, -- the checkpoint's; if that has another, somebody else has moved it
  cut_id     integer not null, -- the checkpoint at the last cut, which the tables show
  cut_cursor text not null, -- empty before the first cut
  as_of      integer not null -- Unix microseconds
);

-- The table of each type that a mirror copies. Shapes are outfeed.v1.Table messages.
create table outfeed_mirror_tables (
  consumer     text not null,
  entity_type  text not null,
  table_schema text not null,
  table_name   text not null,
  table_key    text not null unique, -- one text for all spellings of the name
  named        integer not null, -- the user has named the table
  created      integer not null, -- the mirror has created it, and so may alter it
  shape        blob, -- of the rows in the table
  incoming     blob, -- of the rows of a staged fill
  generation   text not null, -- empty unless the producer is sending this type
  token        text not null, -- where the fill goes on
  filled       integer not null,
  rows_filled  integer not null,
  staged       integer not null, -- mirror_staged has pages of it
  primary key (consumer, entity_type)
);

-- Rows that wait for the next cut, as outfeed.v1.Rows messages.
create table outfeed_mirror_staged (
  consumer    text not null,
  entity_type text not null,
  step        integer not null,
  part        integer not null,
  page        blob not null,
  primary key (consumer, entity_type, step, part)
);
