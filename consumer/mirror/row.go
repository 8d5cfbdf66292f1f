package mirror

import (
	"fmt"

	"github.com/tidwall/gjson"
)

// row is an entity in the terms of the mirror's table.
type row struct {
	id string
	// values has an argument for each column of the table.
	values []any
	// filled has a 1 for each column that the row gives a value to. Rows share it.
	filled []byte
}

// unfit is the reason why a table cannot take an entity.
type unfit struct{ error }

func unfitf(format string, args ...any) error { return unfit{fmt.Errorf(format, args...)} }

// keyRow returns a row with only its key.
func (t *target) keyRow(id string) (row, error) {
	r := row{id: id, values: make([]any, len(t.columns)), filled: t.keyFilled}
	return r, t.setKey(r)
}

// keyRows leaves out the ids that are no key, which no row can have.
func (t *target) keyRows(ids []string) (rows []row) {
	for _, id := range ids {
		if r, err := t.keyRow(id); err == nil {
			rows = append(rows, r)
		}
	}
	return rows
}

// setKey takes the key from the id, since a deletion has nothing else.
func (t *target) setKey(r row) error {
	parts := []gjson.Result{{Type: gjson.String, Str: r.id}}
	if len(t.key) > 1 {
		parts = gjson.Parse(r.id).Array()
		if !gjson.Valid(r.id) || len(parts) != len(t.key) {
			return unfitf("the id is not a JSON array of the key's columns %q", names(t.key))
		}
	}
	for n, c := range t.key {
		text := textOf(parts[n])
		value, ok := t.db.fromID(c, text)
		if !ok || parts[n].Type == gjson.Null {
			return unfitf("%.100q is no value for the key column %q", text, c.name)
		}
		r.values[c.index] = value
	}
	return nil
}

// changes has at most one row for each entity.
type changes struct{ found, gone []row }
