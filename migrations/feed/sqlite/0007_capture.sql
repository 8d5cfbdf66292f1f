-- Turns a row's change into events. An id is null where the row is absent or soft-deleted. In place
-- of true, changed can be the metadata for the "updated" or "deleted" of the old entity.
--
-- A change does not show what a BEFORE trigger of the host's wrote to the same row. That write has an
-- event of its own, whose time is now, since time stands still during a statement. So the events here
-- also undo whatever that one says and the change does not.
drop trigger outfeed_capture;
create trigger outfeed_capture instead of insert on outfeed_changes begin
  insert into outfeed_pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  with nested as (
    select * from (
      select id, time, entity_type, event_type, tenant_id from outfeed_events
      where entity_id = coalesce(new.old_id, new.new_id) order by id desc limit 8
    )
    where entity_type = new.entity_type and event_type in ('created', 'updated', 'deleted')
      and time = cast(round((julianday('now') - 2440587.5) * 86400000) as integer) * 1000
    order by id desc limit 1
  ), change as (
    select new.old_id is new.new_id and new.old_tenant is new.new_tenant as same,
           length(cast(new.state as blob)) <= 2097152 as kept, n.*
    from (select 1) left join nested n
  )
  select new.entity_type,
         substr(case step when 1 then coalesce(new.old_id, new.new_id) when 2 then new.old_id else new.new_id end, 1, 65535),
         case when step < 3 then 'deleted' when same then 'updated' else 'created' end,
         case step when 1 then c.tenant_id when 2 then new.old_tenant else new.new_tenant end,
         case when step = 3 and kept then 'application/json' end,
         case when step = 3 and kept then new.state end,
         case when typeof(new.changed) = 'text' and step = 2 + same then new.changed
              when step = 3 and not kept then '{"payload_omitted":"too_large"}' end
  from change c cross join (select column1 as step from (values (1), (2), (3)))
  where case step
    when 1 then c.event_type <> 'deleted' and c.tenant_id <> ''
      and (new.old_id is null or c.tenant_id <> new.old_tenant) and (new.new_id is null or c.tenant_id <> new.new_tenant)
    when 2 then new.old_id is not null and not same
    else new.new_id is not null and (new.changed <> 0 or not same or c.event_type = 'deleted' or c.tenant_id <> new.new_tenant
      or kept and (select payload from outfeed_events where id = c.id) <> cast(new.state as blob))
  end;
end;
