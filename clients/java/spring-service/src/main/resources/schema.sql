create table if not exists orders (id bigint primary key, total numeric not null);
create table if not exists totals (id bigint primary key, total numeric not null);
