-- Which replica of the binary delivers for each sink, and until when, in milliseconds since 1970.
create table outfeed_sink_leases (
  name    text primary key,
  holder  text not null,
  expires bigint not null
);
