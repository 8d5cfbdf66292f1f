-- Is outfeed_changes for a type that is tracked with its changes. fields is a JSON array with an element for
-- each published column of the old row: its name as JSON, its value as JSON, and whether it has changed.
-- The old values are kept up to 1 MiB, and up to 2 MiB with the payload.
create view outfeed_detailed_changes (entity_type, old_id, old_tenant, new_id, new_tenant, changed, state, fields) as
select null, null, null, null, null, null, null, null where false;

create trigger outfeed_detail instead of insert on outfeed_detailed_changes begin
  insert into outfeed_changes
  select new.entity_type, new.old_id, new.old_tenant, new.new_id, new.new_tenant,
         case when new.old_id is null or same and not new.changed then new.changed else
           iif(same and state_bytes > 2097152, '{"payload_omitted":"too_large",', '{')
           || iif(length(cast(previous as blob)) > iif(same and state_bytes between 1048576 and 2097152, 2097152 - state_bytes, 1048576),
                  '"previous_omitted":"too_large","outfeed:changes":{', '"outfeed:changes":{"previous":' || json_quote(previous) || ',')
           || '"changed":[' || iif(same, names, '') || ']}}'
         end,
         new.state
  from (
    select new.old_id is new.new_id and new.old_tenant is new.new_tenant as same, length(cast(new.state as blob)) as state_bytes,
           coalesce(group_concat('[' || (value ->> 0) || ']'), '') as names,
           '{' || coalesce(group_concat((value ->> 0) || ':' || (value ->> 1)), '') || '}' as previous
    from json_each(new.fields) where value ->> 2 or new.old_id is not new.new_id or new.old_tenant is not new.new_tenant
  );
end;
