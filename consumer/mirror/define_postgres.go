package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// home passes over Outfeed's own schema, which comes first on the search path of a role with its name.
func (postgres) home(ctx context.Context, q sqldb.Querier, ownSchema string) (schema string, err error) {
	const query = `select coalesce((array_remove(current_schemas(false)::text[], $1::text))[1], 'public')`
	err = q.QueryRowContext(ctx, query, ownSchema).Scan(&schema)
	return schema, err
}

func (postgres) fold(name string) string { return name }

// postgresNameBytes is the length at which PostgreSQL cuts a name.
const postgresNameBytes = 63

func (postgres) badTableName(name, _ string) string {
	if len(name) > postgresNameBytes {
		return fmt.Sprintf("is longer than PostgreSQL's %d bytes", postgresNameBytes)
	}
	return ""
}

func (p postgres) badColumnName(name string) string {
	if slices.Contains([]string{"tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"}, name) {
		return "is that of a system column"
	}
	return p.badTableName(name, "")
}

// postgresType finds a type in its own schema or else on the search path. The row type of a table and the
// types that stand for this database's objects only share their names with the producer's.
const postgresType = `
select pg_catalog.format_type(case when $3::bool then t.typarray else t.oid end, case when t.typmodout <> 0 then $4::int else -1 end)
from pg_catalog.pg_type t join pg_catalog.pg_namespace n on n.oid = t.typnamespace
where t.typname = $2::text::name and (n.nspname::text = $1::text or pg_catalog.pg_type_is_visible(t.oid))
  and t.typisdefined and t.typtype <> 'p' and (t.typarray <> 0 or not $3::bool)
  and not exists (select from pg_catalog.pg_class c where c.oid = t.typrelid and c.relkind <> 'c')
  and not (n.nspname = 'pg_catalog' and (t.typname ~ '^(reg|pg_(node|nd|dep|mcv|brin))' or t.typname = 'aclitem'))
order by n.nspname::text <> $1::text limit 1`

func (postgres) typeFor(ctx context.Context, q sqldb.Querier, database string, types []*pb.ColumnType) (string, error) {
	if database != "postgres" {
		return postgresTypes[familyOf(database, types)], nil
	}
	for _, t := range types {
		found, err := sqldb.Column[string](ctx, q, postgresType, t.GetSchema(), t.GetName(), t.GetArray(), t.GetModifier())
		if err != nil {
			return "", err
		}
		if len(found) > 0 {
			return found[0], nil
		}
	}
	return "text", nil
}

var postgresTypes = map[family]string{
	familyText: "text", familyBool: "boolean", familyInteger: "bigint", familyFloat: "double precision", familyDecimal: "numeric",
	familyBytes: "bytea", familyJSON: "json", familyTime: "timestamp with time zone", familyDate: "date",
}

func (postgres) family(t *pb.ColumnType) family {
	if t.GetArray() || t.GetSchema() != "pg_catalog" {
		return familyText
	}
	return postgresFamilies[t.GetName()]
}

var postgresFamilies = map[string]family{
	"bool": familyBool, "int2": familyInteger, "int4": familyInteger, "int8": familyInteger, "float4": familyFloat, "float8": familyFloat,
	"numeric": familyDecimal, "bytea": familyBytes, "json": familyJSON, "jsonb": familyJSON,
	"timestamp": familyTime, "timestamptz": familyTime, "date": familyDate,
}

// plainTypes are those whose own text is what their JSON holds.
var plainTypes = []string{"int2", "int4", "int8", "float4", "float8", "numeric", "text", "varchar", "bpchar", "uuid"}

func (postgres) reads(c *column, given *pb.ColumnType) bool {
	is := func(name string) bool { return slices.Contains(strings.Split(c.typeNames, "\n"), name) }
	if c.array != given.GetArray() {
		return false
	}
	return is(given.GetName()) || slices.Contains(plainTypes, given.GetName()) && slices.ContainsFunc(plainTypes, is)
}

func (postgres) declare(d definition) string { return sqldb.Quote(d.name) + " " + d.declared }

func (postgres) dropColumn(ctx context.Context, tx sqldb.Querier, t *target, c *column) error {
	return sqldb.ExecAll(ctx, tx, fmt.Sprintf("alter table %s drop column %s", t.quoted(), c.quoted()))
}

// retype converts the values if it can, so that rows keep their keys and with them the user's own columns.
func (postgres) retype(ctx context.Context, tx sqldb.Querier, t *target, d definition) error {
	c := t.byName[d.name]
	alter := fmt.Sprintf("alter table %s alter column %s type %s using ", t.quoted(), c.quoted(), d.declared)
	err := t.db.attempt(ctx, tx, func() error { return sqldb.ExecAll(ctx, tx, alter+c.quoted()+"::text::"+d.declared) })
	switch {
	case !t.db.rejected(err):
		return err
	case c.isKey():
		return sqldb.ExecAll(ctx, tx, "delete from "+t.quoted(), alter+"null")
	}
	return sqldb.ExecAll(ctx, tx, alter+"null")
}

func (postgres) rekey(ctx context.Context, tx sqldb.Querier, t *target, key []string) error {
	const query = `select conname::text from pg_catalog.pg_constraint where conrelid = $1::text::regclass and contype = 'p'`
	constraints, err := sqldb.Column[string](ctx, tx, query, t.quoted())
	if err != nil {
		return err
	}
	alter := "alter table " + t.quoted()
	var statements []string
	for _, name := range constraints {
		statements = append(statements, alter+" drop constraint "+sqldb.Quote(name))
	}
	for _, c := range t.key {
		statements = append(statements, alter+" alter column "+c.quoted()+" drop not null")
	}
	return sqldb.ExecAll(ctx, tx, append(statements, "delete from "+t.quoted(), alter+" add primary key ("+quoteAll(key)+")")...)
}

func (postgres) defaultOf(context.Context, sqldb.Querier, *target, *column) (string, error) {
	return "default", nil
}
