PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE users (id integer primary key, name text, org text, deleted_at timestamp);
INSERT INTO users VALUES(1,'Grace','acme',NULL);
INSERT INTO users VALUES(2,'Zoë','acme',NULL);
CREATE TABLE user_copies (id integer primary key, name text);
INSERT INTO user_copies VALUES(1,'Ada');
INSERT INTO user_copies VALUES(2,'Zoë');
CREATE TABLE outfeed_migrations (set_name text, version integer, primary key (set_name, version));
INSERT INTO outfeed_migrations VALUES('feed',1);
INSERT INTO outfeed_migrations VALUES('feed',2);
INSERT INTO outfeed_migrations VALUES('feed',3);
INSERT INTO outfeed_migrations VALUES('feed',4);
INSERT INTO outfeed_migrations VALUES('feed',5);
INSERT INTO outfeed_migrations VALUES('feed',6);
INSERT INTO outfeed_migrations VALUES('feed',7);
INSERT INTO outfeed_migrations VALUES('feed',8);
INSERT INTO outfeed_migrations VALUES('feed',9);
INSERT INTO outfeed_migrations VALUES('sources',1);
INSERT INTO outfeed_migrations VALUES('sources',2);
INSERT INTO outfeed_migrations VALUES('consumer',1);
INSERT INTO outfeed_migrations VALUES('consumer',2);
INSERT INTO outfeed_migrations VALUES('consumer',3);
INSERT INTO outfeed_migrations VALUES('consumer',4);
INSERT INTO outfeed_migrations VALUES('consumer',5);
INSERT INTO outfeed_migrations VALUES('consumer',6);
INSERT INTO outfeed_migrations VALUES('consumer',7);
INSERT INTO outfeed_migrations VALUES('consumer',8);
CREATE TABLE outfeed_feed (
  id          integer primary key,
  pruned_head integer not null default 0, -- the head at the last pruning
  prunes      integer not null default 0,
  erasures    integer not null default 0,
  tracks      integer not null default 0
);
INSERT INTO outfeed_feed VALUES(587337023284398133,5,1798712829833521,0,1);
CREATE TABLE outfeed_events (
  id           integer primary key autoincrement,
  time         integer not null,
  high_time    integer not null, -- the greatest time up to this id, so a time can be found by bisection
  entity_type  text not null,
  entity_id    text not null,
  event_type   text not null,
  tenant_id    text not null default '',
  content_type text,
  payload      blob,
  metadata     text -- a JSON object of strings
, transaction_id integer);
INSERT INTO outfeed_events VALUES(1,1798712829759000,1798712829759000,'user','1','snapshot','acme','application/json',X'7b226964223a312c226e616d65223a22416461227d',NULL,NULL);
INSERT INTO outfeed_events VALUES(3,1798712829766000,1798712829766000,'user','2','created','acme','application/json',X'7b226964223a322c226e616d65223a225a6fc3ab227d',NULL,NULL);
INSERT INTO outfeed_events VALUES(4,1798712829767000,1798712829767000,'file',replace('a''b\n','\n',char(10)),'stored','acme','application/octet-stream',X'00ff5c','{"origin":"Zürich"}',NULL);
INSERT INTO outfeed_events VALUES(5,1798712829786000,1798712829786000,'meter','01a2cba3-a759-7799-a061-e499825c255a','published','','application/json',X'7b226b6579223a20226669727374222c202272656164696e67223a20393030373139393235343734303939337d','{"grpc.attr.idempotency_key":"first","grpc.content_type":"application/json","grpc.method":"PublishStream","grpc.peer":"127.0.0.1:38176","grpc.stream":"meter"}',NULL);
INSERT INTO outfeed_events VALUES(6,1798712829944000,1798712829944000,'user','1','updated','acme','application/json',X'7b226964223a312c226e616d65223a224772616365227d',NULL,NULL);
INSERT INTO outfeed_events VALUES(7,1798712829945000,1798712829945000,'order','42','paid','',NULL,X'7b22746f74616c223a31327d','{"by":"card"}',NULL);
CREATE TABLE outfeed_epochs (
  n        integer primary key,
  token    integer not null,
  first_id integer not null,
  time     text not null default current_timestamp
, skipped integer not null default 0);
INSERT INTO outfeed_epochs VALUES(1,348465726171309174,1,'2026-12-31 10:27:09.688215',0);
INSERT INTO outfeed_epochs VALUES(2,144345359172653172,6,'2026-12-31 10:27:09.861041',0);
CREATE TABLE outfeed_floors (
  entity_type text not null,
  tenant_id   text not null,
  compacted   integer not null, -- only tombstones were dropped
  id          integer not null,
  prunes      integer not null, -- outfeed_feed.prunes at the last drop
  primary key (entity_type, tenant_id, compacted)
);
INSERT INTO outfeed_floors VALUES('session','',0,2,1798712829833521);
CREATE TABLE outfeed_tracks (
  entity_type text primary key,
  definition  text not null, -- JSON: the table, and the columns with their types
  history     integer not null,
  no_backfill integer not null,

  -- A backfill first checks the events up to an id for rows that have vanished, then reads the table.
  backfill    text not null, -- off, running or finished
  step        integer not null, -- random, and new with each change below: only one process can take a step
  check_until integer, -- null until the first step
  checked     integer not null default 0,
  last_key    text not null default '',
  rows_done   integer not null default 0,
  finished_at integer not null default 0
, fingerprint text, generation integer not null default 0, revision integer not null default 0, requests text not null default '[]', partitions text, pattern text not null default '', shape text not null default '');
INSERT INTO outfeed_tracks VALUES('user','{"name":"users","key":[{"name":"id","type":"rowid"}],"columns":[{"name":"id","type":"rowid"},{"name":"name","type":"text"}],"tenant":{"name":"org","type":"text"},"soft_delete":{"name":"deleted_at","kind":"time","type":"numeric"},"unique":[[{"name":"id","collation":"BINARY"}]]}',1,0,'finished',8849573396579036407,0,0,'n1',1,1,'{"table":{"name":"users"},"holder":{"name":"users"},"id":1,"columns":[{"name":"id","number":0,"type":"integer"},{"name":"name","number":1,"type":"text"},{"name":"org","number":2,"type":"text"},{"name":"deleted_at","number":3,"type":"timestamp"}],"rest":"b03f90bbb3eed126","page":2,"text":"8d2df1bcf5b125f9","anchor":24,"triggers":{"_before_insert":45,"_before_update":47,"_delete":51,"_insert":46,"_move":48,"_replace":50,"_update":49},"places":{"deleted_at":6,"id":0,"name":1,"org":5}}',3015047584,1,'["1db74b57bf305b0c"]',NULL,'','');
CREATE TABLE outfeed_gaps (entity_type text primary key, noted text);
CREATE TABLE outfeed_collisions (
  entity_type text not null,
  operation   text not null,
  entities    text not null
);
CREATE TABLE outfeed_reports (
  role    text not null,
  owner   text not null, -- the name of the caller's token
  name    text not null,
  session text not null,
  report  text not null, -- JSON
  seen    integer not null,
  expires integer not null, -- when the copy counts as gone, unless its server writes again
  primary key (role, owner, name, session)
);
CREATE TABLE outfeed_event_floors (
  entity_type text not null,
  event_type  text not null,
  tenant_id   text not null,
  compacted   integer not null, -- a newer event stands for each; otherwise they were dropped by age
  id          integer not null,
  prunes      integer not null, -- outfeed_feed.prunes at the last removal
  primary key (entity_type, event_type, tenant_id, compacted)
);
CREATE TABLE outfeed_prune_marks (
  entity_type text not null,
  step        text not null,
  through     integer not null,
  primary key (entity_type, step)
);
INSERT INTO outfeed_prune_marks VALUES('session','expired',2);
CREATE TABLE outfeed_last_erasures (
  entity_type text not null,
  tenant_id   text not null,
  id          integer not null,
  primary key (entity_type, tenant_id)
);
CREATE TABLE outfeed_patterns (
  id       integer primary key check (id = 1),
  revision integer not null, -- rises with each change of asked or tables
  asked    text not null, -- the patterns
  tables   text not null, -- the host's tables as they were last seen, with what is private in them
  warnings text not null
);
CREATE TABLE outfeed_annotations (
  n        integer primary key,
  after_id integer not null,
  metadata text not null
);
CREATE TABLE outfeed_source_offsets (
  source    text not null,
  partition text not null,
  position  text not null default '',
  commits   integer not null default 0,
  primary key (source, partition)
);
CREATE TABLE outfeed_source_leases (
  name    text primary key,
  holder  text not null,
  expires integer not null
);
CREATE TABLE outfeed_source_keys (
  digest  text primary key,
  expires integer not null
) without rowid;
INSERT INTO outfeed_source_keys VALUES('34c38bdc9f56e21a301aeae24584734d',1798799229784);
CREATE TABLE outfeed_source_rejects (
  id        integer primary key,
  time      text not null default current_timestamp,
  source    text not null,
  partition text not null,
  cause     text not null,
  payload   blob
, entity_type text not null default '', entity_id text not null default '', event_type text not null default '', tenant_id text not null default '');
CREATE TABLE outfeed_checkpoints (
  consumer text primary key,
  event_id integer not null,
  cursor   text not null,
  moved_at integer not null
);
INSERT INTO outfeed_checkpoints VALUES('copy',5,'AbWQteKS_aiTCAUF9sjbhrX3_-oEkO-Wurf9mAMAAI9gzzY',1798712829890083);
INSERT INTO outfeed_checkpoints VALUES('billing',5,'AbWQteKS_aiTCAUF9sjbhrX3_-oEkO-Wurf9mAMFAPIXO3M',1798712829796030);
CREATE TABLE outfeed_dead_letters (
  consumer     text not null,
  event_id     integer not null,
  time         integer not null,
  entity_type  text not null,
  entity_id    text not null,
  event_type   text not null,
  tenant_id    text not null,
  content_type text not null,
  payload      blob,
  metadata     text not null, -- a JSON object of strings, or null in JSON
  error        text not null,
  attempts     integer not null,
  failed_at    integer not null,
  retry        integer not null default false, transaction_id integer not null default 0, -- an operator has asked for another attempt
  primary key (consumer, event_id, time)
);
INSERT INTO outfeed_dead_letters VALUES('billing',4,1798712829767000,'file',replace('a''b\n','\n',char(10)),'stored','acme','application/octet-stream',X'00ff5c','{"origin":"Zürich"}','no price for files',1,1798712829795236,0,4);
CREATE TABLE outfeed_sink_leases (
  name    text primary key,
  holder  text not null,
  expires bigint not null
);
CREATE TABLE outfeed_mirror_unseen (
  consumer text not null,
  row_key  text not null,
  primary key (consumer, row_key)
) without rowid;
CREATE TABLE outfeed_purposes (
  consumer  text primary key,
  filter    text not null, -- JSON
  target    text not null, -- what this consumer alone may write to, such as a mirror's table, or empty
  challenge integer not null default 0, -- set by a consumer that would take over, and cleared by one that runs
  reset     integer not null default false, -- an operator has placed the checkpoint, so any filter may go on from it
  restart   integer not null default false -- the purpose has changed, and the resync has yet to begin
);
INSERT INTO outfeed_purposes VALUES('copy','{"types":["user"]}','table "user_copies"',0,0,0);
INSERT INTO outfeed_purposes VALUES('billing','{}','',0,0,0);
CREATE TABLE outfeed_mirror_scopes (
  consumer text primary key,
  scope    text not null -- JSON
);
CREATE TABLE outfeed_rewinds (
  consumer text primary key,
  event_id integer not null,
  rewinds  integer not null
);
CREATE TABLE outfeed_sink_states (
  sink               text primary key,
  -- A checkpoint that the feed has refused, unless stop_error is empty. The sink waits until it is moved.
  stop_id            integer not null,
  stop_cursor        text,
  stop_error         text not null,
  stop_at            integer not null,
  -- Its latest replay, unless replay_id is empty.
  replay_id          text not null,
  replay_state       text not null,
  replay_began       integer not null,
  replay_asked_after integer not null,
  replay_asked_since integer not null,
  replay_asked_until integer not null,
  replay_after       integer not null,
  replay_until       integer not null,
  replay_position    integer not null,
  replay_done        integer not null,
  replay_total       integer not null,
  replay_delivered   integer not null,
  replay_rejected    integer not null,
  replay_error       text not null
);
CREATE TABLE outfeed_mirror_states (
  consumer   text primary key,
  filter     text not null, -- its types and tenants, as JSON
  step       integer not null, -- counts its commits, which a fill makes without moving the checkpoint
  cursor     text not null, -- the checkpoint's; if that has another, somebody else has moved it
  cut_id     integer not null, -- the checkpoint at the last cut, which the tables show
  cut_cursor text not null, -- empty before the first cut
  as_of      integer not null -- Unix microseconds
);
INSERT INTO outfeed_mirror_states VALUES('copy','{"types":["user"]}',4,'AbWQteKS_aiTCAUF9sjbhrX3_-oEkO-Wurf9mAMAAI9gzzY',5,'AbWQteKS_aiTCAUF9sjbhrX3_-oEkO-Wurf9mAMAAI9gzzY',1798712829888629);
CREATE TABLE outfeed_mirror_tables (
  consumer     text not null,
  entity_type  text not null,
  table_schema text not null,
  table_name   text not null,
  table_key    text not null unique, -- one text for all spellings of the name
  named        integer not null, -- the user has named the table
  created      integer not null, -- the mirror has created it, and so may alter it
  shape        blob, -- of the rows in the table
  incoming     blob, -- of the rows of a staged fill
  generation   text not null, -- empty unless the producer is sending this type
  token        text not null, -- where the fill goes on
  filled       integer not null,
  rows_filled  integer not null,
  staged       integer not null, -- mirror_staged has pages of it
  primary key (consumer, entity_type)
);
INSERT INTO outfeed_mirror_tables VALUES('copy','user','','user_copies','"user_copies"',1,0,X'0a04757365721210373031373839373238656233643635341a0673716c697465221a0a02696412141207494e544547455220ffffffffffffffffff0122190a046e616d65121112045445585420ffffffffffffffffff012a0269643001',NULL,'701789728eb3d654','LnxbTm4x',1,1,0);
CREATE TABLE outfeed_mirror_staged (
  consumer    text not null,
  entity_type text not null,
  step        integer not null,
  part        integer not null,
  page        blob not null,
  primary key (consumer, entity_type, step, part)
);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('outfeed_events',7);
CREATE INDEX outfeed_events_by_type on outfeed_events (entity_type, id);
CREATE INDEX outfeed_events_by_entity on outfeed_events (entity_id, id);
CREATE INDEX outfeed_events_by_tenant on outfeed_events (tenant_id, id) where tenant_id <> '';
CREATE VIEW outfeed_pending as
select entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata from outfeed_events where false;
CREATE TRIGGER outfeed_number instead of insert on outfeed_pending begin
  insert into outfeed_events (time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  select now, max(now, coalesce((select high_time from outfeed_events order by id desc limit 1), 0)),
         new.entity_type, new.entity_id, new.event_type, coalesce(new.tenant_id, ''),
         new.content_type, cast(new.payload as blob), new.metadata
  from (select cast(round((julianday('now') - 2440587.5) * 86400000) as integer) * 1000 as now);
end;
CREATE INDEX outfeed_floors_by_id on outfeed_floors (id);
CREATE VIEW outfeed_changes (entity_type, old_id, old_tenant, new_id, new_tenant, changed, state) as
select null, null, null, null, null, null, null where false;
CREATE INDEX outfeed_event_floors_by_id on outfeed_event_floors (id);
CREATE TRIGGER outfeed_keep_definition before update of definition on outfeed_tracks
when old.fingerprint is not null and new.revision = old.revision begin
  select raise(abort, 'outfeed: the type is looked after by a newer version; upgrade this process');
end;
CREATE TRIGGER outfeed_keep_partitions before update of check_until on outfeed_tracks
when old.partitions is not null and new.check_until is null and new.revision = old.revision begin
  select raise(abort, 'outfeed: the type is looked after by a newer version; upgrade this process');
end;
CREATE TRIGGER outfeed_keep_gaps before insert on outfeed_gaps
when new.noted is null and exists (select 1 from outfeed_tracks where entity_type = new.entity_type and fingerprint is not null) begin
  select raise(ignore);
end;
CREATE TRIGGER outfeed_capture instead of insert on outfeed_changes begin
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
CREATE VIEW outfeed_detailed_changes (entity_type, old_id, old_tenant, new_id, new_tenant, changed, state, fields) as
select null, null, null, null, null, null, null, null where false;
CREATE TRIGGER outfeed_detail instead of insert on outfeed_detailed_changes begin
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
CREATE VIEW outfeed_feed_version as select 9 as version;
CREATE TRIGGER "outfeed_04f8996da763b7a9_before_insert" before insert on "users" begin
  delete from outfeed_collisions where entity_type = 'user' and operation = 'insert';
  insert into outfeed_collisions select 'user', 'insert', entities from (select (select json_group_array(json_array((cast(t."id" as text) || ''), substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535), iif(typeof(t."id") in ('integer', 'text'), t."id", null))) from "users" t where (t."id" = new."id" collate "BINARY") and t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') and true) as entities from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t limit 1) where entities <> '[]';
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_insert" after insert on "users" begin
  insert into outfeed_changes (entity_type, old_id, old_tenant) select distinct 'user', c.value ->> 0, c.value ->> 1 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'user' and n.operation = 'insert' and not (select coalesce((select 1 from "users" t where t."id" = (c.value ->> 2) collate "BINARY" and t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') and (cast(t."id" as text) || '') = c.value ->> 0 and substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535) = c.value ->> 1), 0) from (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t);
  insert into outfeed_changes select 'user', (select c.value ->> 0 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'user' and n.operation = 'insert' and c.value ->> 0 = (case when new."id" is not null and coalesce(cast(new."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(new."id" as text) || '') end) and c.value ->> 1 = substr(coalesce((case when typeof(new."org") = 'text' and not instr(cast(new."org" as blob), x'00') and (new."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select new."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then new."org" || '' when new."org" is not null then '\x' || lower(hex(new."org")) end), ''), 1, 65535)), (select substr(coalesce((case when typeof(new."org") = 'text' and not instr(cast(new."org" as blob), x'00') and (new."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select new."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then new."org" || '' when new."org" is not null then '\x' || lower(hex(new."org")) end), ''), 1, 65535)), (select (case when t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(t."id" as text) || '') end) from "users" t where t."id" = new."id" collate "BINARY"), (select substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535) from "users" t where t."id" = new."id" collate "BINARY"), true, (select ('{"id":' || (json_quote(t."id")) || ',"name":' || (json_quote(case typeof(t."name") when 'blob' then '\x' || lower(hex(t."name")) else t."name" || '' end)) || '}') from "users" t where t."id" = new."id" collate "BINARY") from (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t;
  delete from outfeed_collisions where entity_type = 'user' and operation = 'insert';
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_before_update" before update of rowid, oid, _rowid_, "id" on "users" begin
  delete from outfeed_collisions where entity_type = 'user' and operation <> 'insert' and rowid <= (select rowid from outfeed_collisions where entity_type = 'user' and operation <> 'insert' order by rowid desc limit 1 offset 16);
  insert into outfeed_collisions select 'user', (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old), entities from (select (select json_group_array(json_array((cast(t."id" as text) || ''), substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535), iif(typeof(t."id") in ('integer', 'text'), t."id", null))) from "users" t where (t."id" = new."id" collate "BINARY") and t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') and (cast(t."id" as text) || '') is not (cast(old."id" as text) || '')) as entities from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t limit 1) where entities <> '[]';
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_move" after update of rowid, oid, _rowid_, "id" on "users" begin
  insert into outfeed_changes select 'user', null, '', (select (case when t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(t."id" as text) || '') end) from "users" t where t."id" = new."id" collate "BINARY"), (select substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535) from "users" t where t."id" = new."id" collate "BINARY"), true, (select ('{"id":' || (json_quote(t."id")) || ',"name":' || (json_quote(case typeof(t."name") when 'blob' then '\x' || lower(hex(t."name")) else t."name" || '' end)) || '}') from "users" t where t."id" = new."id" collate "BINARY") from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t where (select not (old."id" is new."id" collate "BINARY"));
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_update" after update on "users" begin
  insert into outfeed_changes select 'user', (select (case when old."id" is not null and coalesce(cast(old."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(old."id" as text) || '') end)), (select substr(coalesce((case when typeof(old."org") = 'text' and not instr(cast(old."org" as blob), x'00') and (old."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select old."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then old."org" || '' when old."org" is not null then '\x' || lower(hex(old."org")) end), ''), 1, 65535)), (select (case when t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(t."id" as text) || '') end) from "users" t where t."id" = old."id" collate "BINARY"), (select substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535) from "users" t where t."id" = old."id" collate "BINARY"), (select (old."id" is not new."id" collate binary or old."name" is not new."name" collate binary)), (select ('{"id":' || (json_quote(t."id")) || ',"name":' || (json_quote(case typeof(t."name") when 'blob' then '\x' || lower(hex(t."name")) else t."name" || '' end)) || '}') from "users" t where t."id" = old."id" collate "BINARY") from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t where (select true or (old."id" is not new."id" collate binary or old."id" is not new."id" collate binary or old."name" is not new."name" collate binary or old."org" is not new."org" collate binary or old."deleted_at" is not new."deleted_at" collate binary));
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_replace" after update of rowid, oid, _rowid_, "id" on "users" begin
  insert into outfeed_changes (entity_type, old_id, old_tenant) select distinct 'user', c.value ->> 0, c.value ->> 1 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'user' and n.operation = (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old) and not (select coalesce((select 1 from "users" t where t."id" = (c.value ->> 2) collate "BINARY" and t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') and (cast(t."id" as text) || '') = c.value ->> 0 and substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535) = c.value ->> 1), 0) from (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t);
  delete from outfeed_collisions where entity_type = 'user' and operation = (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old);
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_delete" after delete on "users" begin
  insert into outfeed_changes select 'user', (select (case when old."id" is not null and coalesce(cast(old."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(old."id" as text) || '') end)), (select substr(coalesce((case when typeof(old."org") = 'text' and not instr(cast(old."org" as blob), x'00') and (old."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select old."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then old."org" || '' when old."org" is not null then '\x' || lower(hex(old."org")) end), ''), 1, 65535)), (select (case when t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(t."id" as text) || '') end) from "users" t where t."id" = old."id" collate "BINARY"), (select substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535) from "users" t where t."id" = old."id" collate "BINARY"), false, (select ('{"id":' || (json_quote(t."id")) || ',"name":' || (json_quote(case typeof(t."name") when 'blob' then '\x' || lower(hex(t."name")) else t."name" || '' end)) || '}') from "users" t where t."id" = old."id" collate "BINARY") from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as t;
  update outfeed_collisions set entities = (select json_group_array(json(value)) from json_each(entities) where value ->> 0 is not (select (select (cast(old."id" as text) || '')) from (select null as "deleted_at", null as "id", null as "name", null as "org") as old)) where entity_type = 'user';
end;
CREATE INDEX outfeed_source_keys_by_expiry on outfeed_source_keys (expires);
CREATE VIEW outfeed_sources_version as select 2 as version;
CREATE INDEX outfeed_dead_letters_to_retry on outfeed_dead_letters (consumer, event_id) where retry;
CREATE UNIQUE INDEX outfeed_purposes_target on outfeed_purposes (target) where target <> '';
CREATE INDEX outfeed_dead_letters_of_entity on outfeed_dead_letters (consumer, entity_type, entity_id);
CREATE VIEW outfeed_consumer_version as select 8 as version;
COMMIT;
