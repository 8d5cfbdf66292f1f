-- Where each partition of a pull source resumes. commits counts its transactions, so that a replica
-- can tell whether a commit that went unanswered took effect.
create table outfeed_source_offsets (
  source    text not null,
  partition text not null,
  position  text not null default '',
  commits   integer not null default 0,
  primary key (source, partition)
);

-- Times named expires are Unix milliseconds by the database's clock.
create table outfeed_source_leases (
  name    text primary key,
  holder  text not null,
  expires integer not null
);

-- Digests of idempotency and deduplication keys.
create table outfeed_source_keys (
  digest  text primary key,
  expires integer not null
) without rowid;
create index outfeed_source_keys_by_expiry on outfeed_source_keys (expires);

-- What a pull source received and the feed could not take.
create table outfeed_source_rejects (
  id        integer primary key,
  time      text not null default current_timestamp,
  source    text not null,
  partition text not null,
  cause     text not null,
  payload   blob
);
