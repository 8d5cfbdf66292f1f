package mirror

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/table"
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
			return r, unfitf("the id is not a JSON array of the key's columns %q", table.Names(t.Key))
		}
	}
	for n, i := range t.key {
		c, text := &t.columns[i], textOf(parts[n])
		value, ok := t.keyValue(c, text)
		if !ok || parts[n].Type == gjson.Null {
			return r, unfitf("%.100q is no value for the key column %q", text, c.Name)
		}
		r.values[i], r.filled[i] = value, 1
	}
	return r, nil
}

var uuidText = regexp.MustCompile(`^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$`)

func (t *target) keyValue(c *column, text string) (value any, ok bool) {
	if !t.Dialect.Postgres {
		return sqliteKey(c, text)
	}
	switch {
	case c.Array:
	case c.Kind == table.Integer:
		_, ok := integer(text)
		return text, ok
	case c.Kind == table.UUID:
		return text, uuidText.MatchString(text)
	}
	return text, true
}

// integer accepts only the usual spelling, so that the id "007" cannot stand for the row 7.
func integer(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && strconv.FormatInt(n, 10) == text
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
		if i, known := t.index[name.Str]; known {
			err = t.fill(r, i, value)
		} else {
			err = unfitf("table %q lacks the column %.100q", t, name.Str)
		}
		return err == nil
	})
	// Nothing lists the fields of a type that is not tracked, so one that is left out has been cleared.
	for i := 0; t.tracking == nil && err == nil && i < len(t.columns); i++ {
		if r.filled[i] == 0 {
			err = t.fill(r, i, gjson.Result{Raw: "null"})
		}
	}
	return r, err
}

func (t *target) fill(r row, i int, value gjson.Result) (err error) {
	c := &t.columns[i]
	switch {
	case c.isKey || c.generated:
		return nil
	case t.Dialect.Postgres:
		r.values[i] = postgresValue(c, value)
	default:
		r.values[i], err = sqliteValue(c, value)
	}
	r.filled[i] = 1
	return err
}

// textOf is a string's content, and any other value's JSON.
func textOf(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

// rejected says that the cause of err is a row, and not an outage or the table as a whole.
func rejected(err error) bool {
	if _, ok := errors.AsType[unfit](err); ok {
		return true
	}
	var postgres interface{ SQLState() string }
	if errors.As(err, &postgres) {
		// Data exceptions, violated constraints, exceeded limits, and what a trigger raises.
		return postgresRejection.MatchString(postgres.SQLState())
	}
	return err != nil && sqliteRejection.MatchString(err.Error())
}

var (
	postgresRejection = regexp.MustCompile(`^(22|23|54|P0)`)
	sqliteRejection   = regexp.MustCompile(`constraint failed|datatype mismatch|cannot store \w+ value|string or blob too big`)
)
