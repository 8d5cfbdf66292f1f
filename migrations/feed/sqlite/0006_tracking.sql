-- JSON: the schema as it was when the type was last found in order.
alter table outfeed_tracks add column fingerprint text;
-- Rises with each gap: a copy made before may be wrong.
alter table outfeed_tracks add column generation integer not null default 0;
-- Rises with each change of the definition or the fingerprint.
alter table outfeed_tracks add column revision integer not null default 0;
-- JSON: digests of the definitions asked for, oldest first.
alter table outfeed_tracks add column requests text not null default '[]';
-- '[]' for a backfill that only looks for vanished rows, and otherwise null.
alter table outfeed_tracks add column partitions text;

-- 'broken', or 'counted' once the gap has raised the generation.
alter table outfeed_gaps add column noted text;

-- A process that knows no fingerprints must leave a type that has one to the others. Its refit would
-- look like a gap and drop what it does not know of the definition, and it takes a renamed column for a
-- gap at every check. The error rolls back its DDL too.
create trigger outfeed_keep_definition before update of definition on outfeed_tracks
when old.fingerprint is not null and new.revision = old.revision begin
  select raise(abort, 'outfeed: the type is looked after by a newer version; upgrade this process');
end;

create trigger outfeed_keep_partitions before update of check_until on outfeed_tracks
when old.partitions is not null and new.check_until is null and new.revision = old.revision begin
  select raise(abort, 'outfeed: the type is looked after by a newer version; upgrade this process');
end;

create trigger outfeed_keep_gaps before insert on outfeed_gaps
when new.noted is null and exists (select 1 from outfeed_tracks where entity_type = new.entity_type and fingerprint is not null) begin
  select raise(ignore);
end;

-- The pattern that tracks the type, if one does, and as JSON the table and the columns from which it chose.
alter table outfeed_tracks add column pattern text not null default '';
alter table outfeed_tracks add column shape text not null default '';

-- At most one row. Its other columns are JSON.
create table outfeed_patterns (
  id       integer primary key check (id = 1),
  revision integer not null, -- rises with each change of asked or tables
  asked    text not null, -- the patterns
  tables   text not null, -- the host's tables as they were last seen, with what is private in them
  warnings text not null
);
