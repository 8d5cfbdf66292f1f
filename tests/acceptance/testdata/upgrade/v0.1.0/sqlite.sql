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
INSERT INTO outfeed_migrations VALUES('sources',1);
INSERT INTO outfeed_migrations VALUES('consumer',1);
INSERT INTO outfeed_migrations VALUES('consumer',2);
INSERT INTO outfeed_migrations VALUES('consumer',3);
CREATE TABLE outfeed_feed (
  id          integer primary key,
  pruned_head integer not null default 0, -- the head at the last pruning
  prunes      integer not null default 0,
  erasures    integer not null default 0,
  tracks      integer not null default 0
);
INSERT INTO outfeed_feed VALUES(260704755017318847,5,1798221298446679,0,1);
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
);
INSERT INTO outfeed_events VALUES(1,1798221298241000,1798221298241000,'user','1','snapshot','acme','application/json',X'7b226964223a312c226e616d65223a22416461227d',NULL);
INSERT INTO outfeed_events VALUES(3,1798221298270000,1798221298270000,'user','2','created','acme','application/json',X'7b226964223a322c226e616d65223a225a6fc3ab227d',NULL);
INSERT INTO outfeed_events VALUES(4,1798221298272000,1798221298272000,'file',replace('a''b\n','\n',char(10)),'stored','acme','application/octet-stream',X'00ff5c','{"origin":"Zürich"}');
INSERT INTO outfeed_events VALUES(5,1798221298340000,1798221298340000,'meter','01a2ae57-7aa2-774b-aee0-d93b7db08af3','published','','application/json',X'7b226b6579223a20226669727374222c202272656164696e67223a20393030373139393235343734303939337d','{"grpc.attr.idempotency_key":"first","grpc.content_type":"application/json","grpc.method":"PublishStream","grpc.peer":"127.0.0.1:57440","grpc.stream":"meter"}');
INSERT INTO outfeed_events VALUES(6,1798221298663000,1798221298663000,'user','1','updated','acme','application/json',X'7b226964223a312c226e616d65223a224772616365227d',NULL);
INSERT INTO outfeed_events VALUES(7,1798221298664000,1798221298664000,'order','42','paid','',NULL,X'7b22746f74616c223a31327d','{"by":"card"}');
CREATE TABLE outfeed_epochs (
  n        integer primary key,
  token    integer not null,
  first_id integer not null,
  time     text not null default current_timestamp
);
INSERT INTO outfeed_epochs VALUES(1,213857929216565496,1,'2026-12-25 17:54:58');
INSERT INTO outfeed_epochs VALUES(2,443263332994388892,1,'2026-12-25 17:54:58');
INSERT INTO outfeed_epochs VALUES(3,659861721166560794,6,'2026-12-25 17:54:58');
CREATE TABLE outfeed_floors (
  entity_type text not null,
  tenant_id   text not null,
  compacted   integer not null, -- only tombstones were dropped
  id          integer not null,
  prunes      integer not null, -- outfeed_feed.prunes at the last drop
  primary key (entity_type, tenant_id, compacted)
);
INSERT INTO outfeed_floors VALUES('session','',0,2,1798221298446679);
CREATE TABLE outfeed_prune_marks (
  entity_type text not null,
  step        text not null,
  id          integer not null,
  primary key (entity_type, step)
);
INSERT INTO outfeed_prune_marks VALUES('session','expired',2);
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
);
INSERT INTO outfeed_tracks VALUES('user','{"name":"users","key":[{"name":"id","type":"rowid"}],"columns":[{"name":"id","type":"rowid"},{"name":"name","type":"text"}],"tenant":{"name":"org","type":"text"},"soft_delete":{"name":"deleted_at","kind":"time","type":"numeric"},"unique":[[{"name":"id","collation":"BINARY"}]]}',1,0,'finished',7997704617133942626,0,0,'n1',1,1);
CREATE TABLE outfeed_gaps (entity_type text primary key);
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
INSERT INTO outfeed_reports VALUES('consumer','','billing','62Z5EGL6ECE4GJRU4C7EXCL3KE','{"checkpoint":5,"moved":"2026-12-25T17:54:58.361925943Z","subscribed":false}',1798221298365,1798221298365);
INSERT INTO outfeed_reports VALUES('connector','source','ingest','NEYKKTYBUGZJAWXMA4CLFGYA4X','{"id":"ingest","kind":"grpc","state":"running","since":"2026-12-25T17:54:58.538532833Z"}',1798221298646,1798221298646);
INSERT INTO outfeed_reports VALUES('connector','sink','copy','MAYVL23SN3DAUPSJVPIJ6ZMZYY','{"id":"copy","kind":"mirror","state":"running","since":"2026-12-25T17:54:58.538543443Z","checkpoint":3,"head":5}',1798221298646,1798221298646);
INSERT INTO outfeed_reports VALUES('consumer','','copy','EUSJ3QXBC27NQYRV653VLO3LLE','{"types":["user"],"checkpoint":5,"moved":"2026-12-25T17:54:58.647770758Z","subscribed":false}',1798221298651,1798221298651);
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
INSERT INTO outfeed_source_keys VALUES('34c38bdc9f56e21a301aeae24584734d',1798307698338);
CREATE TABLE outfeed_source_rejects (
  id        integer primary key,
  time      text not null default current_timestamp,
  source    text not null,
  partition text not null,
  cause     text not null,
  payload   blob
);
CREATE TABLE outfeed_checkpoints (
  consumer text primary key,
  event_id integer not null,
  cursor   text not null,
  moved_at integer not null
);
INSERT INTO outfeed_checkpoints VALUES('copy',5,'Ab-DwND-so3PAwUFnKfYiPK0spMGoKHcrZDvmAMAAAwPrzA',1798221298540329);
INSERT INTO outfeed_checkpoints VALUES('billing',5,'Ab-DwND-so3PAwUFnKfYiPK0spMGoKHcrZDvmAMFAHF4W3U',1798221298360413);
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
  retry        integer not null default false, -- an operator has asked for another attempt
  primary key (consumer, event_id, time)
);
INSERT INTO outfeed_dead_letters VALUES('billing',4,1798221298272000,'file',replace('a''b\n','\n',char(10)),'stored','acme','application/octet-stream',X'00ff5c','{"origin":"Zürich"}','no price for files',1,1798221298359183,0);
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
CREATE TRIGGER outfeed_capture instead of insert on outfeed_changes begin
  insert into outfeed_pending (entity_type, entity_id, event_type, tenant_id)
  select new.entity_type, substr(new.old_id, 1, 65535), 'deleted', new.old_tenant
  where new.old_id is not null and (new.old_id is not new.new_id or new.old_tenant is not new.new_tenant);

  insert into outfeed_pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
  select new.entity_type, substr(new.new_id, 1, 65535), case when same then 'updated' else 'created' end, new.new_tenant,
         case when kept then 'application/json' end, case when kept then new.state end,
         case when not kept then '{"payload_omitted":"too_large"}' end
  from (select new.old_id is new.new_id and new.old_tenant is new.new_tenant as same,
               length(cast(new.state as blob)) <= 2097152 as kept)
  where new.new_id is not null and (new.changed or not same);
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_before_insert" before insert on "users" begin
  delete from outfeed_collisions where entity_type = 'user' and operation = 'insert';
  insert into outfeed_collisions select 'user', 'insert', entities from (select (select json_group_array(json_array((cast(t."id" as text) || ''), substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535))) from "users" t where (t."id" = new."id" collate "BINARY" or t."id" = -1) and t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false')) as entities from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t limit 1) where entities <> '[]';
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_insert" after insert on "users" begin
  insert into outfeed_changes (entity_type, old_id, old_tenant) select 'user', c.value ->> 0, c.value ->> 1 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'user' and n.operation = 'insert' and not (select exists (select 1 from "users" t where (t."id" = new."id" collate "BINARY" or t."id" = -1) and t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') and (cast(t."id" as text) || '') = c.value ->> 0 and substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535) = c.value ->> 1) from (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t);
  insert into outfeed_changes select 'user', (select (select c.value ->> 0 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'user' and n.operation = 'insert' and c.value ->> 0 = (case when new."id" is not null and coalesce(cast(new."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(new."id" as text) || '') end) and c.value ->> 1 = substr(coalesce((case when typeof(new."org") = 'text' and not instr(cast(new."org" as blob), x'00') and (new."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select new."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then new."org" || '' when new."org" is not null then '\x' || lower(hex(new."org")) end), ''), 1, 65535))), (select substr(coalesce((case when typeof(new."org") = 'text' and not instr(cast(new."org" as blob), x'00') and (new."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select new."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then new."org" || '' when new."org" is not null then '\x' || lower(hex(new."org")) end), ''), 1, 65535)), (select (case when new."id" is not null and coalesce(cast(new."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(new."id" as text) || '') end)), (select substr(coalesce((case when typeof(new."org") = 'text' and not instr(cast(new."org" as blob), x'00') and (new."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select new."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then new."org" || '' when new."org" is not null then '\x' || lower(hex(new."org")) end), ''), 1, 65535)), (select true), (select ('{"id":' || (json_quote(new."id")) || ',"name":' || (json_quote(case typeof(new."name") when 'blob' then '\x' || lower(hex(new."name")) else new."name" || '' end)) || '}')) from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new;
  delete from outfeed_collisions where entity_type = 'user' and operation = 'insert';
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_before_update" before update on "users" begin
  delete from outfeed_collisions where entity_type = 'user' and operation = 'update';
  insert into outfeed_collisions select 'user', 'update', entities from (select (select json_group_array(json_array((cast(t."id" as text) || ''), substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535))) from "users" t where (t."id" = new."id" collate "BINARY" or t."id" = -1) and t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') and (cast(t."id" as text) || '') is not (cast(old."id" as text) || '')) as entities from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t limit 1) where entities <> '[]';
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_update" after update on "users" begin
  insert into outfeed_changes (entity_type, old_id, old_tenant) select 'user', c.value ->> 0, c.value ->> 1 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'user' and n.operation = 'update' and not (select exists (select 1 from "users" t where (t."id" = new."id" collate "BINARY" or t."id" = -1) and t."id" is not null and coalesce(cast(t."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') and (cast(t."id" as text) || '') = c.value ->> 0 and substr(coalesce((case when typeof(t."org") = 'text' and not instr(cast(t."org" as blob), x'00') and (t."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select t."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then t."org" || '' when t."org" is not null then '\x' || lower(hex(t."org")) end), ''), 1, 65535) = c.value ->> 1) from (select null as "deleted_at", null as "id", null as "name", null as "org") as new, (select null as "deleted_at", null as "id", null as "name", null as "org") as t);
  insert into outfeed_changes select 'user', (select (case when old."id" is not null and coalesce(cast(old."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(old."id" as text) || '') end)), (select substr(coalesce((case when typeof(old."org") = 'text' and not instr(cast(old."org" as blob), x'00') and (old."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select old."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then old."org" || '' when old."org" is not null then '\x' || lower(hex(old."org")) end), ''), 1, 65535)), (select (case when new."id" is not null and coalesce(cast(new."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(new."id" as text) || '') end)), (select substr(coalesce((case when typeof(new."org") = 'text' and not instr(cast(new."org" as blob), x'00') and (new."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select new."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then new."org" || '' when new."org" is not null then '\x' || lower(hex(new."org")) end), ''), 1, 65535)), (select (old."id" is not new."id" collate binary or old."name" is not new."name" collate binary)), (select ('{"id":' || (json_quote(new."id")) || ',"name":' || (json_quote(case typeof(new."name") when 'blob' then '\x' || lower(hex(new."name")) else new."name" || '' end)) || '}')) from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new;
  delete from outfeed_collisions where entity_type = 'user' and operation = 'update';
end;
CREATE TRIGGER "outfeed_04f8996da763b7a9_delete" after delete on "users" begin
  insert into outfeed_changes select 'user', (select (case when old."id" is not null and coalesce(cast(old."deleted_at" as text), '0') in ('0', '0.0', '-0.0', 'false') then (cast(old."id" as text) || '') end)), (select substr(coalesce((case when typeof(old."org") = 'text' and not instr(cast(old."org" as blob), x'00') and (old."org" not glob '*[^ -~]*' or not exists (with recursive chars (rest) as (select old."org" union all select substr(rest, 2) from chars where length(rest) > 1) select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1)))) then old."org" || '' when old."org" is not null then '\x' || lower(hex(old."org")) end), ''), 1, 65535)), (select null), (select null), (select true), (select null) from (select null as "deleted_at", null as "id", null as "name", null as "org") as old, (select null as "deleted_at", null as "id", null as "name", null as "org") as new;
  update outfeed_collisions set entities = (select json_group_array(json(value)) from json_each(entities) where value ->> 0 is not (select (select (cast(old."id" as text) || '')) from (select null as "deleted_at", null as "id", null as "name", null as "org") as old)) where entity_type = 'user';
end;
CREATE INDEX outfeed_source_keys_by_expiry on outfeed_source_keys (expires);
CREATE INDEX outfeed_dead_letters_to_retry on outfeed_dead_letters (consumer, event_id) where retry;
COMMIT;
