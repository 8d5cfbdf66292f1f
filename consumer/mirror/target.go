package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// target is the mirror's table, and what the producer says of the type that fills it.
type target struct {
	*table.Table
	columns []column
	// index finds a column by name, and key holds the key's columns in the order of an entity id.
	index map[string]int
	key   []int
	// listed says that the producer knows the type, and tracking is nil unless triggers produce it.
	listed   bool
	tracking *pb.Tracking
	// visibleTenants are those of the mirror's token, or none if it sees all.
	visibleTenants []string
}

// claimed is the table as a [consumer.Traits.Target]: one text for all of its names.
func (t *target) claimed() string { return "table " + t.Quoted() }

type column struct {
	table.Column
	isKey, notNull, hasDefault, generated bool
	// form is "record" or "json" on PostgreSQL, and the declared type on SQLite.
	form string
}

const (
	postgresColumns = `
with recursive types (attnum, oid) as (
  select attnum, atttypid from pg_catalog.pg_attribute where attrelid = $1::text::regclass and attnum > 0 and not attisdropped
  union all
  select s.attnum, case t.typtype when 'd' then t.typbasetype else t.typelem end
  from types s join pg_catalog.pg_type t on t.oid = s.oid where t.typtype = 'd' or t.typcategory = 'A' and t.typelem <> 0
)
select a.attname, a.attnotnull, a.atthasdef or a.attidentity <> '' or bool_or(t.typdefault is not null), a.attgenerated <> '',
  max(case when t.typtype = 'c' then 'record' when t.oid in ('json'::regtype, 'jsonb'::regtype) then 'json' else '' end)
from types s join pg_catalog.pg_type t on t.oid = s.oid
join pg_catalog.pg_attribute a on a.attrelid = $1::text::regclass and a.attnum = s.attnum
group by a.attname, a.attnotnull, a.atthasdef, a.attidentity, a.attgenerated`

	sqliteColumns = `select name, "notnull", dflt_value is not null, hidden > 1, lower(type) from pragma_table_xinfo(?1)`

	// A key that points at the table is let be if deleting a row cannot fail on it.
	postgresConstraints = `
with tables (oid) as (select $1::text::regclass union select relid from pg_catalog.pg_partition_tree($1::text::regclass))
select format('the foreign key %I', conname) from pg_catalog.pg_constraint
where contype = 'f' and conrelid in (table tables)
union all
select format('the foreign key %I of table %s pointing at it', conname, conrelid::regclass) from pg_catalog.pg_constraint
where contype = 'f' and confrelid in (table tables) and confdeltype not in ('c', 'n')
union all
select format('the %s constraint %s', case when indisunique then 'second unique' else 'exclusion' end, indexrelid::regclass)
from pg_catalog.pg_index where indrelid in (table tables) and (indisunique or indisexclusion) and not indisprimary`

	sqliteConstraints = `
select 'a foreign key to table ' || "table" from pragma_foreign_key_list(?1)
union all
select 'a foreign key of table ' || m.name || ' pointing at it' from sqlite_master m, pragma_foreign_key_list(m.name) f
where m.type = 'table' and f."table" = ?1 collate nocase and f.on_delete not in ('CASCADE', 'SET NULL')
union all
select 'the second unique constraint ' || l.name || coalesce(' on ' || (select group_concat(name, ', ') from pragma_index_info(l.name)), '')
from pragma_index_list(?1) l where l."unique" and l.origin <> 'pk'`
)

// describeTable returns a permanent error for a table that cannot be a mirror.
func describeTable(ctx context.Context, db sqldb.DB, name string) (t *target, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		t, err = loadTarget(ctx, db, name)
		return err
	})
	if errors.Is(err, table.ErrInvalid) {
		return nil, consumer.Permanent(fmt.Errorf("the mirror's table: %v", err))
	}
	return t, err
}

func loadTarget(ctx context.Context, db sqldb.DB, name string) (*target, error) {
	names, err := table.AllColumns(ctx, db, name)
	if err != nil {
		return nil, err
	}
	t := &target{index: map[string]int{}}
	if t.Table, err = table.Describe(ctx, db.Pool, db.Dialect, table.Definition{Name: name, Columns: names}); err != nil {
		return nil, err
	}
	name = db.Pick(t.Quoted(), t.Name)
	forbidden, err := sqldb.Column[string](ctx, db.Pool, db.Pick(postgresConstraints, sqliteConstraints), name)
	if err != nil {
		return nil, err
	}
	if len(forbidden) > 0 {
		return nil, table.Problemf("%q has %s; drop it, since rows arrive in an order that could violate it for ever", t, forbidden[0])
	}
	fields := func(c *column) []any { return []any{&c.Name, &c.notNull, &c.hasDefault, &c.generated, &c.form} }
	details, err := sqldb.All(ctx, db.Pool, fields, db.Pick(postgresColumns, sqliteColumns), name)
	if err != nil {
		return nil, err
	}
	for i, described := range t.Columns {
		j := slices.IndexFunc(details, func(c column) bool { return c.Name == described.Name })
		if j < 0 {
			return nil, fmt.Errorf("table %q is being altered", t)
		}
		c := details[j]
		c.Column, c.isKey = described, slices.Contains(t.Key, described)
		t.columns, t.index[c.Name] = append(t.columns, c), i
	}
	t.orderKey(table.Names(t.Key))
	return t, nil
}

func (t *target) orderKey(names []string) {
	t.key, t.Key = nil, nil
	for _, name := range names {
		t.key, t.Key = append(t.key, t.index[name]), append(t.Key, t.Columns[t.index[name]])
	}
}

// adopt checks that the table can hold a type, which is nil if the producer does not list it.
func (t *target) adopt(described *pb.EntityType) error {
	if t.listed, t.tracking = described != nil, described.GetTracking(); t.tracking == nil {
		return nil
	}
	refuse := func(format string, args ...any) error {
		return consumer.Permanent(fmt.Errorf("table %q cannot mirror type %q: %s", t, described.GetName(), fmt.Sprintf(format, args...)))
	}
	key, published := t.tracking.GetKeyColumns(), t.tracking.GetColumns()
	missing := slices.DeleteFunc(slices.Clone(published), func(name string) bool { _, has := t.index[name]; return has })
	if len(missing) > 0 {
		return refuse("it lacks the published columns %q", missing)
	}
	if own := table.Names(t.Key); !slices.Equal(slices.Sorted(slices.Values(own)), slices.Sorted(slices.Values(key))) {
		return refuse("its primary key is %q, and must be the producer's, %q", own, key)
	}
	for _, c := range t.columns {
		if c.notNull && !c.hasDefault && !c.generated && !c.isKey && !slices.Contains(published, c.Name) {
			return refuse("its column %q is not published, so it needs a default or must allow NULL", c.Name)
		}
	}
	t.orderKey(key)
	return nil
}
