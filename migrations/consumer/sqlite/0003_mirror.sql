-- The rows that a mirror's table held when a resync began, and that the replay has not met since.
create table outfeed_mirror_unseen (
  consumer text not null,
  row_key  text not null,
  primary key (consumer, row_key)
) without rowid;
