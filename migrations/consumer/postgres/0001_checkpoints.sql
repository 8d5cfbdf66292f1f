-- Every event up to event_id is handled. Without a cursor, the consumer resumes from the bare id.
create table outfeed.checkpoints (
  consumer text primary key,
  event_id bigint not null,
  cursor   text not null,
  moved_at timestamptz not null
);

-- Events that a consumer gave up on. A restore reuses ids, so the time is part of the key.
create table outfeed.dead_letters (
  consumer     text not null,
  event_id     bigint not null,
  time         timestamptz not null,
  entity_type  text not null,
  entity_id    text not null,
  event_type   text not null,
  tenant_id    text not null,
  content_type text not null,
  payload      bytea,
  metadata     text not null, -- a JSON object of strings, or null in JSON
  error        text not null,
  attempts     integer not null,
  failed_at    timestamptz not null,
  retry        boolean not null default false, -- an operator has asked for another attempt
  primary key (consumer, event_id, time)
);
create index dead_letters_to_retry on outfeed.dead_letters (consumer, event_id) where retry;
