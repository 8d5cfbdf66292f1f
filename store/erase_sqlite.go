package store

// A schema is the prefix of its tables' names.
const findTablesSQLite = `select substr(m.name, 1, length(m.name) - length($1) - 1), true
	from sqlite_master m
	where m.type = 'table' and m.name glob '?*_' || $1
		and exists (select 1 from pragma_table_info(m.name) c where c.name = $2)
	order by 1`
