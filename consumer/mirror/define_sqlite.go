package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

func (sqlite) home(context.Context, sqldb.Querier, string) (string, error) { return "", nil }

// fold lowers only ASCII letters, as SQLite does.
func (sqlite) fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, name)
}

func (s sqlite) badTableName(name, ownSchema string) string {
	for _, prefix := range []string{"sqlite_", "pragma_", ownSchema + "_"} {
		if strings.HasPrefix(s.fold(name), prefix) {
			return fmt.Sprintf("begins with %q, which is reserved", prefix)
		}
	}
	return ""
}

func (sqlite) badColumnName(string) string { return "" }

func (s sqlite) typeFor(_ context.Context, _ sqldb.Querier, database string, types []*pb.ColumnType) (string, error) {
	if database != "sqlite" || len(types) == 0 {
		return sqliteTypes[familyOf(database, types)], nil
	}
	declared := s.fold(types[0].GetName())
	// Outside a strict table, "any" would turn text into numbers.
	if declared == "any" || strings.ContainsFunc(declared, unicode.IsControl) {
		return "", nil
	}
	return declared, nil
}

// sqliteTypes keeps decimals and JSON in text, where SQLite does not turn them into doubles.
var sqliteTypes = map[family]string{
	familyText: "text", familyBool: "boolean", familyInteger: "integer", familyFloat: "real", familyDecimal: "text",
	familyBytes: "blob", familyJSON: "json text", familyTime: "text", familyDate: "text",
}

func (s sqlite) family(t *pb.ColumnType) family {
	declared := s.fold(t.GetName())
	begins := func(prefix string) bool { return strings.HasPrefix(declared, prefix) }
	switch {
	case strings.HasSuffix(declared, "[]"), containsAny(declared, "interval", "point"):
		return familyText
	case begins("bool"):
		return familyBool
	case begins("json"):
		return familyJSON
	case begins("datetime"), begins("timestamp"):
		return familyTime
	case declared == "date":
		return familyDate
	case containsAny(declared, "int"):
		return familyInteger
	case containsAny(declared, "blob", "bytea"):
		return familyBytes
	case containsAny(declared, "real", "floa", "doub"):
		return familyFloat
	case begins("numeric"), begins("decimal"):
		return familyDecimal
	}
	return familyText
}

func (s sqlite) reads(c *column, given *pb.ColumnType) bool {
	return c.declared == s.fold(given.GetName())
}

// declare quotes the type, which SQLite takes as any name.
func (sqlite) declare(d definition) string {
	if d.declared == "" {
		return sqldb.Quote(d.name)
	}
	return sqldb.Quote(d.name) + " " + sqldb.Quote(d.declared)
}

// attached is an index or a trigger.
type attached struct{ name, statement string }

func sqliteAttached(ctx context.Context, tx sqldb.Querier, condition string, args ...any) ([]attached, error) {
	query := `select name, sql from sqlite_master m where tbl_name = ?1 collate nocase and sql is not null and ` + condition
	return sqldb.All(ctx, tx, func(a *attached) []any { return []any{&a.name, &a.statement} }, query, args...)
}

// dropColumn drops the indexes that have the column too, as PostgreSQL does.
func (sqlite) dropColumn(ctx context.Context, tx sqldb.Querier, t *target, c *column) error {
	indexes, err := sqliteAttached(ctx, tx, `type = 'index' and exists (select 1 from pragma_index_info(m.name) where name = ?2)`, t.name, c.name)
	if err != nil {
		return err
	}
	var statements []string
	for _, index := range indexes {
		statements = append(statements, "drop index "+sqldb.Quote(index.name))
	}
	return sqldb.ExecAll(ctx, tx, append(statements, fmt.Sprintf("alter table %s drop column %s", t.quoted(), c.quoted()))...)
}

// retype replaces the column, since SQLite cannot alter one, and so moves it to the end.
func (s sqlite) retype(ctx context.Context, tx sqldb.Querier, t *target, d definition) error {
	c := t.byName[d.name]
	if c.isKey() {
		return s.rebuild(ctx, tx, t, names(t.key), d)
	}
	indexes, err := sqliteAttached(ctx, tx, `type = 'index'`, t.name)
	if err != nil {
		return err
	}
	var before, after []string
	for _, index := range indexes {
		before = append(before, "drop index "+sqldb.Quote(index.name))
		after = append(after, index.statement)
	}
	alter := "alter table " + t.quoted()
	return sqldb.ExecAll(ctx, tx, slices.Concat(before, []string{alter + " drop column " + c.quoted(), alter + " add column " + s.declare(d)}, after)...)
}

func (s sqlite) rekey(ctx context.Context, tx sqldb.Querier, t *target, key []string) error {
	return s.rebuild(ctx, tx, t, key, definition{})
}

// rebuild makes the table anew, without rows, since SQLite cannot alter a key. It keeps the user's columns,
// indexes and triggers.
func (s sqlite) rebuild(ctx context.Context, tx sqldb.Querier, t *target, key []string, retyped definition) error {
	var columns []string
	for _, c := range t.columns {
		if c.generated {
			return fmt.Errorf("SQLite cannot change a key in place; drop the generated column %q, and add it again afterwards", c.name)
		}
		d := definition{c.name, c.declared}
		if c.name == retyped.name {
			d = retyped
		}
		declared := s.declare(d)
		if c.notNull {
			declared += " not null"
		}
		if c.hasDefault {
			value, err := s.defaultOf(ctx, tx, t, c)
			if err != nil {
				return err
			}
			declared += " default " + value
		}
		columns = append(columns, declared)
	}
	all, err := sqliteAttached(ctx, tx, `type <> 'table'`, t.name)
	if err != nil {
		return err
	}
	statements := []string{"drop table " + t.quoted(), createTable(t.tableName, columns, key)}
	for _, a := range all {
		statements = append(statements, a.statement)
	}
	return sqldb.ExecAll(ctx, tx, statements...)
}

func (sqlite) defaultOf(ctx context.Context, q sqldb.Querier, t *target, c *column) (value string, err error) {
	const query = `select '(' || coalesce(dflt_value, 'null') || ')' from pragma_table_xinfo(?1) where name = ?2`
	err = q.QueryRowContext(ctx, query, t.name, c.name).Scan(&value)
	return value, err
}
