package mirror

import (
	"context"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

type sqlite struct{}

// The values of column.base on SQLite. All but a rowid can also hold a blob.
const (
	affinityRowID   = "rowid"   // integers only
	affinityText    = "text"    // no numbers
	affinityNumeric = "numeric" // no text that looks like a number
	affinityNone    = "any"
)

func (sqlite) locate(ctx context.Context, q sqldb.Querier, name string) (tableName, error) {
	found, err := sqldb.Column[string](ctx, q, `select name from sqlite_master where name = ?1 and type <> 'trigger'`, name)
	if len(found) == 0 {
		return tableName{}, err
	}
	return tableName{name: name}, err
}

func (sqlite) columns(ctx context.Context, q sqldb.Querier, name tableName) ([]column, error) {
	const find = `select type = 'table' and rootpage > 0 from sqlite_master where name = ?1 collate nocase and type <> 'trigger'`
	isTable, err := sqldb.Column[bool](ctx, q, find, name.name)
	if err != nil || len(isTable) == 0 {
		return nil, err
	}
	if !isTable[0] {
		return nil, errNoTable
	}
	// The one primary key without an index is the rowid under another name.
	const query = `select name, pk, lower(type), "notnull", dflt_value is not null, hidden > 1,
		case when pk > 0 and not exists (select 1 from pragma_index_list(?1) where origin = 'pk') then 'rowid' else '' end
		from pragma_table_xinfo(?1) order by cid`
	fields := func(c *column) []any {
		return []any{&c.name, &c.keyPlace, &c.declared, &c.notNull, &c.hasDefault, &c.generated, &c.base}
	}
	columns, err := sqldb.All(ctx, q, fields, query, name.name)
	for i := range columns {
		c := &columns[i]
		if c.base != affinityRowID {
			c.base = affinityOf(c.declared)
		}
		c.array = strings.HasSuffix(c.declared, "[]")
		if strings.HasPrefix(c.declared, "json") {
			c.kind = kindJSON
		}
	}
	return columns, err
}

func affinityOf(declared string) string {
	switch {
	case containsAny(declared, "int"):
		return affinityNumeric
	case containsAny(declared, "char", "clob", "text"):
		return affinityText
	case declared == "", declared == "any", containsAny(declared, "blob"):
		return affinityNone
	}
	return affinityNumeric
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// SQLite cannot drop a constraint, so only an index has a remedy.
const sqliteObstacles = `
select 'has a foreign key to table ' || "table", '' from pragma_foreign_key_list(?1) where seq = 0
union all
select 'has a foreign key of table ' || m.name || ' pointing at it', '' from sqlite_master m, pragma_foreign_key_list(m.name) f
where m.type = 'table' and f."table" = ?1 collate nocase and f.seq = 0 and f.on_delete not in ('CASCADE', 'SET NULL')
union all
select 'has the second unique constraint ' || l.name || coalesce(' on ' || (select group_concat(name, ', ') from pragma_index_info(l.name)), ''),
  case l.origin when 'c' then printf('drop index "%w"', l.name) else '' end
from pragma_index_list(?1) l where l."unique" and l.origin <> 'pk'`

func (sqlite) obstacles(ctx context.Context, q sqldb.Querier, name tableName) ([]obstacle, error) {
	return sqldb.All(ctx, q, func(o *obstacle) []any { return []any{&o.what, &o.remedy} }, sqliteObstacles, name.name)
}

func (sqlite) triggers(ctx context.Context, q sqldb.Querier, name tableName) ([]trigger, error) {
	const query = `select name, name from sqlite_master where type = 'trigger' and tbl_name = ?1 collate nocase`
	return sqldb.All(ctx, q, func(g *trigger) []any { return []any{&g.name, &g.function} }, query, name.name)
}
