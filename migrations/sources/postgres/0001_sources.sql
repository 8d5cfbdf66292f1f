-- Where each partition of a pull source resumes. commits counts its transactions, so that a replica
-- can tell whether a commit that went unanswered took effect.
create table outfeed.source_offsets (
  source    text not null,
  partition text not null,
  position  text not null default '',
  commits   bigint not null default 0,
  primary key (source, partition)
);

-- Times named expires are Unix milliseconds by the database's clock.
create table outfeed.source_leases (
  name    text primary key,
  holder  text not null,
  expires bigint not null
);

-- Digests of idempotency and deduplication keys.
create table outfeed.source_keys (
  digest  text collate "C" primary key,
  expires bigint not null
);
create index source_keys_by_expiry on outfeed.source_keys (expires);

-- What a pull source received and the feed could not take.
create table outfeed.source_rejects (
  id        bigint generated always as identity primary key,
  time      timestamptz not null default now(),
  source    text not null,
  partition text not null,
  cause     text not null,
  payload   bytea
);
