-- What a change replaced, and the conditions that choose a table's rows.

-- The metadata of a captured event that has changes. changed lists the columns as ["a"],["b"]. previous is
-- a JSON object, or null if it could not be computed. It is kept up to 1 MiB, and up to 2 MiB with the payload.
create function outfeed.change_metadata(changed text, previous text, history boolean, state text) returns text language sql stable as $$
  select case when not history or octet_length(state) <= 2097152 then '{'
              when state is null then '{"payload_omitted":"unreadable",'
              else '{"payload_omitted":"too_large",' end
      || case when previous is null then '"previous_omitted":"unreadable","outfeed:changes":{'
              when octet_length(previous) > least(1048576, case when octet_length(state) <= 2097152 then 2097152 - octet_length(state) end)
                then '"previous_omitted":"too_large","outfeed:changes":{'
              else '"outfeed:changes":{"previous":' || to_json(previous)::text || ',' end
      || '"changed":[' || changed || ']}}'
$$;

-- Plans one query without running it, and returns what is wrong with it, if anything.
create function outfeed.refusal_of(query text, out code text, out message text) language plpgsql as $$
declare
  probe refcursor;
begin
  open probe no scroll for execute query;
  close probe;
exception when syntax_error_or_access_rule_violation or data_exception or feature_not_supported or invalid_schema_name then
  code := sqlstate;
  message := sqlerrm;
end $$;

-- Returns a condition on a row as SQL that means the same on any search path, or what is wrong with it.
-- columns is a select list with the row's names and types. In the result, the column in place N of that list
-- is "marker N". The server judges the condition as the expression of an index, on a table that is rolled
-- back. A read-only transaction only parses it, and returns no SQL.
create function outfeed.compile_condition(
  relation name, columns text, condition text, marker text, out compiled text, out code text, out message text
) language plpgsql set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' set standard_conforming_strings = on as $$
declare
  form    text;
  scratch regclass;
  made    pg_catalog.pg_index;
  used    record;
begin
  -- Only a whole expression fits both kinds of brackets.
  foreach form in array array[E'(%s\n)', E'array[%s\n] is null'] loop
    select * into code, message
    from outfeed.refusal_of(format('select from (select %s offset 0) %I where ' || form, columns, relation, condition));
    if code is not null then
      return;
    end if;
  end loop;
  if current_setting('transaction_read_only')::boolean then
    return;
  end if;

  execute format('create temporary table %I as select %s with no data', relation, columns);
  scratch := format('pg_temp.%I', relation);
  execute format(E'create index on %s (((%s\n) is true))', scratch, condition);
  select * into made from pg_catalog.pg_index i where i.indrelid = scratch;
  if made.indexprs::text like '%:varattno 0 %' then
    raise wrong_object_type using message = 'it uses the whole row; name the columns';
  end if;
  for used in
    select distinct a.attnum, a.attname from pg_catalog.pg_depend d
    join pg_catalog.pg_attribute a on a.attrelid = d.refobjid and a.attnum = d.refobjsubid
    where d.classid = 'pg_catalog.pg_class'::regclass and d.objid = made.indexrelid and d.refobjid = scratch
  loop
    execute format('alter table %s rename %I to %I', scratch, used.attname, marker || ' ' || used.attnum);
  end loop;
  perform set_config('search_path', 'pg_catalog', true);
  compiled := pg_get_expr(made.indexprs, scratch);
  raise sqlstate 'OF000';
exception
  when sqlstate 'OF000' then
    null;
  when syntax_error_or_access_rule_violation or data_exception or feature_not_supported then
    code := sqlstate;
    message := sqlerrm;
end $$;
