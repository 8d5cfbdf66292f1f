-- Each service has a database of its own.
create database shop;
create database shop_copy;
create database tenants;
create database i18n;

-- The shop stands for a program in any language. It only writes its table, which `outfeed serve` publishes and
-- `outfeed mirror` copies.
\connect shop
create table orders (
  id     bigint generated always as identity primary key,
  tenant text not null,
  status text not null default 'open',
  total  numeric(12, 2) not null
);
insert into orders (tenant, total) values ('acme', 12.50), ('globex', 99.00);
