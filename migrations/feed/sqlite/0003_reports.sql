-- What consumers, connections, sources and sinks last said of themselves: a row for each running copy,
-- and one for the last copy that has gone. Times are Unix milliseconds by the database's clock.
create table outfeed_reports (
  role    text not null,
  owner   text not null, -- the name of the caller's token
  name    text not null,
  session text not null,
  report  text not null, -- JSON
  seen    integer not null,
  expires integer not null, -- when the copy counts as gone, unless its server writes again
  primary key (role, owner, name, session)
);
