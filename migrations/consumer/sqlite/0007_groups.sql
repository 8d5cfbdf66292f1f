-- The copies of a consumer work together as the PostgreSQL file of this name describes, with these differences.
-- Table names begin with outfeed_, and moved_at is in microseconds since 1970. NOW is:
--
--   cast((julianday('now') - 2440587.5) * 86400000 as integer)
--
-- The checkpoint moves first in the handler's transaction, which then holds the one write lock. FENCE is:
--
--   (select holder from outfeed_sink_leases where name = KEY and holder = HOLDER) is not null

-- An erased event drops its entity's dead letters: those with its tenant and a lower event_id.
create index outfeed_dead_letters_of_entity on outfeed_dead_letters (consumer, entity_type, entity_id);
