package store

const findTablesPostgres = `select n.nspname::text,
		has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select') and has_table_privilege(c.oid, 'update')
	from pg_catalog.pg_class c
	join pg_catalog.pg_namespace n on n.oid = c.relnamespace
	join pg_catalog.pg_attribute a on a.attrelid = c.oid
	where c.relkind = 'r' and c.relname = $1 and a.attname = $2
	order by 1`
