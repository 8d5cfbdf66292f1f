-- What each checkpoint is for. A checkpoint without a row here takes the purpose of its next consumer.
create table outfeed_purposes (
  consumer  text primary key,
  filter    text not null, -- JSON
  target    text not null, -- what this consumer alone may write to, such as a mirror's table, or empty
  challenge integer not null default 0, -- set by a consumer that would take over, and cleared by one that runs
  reset     integer not null default false, -- an operator has placed the checkpoint, so any filter may go on from it
  restart   integer not null default false -- the purpose has changed, and the resync has yet to begin
);
create unique index outfeed_purposes_target on outfeed_purposes (target) where target <> '';

-- The producer's side of what a mirror copies: the key, and the tenants of its token.
create table outfeed_mirror_scopes (
  consumer text primary key,
  scope    text not null -- JSON
);

-- 0 stands for the event's own id.
alter table outfeed_dead_letters add column transaction_id integer not null default 0;
