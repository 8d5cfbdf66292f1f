-- Ids that are never reused.

-- An epoch owns the ids from first_id, which is one above the head before it, and leaves out this many of them.
alter table outfeed_epochs add column skipped integer not null default 0;

-- A feed that is unused has no epoch. The first one draws its id.
delete from outfeed_epochs
where (select count(*) from outfeed_epochs) = 1 and not exists (select 1 from sqlite_sequence where name = 'outfeed_events');
