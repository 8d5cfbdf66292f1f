-- What holds for a sink on every replica, and after a restart. Times are microseconds since 1970.
create table outfeed_sink_states (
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
