package mirror

import (
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/outfeed/outfeed/consumer"
)

// row is an entity in the terms of the mirror's table.
type row struct {
	id string
	// values has an argument for each column of the table.
	values []any
	// filled has a 1 for each column that the row gives a value to.
	filled []byte
}

// unfit is the reason why a table cannot take an entity.
type unfit struct{ error }

func unfitf(format string, args ...any) error { return unfit{fmt.Errorf(format, args...)} }

// keyRow returns a row with only its key, which always comes from the id: a deletion has nothing else.
func (t *target) keyRow(id string) (row, error) {
	r := row{id: id, values: make([]any, len(t.columns)), filled: make([]byte, len(t.columns))}
	parts := []gjson.Result{{Type: gjson.String, Str: id}}
	if len(t.key) > 1 {
		if parts = gjson.Parse(id).Array(); !gjson.Valid(id) || len(parts) != len(t.key) {
			return r, unfitf("the id is not a JSON array of the key's columns %q", names(t.key))
		}
	}
	for n, c := range t.key {
		text := textOf(parts[n])
		value, ok := t.db.fromID(c, text)
		if !ok || parts[n].Type == gjson.Null {
			return r, unfitf("%.100q is no value for the key column %q", text, c.name)
		}
		r.values[c.index] = value
		r.filled[c.index] = 1
	}
	return r, nil
}

// row returns an entity's row, or an unfit error.
func (t *target) row(id string, state consumer.State) (row, error) {
	r, err := t.keyRow(id)
	object := gjson.ParseBytes(state.JSON)
	switch {
	case err != nil:
		return r, err
	case state.Status == consumer.StateTooLarge:
		return r, unfitf("its state exceeds the producer's limit on size or depth")
	case state.Status == consumer.StateUnreadable:
		return r, unfitf("one of its values raises an error when the producer reads it")
	case state.Status == consumer.StateNone:
		return r, unfitf("the producer has no state for this type: it must track a table or have a resolver")
	case state.Status != consumer.StateFound:
		return r, unfitf("the producer did not send its state")
	case !object.IsObject():
		return r, unfitf("its state is not a JSON object")
	}
	object.ForEach(func(name, value gjson.Result) bool {
		if c, known := t.byName[name.Str]; known {
			err = t.fill(r, c, value)
		} else {
			err = unfitf("table %q lacks the column %.100q", t, name.Str)
		}
		return err == nil
	})
	// Nothing lists the fields of a type that is not tracked, so one that is left out has been cleared.
	for i := 0; t.tracking == nil && err == nil && i < len(t.columns); i++ {
		if r.filled[i] == 0 {
			err = t.fill(r, t.columns[i], gjson.Result{Raw: "null"})
		}
	}
	return r, err
}

func (t *target) fill(r row, c *column, value gjson.Result) (err error) {
	if c.isKey() || c.generated {
		return nil
	}
	r.values[c.index], err = t.db.fromJSON(c, value)
	r.filled[c.index] = 1
	return err
}
