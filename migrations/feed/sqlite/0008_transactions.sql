-- Transactions, and the annotations that their events share.

-- The id of the transaction's first event. Null stands for the event's own.
alter table outfeed_events add column transaction_id integer;

-- SQLite tells no trigger where a transaction ends, so whoever begins one marks its events before the
-- commit. Until then, the first row here says where it began, and each later one holds an annotation
-- with all those before it. No row is committed.
create table outfeed_annotations (
  n        integer primary key,
  after_id integer not null,
  metadata text not null
);
