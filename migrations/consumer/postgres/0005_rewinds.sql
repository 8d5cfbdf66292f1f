-- How far each NATS or webhook sink last came, and how often its checkpoint has been found behind that.
create table outfeed.rewinds (
  consumer text primary key,
  event_id bigint not null,
  rewinds  bigint not null
);
