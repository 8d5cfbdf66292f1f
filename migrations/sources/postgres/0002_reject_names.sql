-- Whose data a reject holds, as far as the source could tell, so that erasure finds it.
alter table outfeed.source_rejects
  add column entity_type text not null default '',
  add column entity_id   text not null default '',
  add column event_type  text not null default '',
  add column tenant_id   text not null default '';
