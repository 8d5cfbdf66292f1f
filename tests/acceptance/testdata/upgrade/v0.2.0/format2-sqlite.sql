PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE sales (id integer primary key, status text);
INSERT INTO sales VALUES(1,'paid');
INSERT INTO sales VALUES(2,'new');
INSERT INTO sales VALUES(4,'new');
CREATE TABLE mailed (id integer);
INSERT INTO mailed VALUES(1);
INSERT INTO mailed VALUES(3);
CREATE TABLE stock_items (id integer primary key, name text, cost integer);
INSERT INTO stock_items VALUES(1,'nut',3);
CREATE TABLE outfeed_migrations (set_name text, version integer, primary key (set_name, version));
INSERT INTO outfeed_migrations VALUES('consumer',1);
INSERT INTO outfeed_migrations VALUES('consumer',2);
INSERT INTO outfeed_migrations VALUES('consumer',3);
INSERT INTO outfeed_migrations VALUES('consumer',4);
INSERT INTO outfeed_migrations VALUES('consumer',5);
INSERT INTO outfeed_migrations VALUES('consumer',6);
INSERT INTO outfeed_migrations VALUES('consumer',7);
INSERT INTO outfeed_migrations VALUES('consumer',8);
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
CREATE TABLE outfeed_checkpoints (
  consumer text primary key,
  event_id integer not null,
  cursor   text not null,
  moved_at integer not null
);
INSERT INTO outfeed_checkpoints VALUES('hooks',1,'AfSe3NuQ_bQTAQGz94jFsK6h4QyIyem6t_2YAwEAl_Tnzw',1798712831147309);
INSERT INTO outfeed_checkpoints VALUES('mail',0,'shards:2',1798712831168000);
INSERT INTO outfeed_checkpoints VALUES('mail	0/2',0,'AfSe3NuQ_bQTAACz94jFsK6h4Qzg_Oq6t_2YAwcAEwo-aw',1798712831421813);
INSERT INTO outfeed_checkpoints VALUES('mail	1/2',7,'AfSe3NuQ_bQTBwez94jFsK6h4Qzg_Oq6t_2YAwcAm6keoA',1798712831536948);
INSERT INTO outfeed_checkpoints VALUES('copy',525455,'AfSe3NuQ_bQTkIkgkIkgld6j_4ii-bUFuNOKu7f9mAMA2pWJu7f9mAPgOBe3',1798712831692832);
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
INSERT INTO outfeed_dead_letters VALUES('mail',6,1798712831163000,'sale','1','updated','','',NULL,'{"actor":"u7","outfeed:changes":{"changed":[["status"]],"previous":"{\"status\":\"new\"}"}}','no mail for updates',2,1798712831536937,0,4);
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
INSERT INTO outfeed_purposes VALUES('hooks','{"types":["parcel"]}','',0,0,0);
INSERT INTO outfeed_purposes VALUES('refused','{"types":["sale"]}','',0,0,0);
INSERT INTO outfeed_purposes VALUES('mail','{"types":["sale"],"event_types":["created","updated"]}','',0,0,0);
INSERT INTO outfeed_purposes VALUES('copy','{"types":["sale"]}','',0,0,0);
CREATE TABLE outfeed_mirror_scopes (
  consumer text primary key,
  scope    text not null -- JSON
);
CREATE TABLE outfeed_rewinds (
  consumer text primary key,
  event_id integer not null,
  rewinds  integer not null
);
INSERT INTO outfeed_rewinds VALUES('hooks',1,0);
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
INSERT INTO outfeed_sink_states VALUES('refused',5,'','consumer "refused": resuming after id 5: id beyond the head: the starting id is 5 and the head is 1; is this another database, or a restored one?',1798712831158331,'','',0,0,0,0,0,0,0,0,0,0,0,'');
INSERT INTO outfeed_sink_states VALUES('hooks',0,NULL,'',0,'NUQLRRTPV7P6WVB5TRPHCWYU2M','running',1798712831695860,0,0,0,0,525456,0,0,9,0,0,'');
CREATE TABLE outfeed_mirror_states (
  consumer   text primary key,
  filter     text not null, -- its types and tenants, as JSON
  step       integer not null, -- counts its commits, which a fill makes without moving the checkpoint
  cursor     text not null, -- the checkpoint's; if that has another, somebody else has moved it
  cut_id     integer not null, -- the checkpoint at the last cut, which the tables show
  cut_cursor text not null, -- empty before the first cut
  as_of      integer not null -- Unix microseconds
);
INSERT INTO outfeed_mirror_states VALUES('copy','{"types":["sale"]}',3,'AfSe3NuQ_bQTkIkgkIkgld6j_4ii-bUFuNOKu7f9mAMA2pWJu7f9mAPgOBe3',525455,'AfSe3NuQ_bQTj4kgj4kgld6j_4ii-bUFoOSHu7f9mAMA2pWJu7f9mAN9PAf8',1798712831671923);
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
INSERT INTO outfeed_mirror_tables VALUES('copy','sale','','sale','"sale"',0,1,X'0a0473616c651210363035613335346364393166623166311a0673716c697465221a0a02696412141207494e544547455220ffffffffffffffffff01221b0a06737461747573121112045445585420ffffffffffffffffff012a0269643003',NULL,'605a354cd91fb1f1','r_QU-m4z',1,2,1);
CREATE TABLE outfeed_mirror_staged (
  consumer    text not null,
  entity_type text not null,
  step        integer not null,
  part        integer not null,
  page        blob not null,
  primary key (consumer, entity_type, step, part)
);
INSERT INTO outfeed_mirror_staged VALUES('copy','sale',3,0,X'0a0473616c651a0133');
CREATE TABLE outfeed_feed (
  id          integer primary key,
  pruned_head integer not null default 0, -- the head at the last pruning
  prunes      integer not null default 0,
  erasures    integer not null default 0,
  tracks      integer not null default 0
);
INSERT INTO outfeed_feed VALUES(10929046988197748,525455,1798712831658714,1,2);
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
INSERT INTO outfeed_events VALUES(1,1798712831141000,1798712831141000,'parcel','1','sent','1','application/json',X'7b226964223a2232222c226576656e7454797065223a2273656e74222c22656e7469747954797065223a2270617263656c222c22656e746974794964223a2231222c2274696d65223a22323032362d31322d33315431303a32373a31312e3033365a222c2274656e616e744964223a22227d','{"grpc.method":"outfeed.v1.EventService/subscribeEvents","grpc.partition":"default"}',NULL);
INSERT INTO outfeed_events VALUES(3,1798712831161000,1798712831161000,'stock_items','1','updated','',NULL,NULL,NULL,NULL);
INSERT INTO outfeed_events VALUES(4,1798712831162000,1798712831162000,'sale','1','created','',NULL,NULL,'{"actor":"u7"}',4);
INSERT INTO outfeed_events VALUES(5,1798712831162000,1798712831162000,'sale','3','created','',NULL,NULL,'{"actor":"u7"}',4);
INSERT INTO outfeed_events VALUES(6,1798712831163000,1798712831163000,'sale','1','updated','',NULL,NULL,'{"actor":"u7","outfeed:changes":{"previous":"{\"status\":\"new\"}","changed":[["status"]]}}',4);
INSERT INTO outfeed_events VALUES(7,1798712831164000,1798712831164000,'person','1','joined','',NULL,NULL,'{"outfeed.erased":null}',NULL);
INSERT INTO outfeed_events VALUES(525455,1798712831636000,1798712831636000,'person','1','erased','',NULL,NULL,'{"outfeed.erased":null}',NULL);
INSERT INTO outfeed_events VALUES(525456,1798712831683000,1798712831683000,'sale','3','deleted','',NULL,NULL,'{"outfeed:changes":{"previous":"{\"id\":3,\"status\":\"new\"}","changed":[]}}',NULL);
INSERT INTO outfeed_events VALUES(525457,1798712831736000,1798712831736000,'sale','2','created','',NULL,NULL,'{"actor":"u8"}',525457);
INSERT INTO outfeed_events VALUES(525458,1798712831737000,1798712831737000,'sale','4','created','',NULL,NULL,'{"actor":"u8"}',525457);
CREATE TABLE outfeed_epochs (
  n        integer primary key,
  token    integer not null,
  first_id integer not null,
  time     text not null default current_timestamp
, skipped integer not null default 0);
INSERT INTO outfeed_epochs VALUES(1,919444003049585587,1,'2026-12-31 10:27:11.085762',0);
INSERT INTO outfeed_epochs VALUES(2,390657651994324757,8,'2026-12-31 10:27:11.611216',525447);
CREATE TABLE outfeed_floors (
  entity_type text not null,
  tenant_id   text not null,
  compacted   integer not null, -- only tombstones were dropped
  id          integer not null,
  prunes      integer not null, -- outfeed_feed.prunes at the last drop
  primary key (entity_type, tenant_id, compacted)
);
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
INSERT INTO outfeed_tracks VALUES('sale','{"name":"","key":[{"name":"id","type":"rowid"}],"columns":[{"name":"id","type":"rowid"},{"name":"status","type":"text"}],"where":{"text":"status \u003c\u003e ''draft''","columns":[{"name":"status","type":"text"}],"sql":[{"text":"case"},{"text":" when ("},{"text":" ","column":1},{"text":" \u003c\u003e"},{"text":" ''draft''"},{"text":") then 1 else 0 end"}]},"changes":true,"unique":[[{"name":"id","collation":"BINARY"}]],"filtered":"sales"}',0,0,'finished',7766204904129201867,NULL,0,'',0,0,'{"table":{"name":"sales"},"holder":{"name":"sales"},"id":1,"columns":[{"name":"id","number":0,"type":"integer"},{"name":"status","number":1,"type":"text"}],"rest":"d14257d4eec5aeba","page":2,"text":"9a22bb4232598e75","anchor":51,"triggers":{"_before_insert":72,"_before_update":74,"_delete":78,"_insert":73,"_move":75,"_replace":77,"_update":76},"places":{"id":0,"status":1}}',2437150379,1,'["6ba17b648e81272e"]',NULL,'','');
INSERT INTO outfeed_tracks VALUES('stock_items','{"name":"stock_items","key":[{"name":"id","type":"rowid"}],"columns":[{"name":"id","type":"rowid"},{"name":"name","type":"text"}],"unique":[[{"name":"id","collation":"BINARY"}]]}',0,0,'finished',8665689110420250775,NULL,0,'',0,0,'{"table":{"name":"stock_items"},"holder":{"name":"stock_items"},"id":3,"columns":[{"name":"id","number":0,"type":"integer"},{"name":"name","number":1,"type":"text"},{"name":"cost","number":2,"type":"integer"}],"rest":"120d5bced887b6d5","page":4,"text":"aa20ba0bfd2069b9","anchor":51,"triggers":{"_before_insert":79,"_before_update":81,"_delete":85,"_insert":80,"_move":82,"_replace":84,"_update":83},"places":{"id":0,"name":1}}',4634036964,1,'["871e404da52d9b5f"]',NULL,'stock_*','{"name":"stock_items","id":3,"numbers":{"cost":2,"id":0,"name":1}}');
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
INSERT INTO outfeed_event_floors VALUES('stock_items','created','',1,2,1798712831658714);
CREATE TABLE outfeed_prune_marks (
  entity_type text not null,
  step        text not null,
  through     integer not null,
  primary key (entity_type, step)
);
INSERT INTO outfeed_prune_marks VALUES('stock_items','arrived',3);
INSERT INTO outfeed_prune_marks VALUES('stock_items','aged',3);
CREATE TABLE outfeed_last_erasures (
  entity_type text not null,
  tenant_id   text not null,
  id          integer not null,
  primary key (entity_type, tenant_id)
);
INSERT INTO outfeed_last_erasures VALUES('person','',525455);
CREATE TABLE outfeed_patterns (
  id       integer primary key check (id = 1),
  revision integer not null, -- rises with each change of asked or tables
  asked    text not null, -- the patterns
  tables   text not null, -- the host's tables as they were last seen, with what is private in them
  warnings text not null
);
INSERT INTO outfeed_patterns VALUES(1,2,'{"list":[{"tables":"stock_*","exclude":["stock_items.cost"]}],"schemas":[""],"requests":["7069e7e08fbb4d2d"]}','[{"name":"mailed","identity":"2 3","columns":[{"name":"id","number":0}],"outside":{"name":"mailed"}},{"name":"sales","identity":"1 2","columns":[{"name":"id","number":0},{"name":"status","number":1}],"private":[{"name":"sales"}],"outside":{"name":"sales"}},{"name":"stock_items","identity":"3 4","columns":[{"name":"id","number":0},{"name":"name","number":1},{"name":"cost","number":2,"private":[{"table":{"name":"stock_items"},"column":"cost"}]}]}]','[]');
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
INSERT INTO outfeed_source_offsets VALUES('upstream','default','2',1);
CREATE TABLE outfeed_source_leases (
  name    text primary key,
  holder  text not null,
  expires integer not null
);
CREATE TABLE outfeed_source_keys (
  digest  text primary key,
  expires integer not null
) without rowid;
CREATE TABLE outfeed_source_rejects (
  id        integer primary key,
  time      text not null default current_timestamp,
  source    text not null,
  partition text not null,
  cause     text not null,
  payload   blob
, entity_type text not null default '', entity_id text not null default '', event_type text not null default '', tenant_id text not null default '');
INSERT INTO outfeed_source_rejects VALUES(1,'2026-12-31 10:27:11','upstream','default','invalid event: TenantID has 440 bytes; the limit is 255',X'7b226964223a2231222c226576656e7454797065223a2273656e74222c22656e7469747954797065223a2270617263656c222c22656e746974794964223a22746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420746f6f206c6f6e6720666f7220612074656e616e7420222c2274696d65223a22323032362d31322d33315431303a32373a31312e3033365a222c2274656e616e744964223a22227d','parcel','too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant ','sent','too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant too long for a tenant ');
CREATE TABLE IF NOT EXISTS "sale" ("id" "integer", "status" "text", primary key ("id"));
INSERT INTO sale VALUES(1,'paid');
INSERT INTO sale VALUES(3,'new');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('outfeed_events',525458);
CREATE INDEX outfeed_dead_letters_to_retry on outfeed_dead_letters (consumer, event_id) where retry;
CREATE UNIQUE INDEX outfeed_purposes_target on outfeed_purposes (target) where target <> '';
CREATE INDEX outfeed_dead_letters_of_entity on outfeed_dead_letters (consumer, entity_type, entity_id);
CREATE VIEW outfeed_consumer_version as select 8 as version;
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
CREATE TRIGGER "outfeed_1f7101fe71011ba0_before_insert" before insert on "sales" begin
  delete from outfeed_collisions where entity_type = 'sale' and operation = 'insert';
  insert into outfeed_collisions select 'sale', 'insert', entities from (select (select json_group_array(json_array((cast(t."id" as text) || ''), '', iif(typeof(t."id") in ('integer', 'text'), t."id", null), ('[' || json_array('"id"', (json_quote(t."id")) || '', (t."id" is not new."id" collate binary)) || ',' || json_array('"status"', (json_quote(case typeof(t."status") when 'blob' then '\x' || lower(hex(t."status")) else t."status" || '' end)) || '', (t."status" is not new."status" collate binary)) || ']'))) from "sales" t where (t."id" = new."id" collate "BINARY") and t."id" is not null and (t."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(t."status" as text) <> 'draft') then 1 else 0 end)) and true) as entities from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as old, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as new, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as t limit 1) where entities <> '[]';
end;
CREATE TRIGGER "outfeed_1f7101fe71011ba0_insert" after insert on "sales" begin
  insert into outfeed_detailed_changes (entity_type, old_id, old_tenant, fields) select distinct 'sale', c.value ->> 0, c.value ->> 1, c.value ->> 3 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'sale' and n.operation = 'insert' and not (select coalesce((select 1 from "sales" t where t."id" = (c.value ->> 2) collate "BINARY" and t."id" is not null and (t."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(t."status" as text) <> 'draft') then 1 else 0 end)) and (cast(t."id" as text) || '') = c.value ->> 0 and '' = c.value ->> 1), 0) from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as new, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as t);
  insert into outfeed_detailed_changes select 'sale', (select c.value ->> 0 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'sale' and n.operation = 'insert' and c.value ->> 0 = (case when new."id" is not null and (new."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(new."status" as text) <> 'draft') then 1 else 0 end)) then (cast(new."id" as text) || '') end) and c.value ->> 1 = ''), '', (select (case when t."id" is not null and (t."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(t."status" as text) <> 'draft') then 1 else 0 end)) then (cast(t."id" as text) || '') end) from "sales" t where t."id" = new."id" collate "BINARY"), '', true, null, (select c.value ->> 3 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'sale' and n.operation = 'insert' and c.value ->> 0 = (case when new."id" is not null and (new."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(new."status" as text) <> 'draft') then 1 else 0 end)) then (cast(new."id" as text) || '') end) and c.value ->> 1 = '') from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as new, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as t;
  delete from outfeed_collisions where entity_type = 'sale' and operation = 'insert';
end;
CREATE TRIGGER "outfeed_1f7101fe71011ba0_before_update" before update of rowid, oid, _rowid_, "id" on "sales" begin
  delete from outfeed_collisions where entity_type = 'sale' and operation <> 'insert' and rowid <= (select rowid from outfeed_collisions where entity_type = 'sale' and operation <> 'insert' order by rowid desc limit 1 offset 16);
  insert into outfeed_collisions select 'sale', (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old), entities from (select (select json_group_array(json_array((cast(t."id" as text) || ''), '', iif(typeof(t."id") in ('integer', 'text'), t."id", null), ('[' || json_array('"id"', (json_quote(t."id")) || '', (t."id" is not new."id" collate binary)) || ',' || json_array('"status"', (json_quote(case typeof(t."status") when 'blob' then '\x' || lower(hex(t."status")) else t."status" || '' end)) || '', (t."status" is not new."status" collate binary)) || ']'))) from "sales" t where (t."id" = new."id" collate "BINARY") and t."id" is not null and (t."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(t."status" as text) <> 'draft') then 1 else 0 end)) and (cast(t."id" as text) || '') is not (cast(old."id" as text) || '')) as entities from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as old, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as new, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as t limit 1) where entities <> '[]';
end;
CREATE TRIGGER "outfeed_1f7101fe71011ba0_move" after update of rowid, oid, _rowid_, "id" on "sales" begin
  insert into outfeed_detailed_changes select 'sale', null, '', (select (case when t."id" is not null and (t."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(t."status" as text) <> 'draft') then 1 else 0 end)) then (cast(t."id" as text) || '') end) from "sales" t where t."id" = new."id" collate "BINARY"), '', true, null, null from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as old, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as new, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as t where (select not (old."id" is new."id" collate "BINARY"));
end;
CREATE TRIGGER "outfeed_1f7101fe71011ba0_update" after update of rowid, oid, _rowid_, "id", "status" on "sales" begin
  insert into outfeed_detailed_changes select 'sale', (select (case when old."id" is not null and (old."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(old."status" as text) <> 'draft') then 1 else 0 end)) then (cast(old."id" as text) || '') end)), '', (select (case when t."id" is not null and (t."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(t."status" as text) <> 'draft') then 1 else 0 end)) then (cast(t."id" as text) || '') end) from "sales" t where t."id" = old."id" collate "BINARY"), '', (select (old."id" is not new."id" collate binary or old."status" is not new."status" collate binary)), null, (select ('[' || json_array('"id"', (json_quote(old."id")) || '', (old."id" is not new."id" collate binary)) || ',' || json_array('"status"', (json_quote(case typeof(old."status") when 'blob' then '\x' || lower(hex(old."status")) else old."status" || '' end)) || '', (old."status" is not new."status" collate binary)) || ']')) from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as old, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as new, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as t where (select false or (old."id" is not new."id" collate binary or old."id" is not new."id" collate binary or old."status" is not new."status" collate binary or old."status" is not new."status" collate binary));
end;
CREATE TRIGGER "outfeed_1f7101fe71011ba0_replace" after update of rowid, oid, _rowid_, "id" on "sales" begin
  insert into outfeed_detailed_changes (entity_type, old_id, old_tenant, fields) select distinct 'sale', c.value ->> 0, c.value ->> 1, c.value ->> 3 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'sale' and n.operation = (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old) and not (select coalesce((select 1 from "sales" t where t."id" = (c.value ->> 2) collate "BINARY" and t."id" is not null and (t."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(t."status" as text) <> 'draft') then 1 else 0 end)) and (cast(t."id" as text) || '') = c.value ->> 0 and '' = c.value ->> 1), 0) from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as new, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as t);
  delete from outfeed_collisions where entity_type = 'sale' and operation = (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old);
end;
CREATE TRIGGER "outfeed_1f7101fe71011ba0_delete" after delete on "sales" begin
  insert into outfeed_detailed_changes select 'sale', (select (case when old."id" is not null and (old."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(old."status" as text) <> 'draft') then 1 else 0 end)) then (cast(old."id" as text) || '') end)), '', (select (case when t."id" is not null and (t."status" is not x'006f7574666565643a206c6f737400' and (case when ( cast(t."status" as text) <> 'draft') then 1 else 0 end)) then (cast(t."id" as text) || '') end) from "sales" t where t."id" = old."id" collate "BINARY"), '', false, null, (select ('[' || json_array('"id"', (json_quote(old."id")) || '', 1) || ',' || json_array('"status"', (json_quote(case typeof(old."status") when 'blob' then '\x' || lower(hex(old."status")) else old."status" || '' end)) || '', 1) || ']')) from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as old, (select null as "id", x'006f7574666565643a206c6f737400' as "status") as t;
  update outfeed_collisions set entities = (select json_group_array(json(value)) from json_each(entities) where value ->> 0 is not (select (select (cast(old."id" as text) || '')) from (select null as "id", x'006f7574666565643a206c6f737400' as "status") as old)) where entity_type = 'sale';
end;
CREATE TRIGGER "outfeed_65899b096e6a78a0_before_insert" before insert on "stock_items" begin
  delete from outfeed_collisions where entity_type = 'stock_items' and operation = 'insert';
  insert into outfeed_collisions select 'stock_items', 'insert', entities from (select (select json_group_array(json_array((cast(t."id" as text) || ''), '', iif(typeof(t."id") in ('integer', 'text'), t."id", null))) from "stock_items" t where (t."id" = new."id" collate "BINARY") and t."id" is not null and true) as entities from (select null as "id", null as "name") as old, (select null as "id", null as "name") as new, (select null as "id", null as "name") as t limit 1) where entities <> '[]';
end;
CREATE TRIGGER "outfeed_65899b096e6a78a0_insert" after insert on "stock_items" begin
  insert into outfeed_changes (entity_type, old_id, old_tenant) select distinct 'stock_items', c.value ->> 0, c.value ->> 1 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'stock_items' and n.operation = 'insert' and not (select coalesce((select 1 from "stock_items" t where t."id" = (c.value ->> 2) collate "BINARY" and t."id" is not null and (cast(t."id" as text) || '') = c.value ->> 0 and '' = c.value ->> 1), 0) from (select null as "id", null as "name") as new, (select null as "id", null as "name") as t);
  insert into outfeed_changes select 'stock_items', (select c.value ->> 0 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'stock_items' and n.operation = 'insert' and c.value ->> 0 = (case when new."id" is not null then (cast(new."id" as text) || '') end) and c.value ->> 1 = ''), '', (select (case when t."id" is not null then (cast(t."id" as text) || '') end) from "stock_items" t where t."id" = new."id" collate "BINARY"), '', true, null from (select null as "id", null as "name") as new, (select null as "id", null as "name") as t;
  delete from outfeed_collisions where entity_type = 'stock_items' and operation = 'insert';
end;
CREATE TRIGGER "outfeed_65899b096e6a78a0_before_update" before update of rowid, oid, _rowid_, "id" on "stock_items" begin
  delete from outfeed_collisions where entity_type = 'stock_items' and operation <> 'insert' and rowid <= (select rowid from outfeed_collisions where entity_type = 'stock_items' and operation <> 'insert' order by rowid desc limit 1 offset 16);
  insert into outfeed_collisions select 'stock_items', (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old), entities from (select (select json_group_array(json_array((cast(t."id" as text) || ''), '', iif(typeof(t."id") in ('integer', 'text'), t."id", null))) from "stock_items" t where (t."id" = new."id" collate "BINARY") and t."id" is not null and (cast(t."id" as text) || '') is not (cast(old."id" as text) || '')) as entities from (select null as "id", null as "name") as old, (select null as "id", null as "name") as new, (select null as "id", null as "name") as t limit 1) where entities <> '[]';
end;
CREATE TRIGGER "outfeed_65899b096e6a78a0_move" after update of rowid, oid, _rowid_, "id" on "stock_items" begin
  insert into outfeed_changes select 'stock_items', null, '', (select (case when t."id" is not null then (cast(t."id" as text) || '') end) from "stock_items" t where t."id" = new."id" collate "BINARY"), '', true, null from (select null as "id", null as "name") as old, (select null as "id", null as "name") as new, (select null as "id", null as "name") as t where (select not (old."id" is new."id" collate "BINARY"));
end;
CREATE TRIGGER "outfeed_65899b096e6a78a0_update" after update of rowid, oid, _rowid_, "id", "name" on "stock_items" begin
  insert into outfeed_changes select 'stock_items', (select (case when old."id" is not null then (cast(old."id" as text) || '') end)), '', (select (case when t."id" is not null then (cast(t."id" as text) || '') end) from "stock_items" t where t."id" = old."id" collate "BINARY"), '', (select (old."id" is not new."id" collate binary or old."name" is not new."name" collate binary)), null from (select null as "id", null as "name") as old, (select null as "id", null as "name") as new, (select null as "id", null as "name") as t where (select false or (old."id" is not new."id" collate binary or old."id" is not new."id" collate binary or old."name" is not new."name" collate binary));
end;
CREATE TRIGGER "outfeed_65899b096e6a78a0_replace" after update of rowid, oid, _rowid_, "id" on "stock_items" begin
  insert into outfeed_changes (entity_type, old_id, old_tenant) select distinct 'stock_items', c.value ->> 0, c.value ->> 1 from outfeed_collisions n, json_each(n.entities) c where n.entity_type = 'stock_items' and n.operation = (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old) and not (select coalesce((select 1 from "stock_items" t where t."id" = (c.value ->> 2) collate "BINARY" and t."id" is not null and (cast(t."id" as text) || '') = c.value ->> 0 and '' = c.value ->> 1), 0) from (select null as "id", null as "name") as new, (select null as "id", null as "name") as t);
  delete from outfeed_collisions where entity_type = 'stock_items' and operation = (select (select julianday('now') || ' ' || coalesce((cast(old."id" as text) || ''), '')) from (select null as "id") as old);
end;
CREATE TRIGGER "outfeed_65899b096e6a78a0_delete" after delete on "stock_items" begin
  insert into outfeed_changes select 'stock_items', (select (case when old."id" is not null then (cast(old."id" as text) || '') end)), '', (select (case when t."id" is not null then (cast(t."id" as text) || '') end) from "stock_items" t where t."id" = old."id" collate "BINARY"), '', false, null from (select null as "id", null as "name") as old, (select null as "id", null as "name") as t;
  update outfeed_collisions set entities = (select json_group_array(json(value)) from json_each(entities) where value ->> 0 is not (select (select (cast(old."id" as text) || '')) from (select null as "id", null as "name") as old)) where entity_type = 'stock_items';
end;
CREATE INDEX outfeed_source_keys_by_expiry on outfeed_source_keys (expires);
CREATE VIEW outfeed_sources_version as select 2 as version;
COMMIT;
