package table

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Predicate is a Definition's Where, compiled. The zero value holds for every row. A row for which it
// raises an error does not meet it.
type Predicate struct {
	// Text is the condition as the user wrote it.
	Text    string   `json:"text"`
	Columns []Column `json:"columns,omitempty"`
	// SQL is empty where a read-only transaction could not compile it.
	SQL []Piece `json:"sql,omitempty"`
}

// Piece is some SQL and then, unless Column is 0, the predicate's column in that place, counted from 1.
type Piece struct {
	Text   string `json:"text"`
	Column int    `json:"column,omitempty"`
}

// add appends text and a column, which may be the zero value.
func (p *Predicate) add(text string, c Column) {
	if c.Name != "" && !slices.Contains(p.Columns, c) {
		p.Columns = append(p.Columns, c)
	}
	p.SQL = append(p.SQL, Piece{Text: text, Column: slices.Index(p.Columns, c) + 1})
}

// write returns the SQL with each column as operand gives it.
func (p Predicate) write(operand func(Column) string) string {
	if len(p.SQL) == 0 {
		return "uncompiled_condition()" // no query with it runs
	}
	var sql strings.Builder
	for _, piece := range p.SQL {
		sql.WriteString(piece.Text)
		if piece.Column > 0 {
			sql.WriteString(operand(p.Columns[piece.Column-1]))
		}
	}
	return "(" + sql.String() + ")"
}

// Meets is true or false, as the row meets the predicate or not. On PostgreSQL it can raise an error.
func (t *Table) Meets(row string) string {
	switch {
	case t.Where.Text == "":
		return "true"
	case t.isolated:
		return t.dialect().isolatedMeets(t, row)
	}
	return t.dialect().meets(t.Where, row)
}

// Isolated returns the table for a second try after a [Table.RowFailure]. Its expressions are for rows
// that a query has from the table, and an error in the predicate leaves out that row alone. They are slow.
func (t *Table) Isolated() *Table {
	isolated := *t
	isolated.isolated = true
	return &isolated
}

// predicate returns that of def.Where. It keeps def.Compiled while the columns have their types.
func (c *catalog) predicate(ctx context.Context, q sqldb.Querier, def Definition) (Predicate, error) {
	if !utf8.ValidString(def.Where) || strings.ContainsRune(def.Where, 0) {
		return Predicate{}, c.refuseWhere(def.Where, "has NUL or invalid UTF-8")
	}
	if def.Compiled.Text == def.Where && len(def.Compiled.SQL) > 0 {
		kept, err := c.refit(ctx, q, def)
		if err != nil || kept.Text != "" {
			return kept, err
		}
	}
	// A renamed column goes by both of its names.
	columns := slices.Clone(c.Columns)
	for _, published := range slices.Sorted(maps.Keys(def.Sources)) {
		column, err := c.find(def, published)
		if err == nil {
			columns = append(columns, column)
		}
	}
	p, err := c.dialect().compile(ctx, q, c, def.Where, columns)
	for i := 0; err == nil && i < len(p.Columns); i++ {
		p.Columns[i], err = c.find(def, p.Columns[i].Published())
	}
	return p, err
}

// refit returns def.Compiled with its columns as they are now, or the zero value if it must be compiled again.
func (c *catalog) refit(ctx context.Context, q sqldb.Querier, def Definition) (Predicate, error) {
	p := Predicate{Text: def.Where, SQL: def.Compiled.SQL}
	for _, was := range def.Compiled.Columns {
		now, err := c.find(def, was.Published())
		if err != nil || now.Type != was.Type {
			return Predicate{}, err
		}
		p.Columns = append(p.Columns, now)
	}
	runs, err := c.dialect().runs(ctx, q, c, p)
	if !runs {
		return Predicate{}, err
	}
	return p, nil
}

func (c *catalog) refuseWhere(text, format string, args ...any) error {
	return Problemf("the where %.200q of table %q %s", text, c, fmt.Sprintf(format, args...))
}

// storedTable has no name where the table has a predicate. A replica that knows nothing of those then
// fails to read the table, and does not publish all of its rows.
type storedTable struct {
	plainTable
	Filtered string `json:"filtered,omitempty"`
}

type plainTable Table

// MarshalJSON writes the stored form.
func (t *Table) MarshalJSON() ([]byte, error) {
	stored := storedTable{plainTable: plainTable(*t)}
	if t.Where.Text != "" {
		stored.Filtered = t.Name
		stored.Name = ""
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads the stored form, and keeps the fields that are not part of it.
func (t *Table) UnmarshalJSON(data []byte) error {
	stored := storedTable{plainTable: plainTable(*t)}
	err := json.Unmarshal(data, &stored)
	*t = Table(stored.plainTable)
	t.Name = cmp.Or(stored.Filtered, t.Name)
	return err
}
