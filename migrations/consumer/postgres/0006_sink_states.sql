-- What holds for a sink on every replica, and after a restart. Times are microseconds since 1970.
create table outfeed.sink_states (
  sink               text primary key,
  -- A checkpoint that the feed has refused, unless stop_error is empty. The sink waits until it is moved.
  stop_id            bigint not null,
  stop_cursor        text,
  stop_error         text not null,
  stop_at            bigint not null,
  -- Its latest replay, unless replay_id is empty.
  replay_id          text not null,
  replay_state       text not null,
  replay_began       bigint not null,
  replay_asked_after bigint not null,
  replay_asked_since bigint not null,
  replay_asked_until bigint not null,
  replay_after       bigint not null,
  replay_until       bigint not null,
  replay_position    bigint not null,
  replay_done        bigint not null,
  replay_total       bigint not null,
  replay_delivered   bigint not null,
  replay_rejected    bigint not null,
  replay_error       text not null
);
