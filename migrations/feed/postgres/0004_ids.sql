-- Ids that are never reused, and the pass that hands them out.

-- An epoch owns the ids from first_id, which is one above the head before it, and leaves out this many of them.
alter table outfeed.epochs add column skipped bigint not null default 0;

-- The id of the next event. Whatever numbers events begins here, under the numbering lock.
create function outfeed.id_after(head bigint) returns bigint language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return greatest(head + 1, (select e.first_id + e.skipped from outfeed.epochs e order by e.n desc limit 1));
end $$;

-- Gives ids to the pending rows that have committed, and holds the numbering lock until the caller
-- commits. The caller must be READ COMMITTED and must commit synchronously.
--
-- Transactions go in the order of their last rows, so one that had committed before another's row was
-- written comes first. Rows with the entity type "*" are annotations, and get no id.
--
-- The delete is what makes this correct. The snapshot of the caller's last pass only narrows the
-- search to transactions that have ended since, so that dead rows are not read again. Transaction ids
-- mean nothing across epochs: with another epoch, or no snapshot, all of pending is searched.
--
-- A null force_epoch asks only for the epoch that is due, if any. Nothing is numbered, and no snapshot returned.
create or replace function outfeed.pass(
  known_epoch bigint, known_head bigint, known_snapshot pg_snapshot, force_epoch boolean,
  out feed bigint, out epoch bigint, out head bigint, out stamp bigint,
  out prunes bigint, out erasures bigint, out tracks bigint, out snapshot pg_snapshot
) language plpgsql set enable_seqscan = off set enable_sort = off set work_mem = '32MB' set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
  sweep boolean;
  low   xid8 := '0';
  high  xid8 := '9223372036854775807';
  ended xid8[] := '{}';
  added bigint;
  began timestamptz;
  next_id bigint;
  high_time_before timestamptz;
begin
  if current_setting('transaction_isolation') <> 'read committed' then
    raise 'outfeed: a pass must run in a READ COMMITTED transaction';
  end if;
  if current_setting('transaction_timeout', true) <> '0' then -- PostgreSQL 17 and later
    perform set_config('transaction_timeout', '0', true);
  end if;
  perform pg_advisory_xact_lock(1869968486, 'outfeed.events'::regclass::oid::integer);
  snapshot := pg_current_snapshot();
  select * into feed, epoch, head, stamp, prunes, erasures, tracks from outfeed.tip();

  -- The last test catches a machine that was reverted with its memory, under a caller that was not.
  if force_epoch or coalesce(epoch, 0) = 0 or epoch = known_epoch and
      (head < known_head or pg_snapshot_xmax(snapshot) < pg_snapshot_xmax(known_snapshot)) then
    -- A restore adds each table's primary key after its rows. Numbering before that would reuse ids.
    if feed is null or exists (
      select from pg_class c
      where c.relnamespace = (select relnamespace from pg_class where oid = 'outfeed.events'::regclass)
        and c.relname in ('feed', 'pending', 'events', 'epochs', 'server', 'floors')
        and not exists (select from pg_index i where i.indrelid = c.oid and i.indisprimary)
    ) then
      raise object_not_in_prerequisite_state using message = 'outfeed: the outbox tables are incomplete; is a restore running?';
    end if;

    began := clock_timestamp();
    if exists (select from outfeed.epochs) then
      -- A feed numbers fewer than one event a microsecond, so no history that a restore lost has got this
      -- far. The bound keeps a wild clock from taking ids past what a JSON number holds.
      select least(max(e.first_id + e.skipped + greatest(extract(epoch from began - e.time) * 1000000, 0)), 4503599627370496)
      into next_id from outfeed.epochs e;
      if known_head > head and exists (select from outfeed.epochs e where e.token = known_epoch) then
        next_id := greatest(next_id, known_head + 2); -- the clock may have been reverted too
      end if;
    else
      -- Not before now, or the copies of a template would all be one feed.
      update outfeed.feed f set id = outfeed.random_token() returning f.id into feed;
    end if;
    epoch := outfeed.random_token();
    insert into outfeed.epochs (n, token, first_id, skipped, time)
    select coalesce(max(n), 0) + 1, epoch, head + 1, greatest(next_id - head - 1, 0), began from outfeed.epochs;
    delete from outfeed.server;
    insert into outfeed.server values (epoch, pg_postmaster_start_time(), pg_relation_filepath('outfeed.events'));
  end if;

  if force_epoch is null then
    snapshot := null;
    return;
  end if;

  sweep := known_snapshot is null or epoch is distinct from known_epoch;
  if not sweep then
    low := pg_snapshot_xmax(known_snapshot);
    high := pg_snapshot_xmax(snapshot);
    ended := array(select x from pg_snapshot_xip(known_snapshot) x where pg_visible_in_snapshot(x, snapshot));
  end if;

  if sweep or low < high or cardinality(ended) > 0 then
    select e.high_time into high_time_before from outfeed.events e order by e.id desc limit 1;
    next_id := outfeed.id_after(head);
    -- Only the transactions are sorted. The index has each one's rows in order, and the lateral join keeps that.
    with due as not materialized (
      -- A row that a restore copied in can have the xid of a later transaction here.
      select p.*, age(p.xmin) > age(p.xid::xid) as copied from outfeed.pending p
    ), transactions as (
      select d.xid, d.copied, max(d.seq) as last_seq, (count(*) filter (where d.entity_type <> '*'))::integer as size
      -- With OR, a plan made for a small table would read the whole index for the sake of its order.
      from (select * from due where xid >= low and xid < high union all select * from due where xid = any (ended)) d
      group by d.xid, d.copied having sweep or pg_visible_in_snapshot(d.xid, snapshot)
    ), placed as (
      select t.xid, t.copied, t.last_seq, next_id + sum(t.size) over (order by t.last_seq rows unbounded preceding) - t.size as first_id
      from transactions t order by t.last_seq
    ), numbered as (
      select t.first_id, r.*,
             next_id - 1 + count(*) filter (where r.entity_type <> '*') over w as id,
             max(r.time) over w as high_time,
             -- The latest annotation, after its transaction's place and its own.
             max(lpad(t.last_seq::text, 20) || lpad(r.seq::text, 20) || r.metadata collate "C") filter (where r.entity_type = '*') over w as annotation,
             t.last_seq
      from placed t cross join lateral (select * from due d where d.xid = t.xid and d.copied = t.copied order by d.seq) r
      window w as (rows unbounded preceding)
    ), removed as (
      delete from outfeed.pending p
      where (p.xid >= low and p.xid < high or p.xid = any (ended)) and (sweep or pg_visible_in_snapshot(p.xid, snapshot))
    )
    insert into outfeed.events (id, transaction_id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
    select n.id, n.first_id, n.time, greatest(high_time_before, n.high_time),
           n.entity_type, n.entity_id, n.event_type, n.tenant_id, n.content_type, n.payload,
           case when left(n.annotation, 20)::bigint = n.last_seq then outfeed.annotated(n.metadata, substr(n.annotation, 41)) else n.metadata end
    from numbered n where n.entity_type <> '*';
    get diagnostics added = row_count;
    if added > 0 then
      select e.id, extract(epoch from e.high_time) * 1000000 into head, stamp
      from outfeed.events e order by e.id desc limit 1;
    end if;
  end if;
end $$;
