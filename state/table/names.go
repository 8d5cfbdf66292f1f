package table

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

// Name is a table's name. The schema is empty on SQLite.
type Name struct {
	Schema string `json:"schema,omitempty"`
	Name   string `json:"name"`
}

// String is the name as a user writes it.
func (n Name) String() string {
	if n.Schema == "" {
		return n.Name
	}
	return n.Schema + "." + n.Name
}

// Current is the name that the table has in the database.
func (t *Table) Current() Name { return Name{Schema: t.Schema, Name: t.Name} }

// Asked is the name under which the table was tracked.
func (t *Table) Asked() Name { return cmp.Or(t.Origin, t.Current()) }

// Published is the name under which consumers know the column.
func (c Column) Published() string { return cmp.Or(c.As, c.Name) }

// PublishedNames returns the names under which consumers know the columns.
func PublishedNames(columns []Column) []string { return mapped(columns, Column.Published) }

// storedColumn has the published name as its "name". A replica that knows nothing of renames then fails
// to read the column, and does not publish it under another name.
type storedColumn struct {
	plainColumn
	Source string `json:"source,omitempty"`
}

type plainColumn Column

// MarshalJSON writes the stored form.
func (c Column) MarshalJSON() ([]byte, error) {
	stored := storedColumn{plainColumn: plainColumn(c)}
	if c.As != "" {
		stored.Name = c.As
		stored.Source = c.Name
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads the stored form.
func (c *Column) UnmarshalJSON(data []byte) error {
	var stored storedColumn
	err := json.Unmarshal(data, &stored)
	*c = Column(stored.plainColumn)
	if stored.Source != "" {
		c.As = stored.Name
		c.Name = stored.Source
	}
	return err
}

// published is the name under which the database's column of a name is published.
func (def Definition) published(name string) string {
	for _, published := range slices.Sorted(maps.Keys(def.Sources)) {
		if def.Sources[published] == name {
			return published
		}
	}
	return name
}
