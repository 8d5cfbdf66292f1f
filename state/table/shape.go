package table

import (
	"context"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Format decides which columns of exact rows are JSON instead of the database's own text.
type Format struct {
	// Database is the reader's kind of database. Unless it is the table's, every column is JSON.
	Database string
	// JSONColumns are JSON in any case.
	JSONColumns []string
}

// Field is a column of exact rows.
type Field struct {
	// Name is the published one.
	Name string
	// Types holds the column's own type, and then each that can stand in for it.
	Types []Type
	// JSON says that the values are JSON, and not the database's own text.
	JSON bool

	column Column
}

// Type is a column's type. Its names are unquoted.
type Type struct {
	// Schema is empty on SQLite, where Name is the type as it was declared.
	Schema, Name string
	// Array says that the names are those of the elements' type.
	Array bool
	// Modifier is PostgreSQL's typmod, or -1.
	Modifier int32
}

// columnType is one of the Types of a column. table is an index.
type columnType struct {
	Type
	table  int
	column string
}

func (c *columnType) fields() []any {
	return []any{&c.table, &c.column, &c.Schema, &c.Name, &c.Array, &c.Modifier}
}

// Fields returns for each table its published columns, and then the key columns that are not among them.
// It takes one query, which waits for no lock on the tables. A column that has gone has no Types.
func Fields(ctx context.Context, q sqldb.Querier, tables []*Table, format Format) ([][]Field, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	found, err := tables[0].exact().columnTypes(ctx, q, tables)
	if err != nil {
		return nil, err
	}
	type place struct {
		table  int
		column string
	}
	types := map[place][]Type{}
	for _, c := range found {
		at := place{c.table, c.column}
		types[at] = append(types[at], c.Type)
	}
	all := make([][]Field, len(tables))
	for i, t := range tables {
		unpublished := slices.DeleteFunc(slices.Clone(t.Key), func(c Column) bool { return slices.Contains(Names(t.Columns), c.Name) })
		for _, c := range slices.Concat(t.Columns, unpublished) {
			json := format.Database != t.Dialect.Name() || slices.Contains(format.JSONColumns, c.Published())
			all[i] = append(all[i], Field{Name: c.Published(), Types: types[place{i, c.Name}], JSON: json, column: c})
		}
	}
	return all, nil
}

// EstimateRows guesses the number of the table's rows.
func (t *Table) EstimateRows(ctx context.Context, q sqldb.Querier) (int64, error) {
	return t.exact().estimateRows(ctx, q, t)
}
