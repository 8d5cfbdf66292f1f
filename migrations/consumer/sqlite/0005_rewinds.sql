-- How far each NATS or webhook sink last came, and how often its checkpoint has been found behind that.
create table outfeed_rewinds (
  consumer text primary key,
  event_id integer not null,
  rewinds  integer not null
);
