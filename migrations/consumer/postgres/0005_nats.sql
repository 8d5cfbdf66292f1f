-- How far each NATS sink last came, and how often its checkpoint has been found behind that.
create table outfeed.nats_rewinds (
  consumer text primary key,
  event_id bigint not null,
  rewinds  bigint not null
);
