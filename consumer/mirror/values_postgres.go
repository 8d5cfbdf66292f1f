package mirror

import (
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"
)

// A value for PostgreSQL is nil, a jsonRecord, or a string that the column's type reads. No number passes
// through a float.

// jsonRecord is a composite value, or an array of them, as JSON.
type jsonRecord string

var uuidText = regexp.MustCompile(`^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$`)

func (postgres) fromID(c *column, text string) (value any, ok bool) {
	switch {
	case c.array:
	case c.kind == kindInteger:
		_, ok := integer(text)
		return text, ok
	case c.kind == kindUUID:
		return text, uuidText.MatchString(text)
	}
	return text, true
}

func (postgres) fromJSON(c *column, v gjson.Result) (any, error) {
	isJSON := c.kind == kindJSON
	switch {
	// A state shows NULL and JSON's null alike. Where the first cannot be, it was the second.
	case v.Type == gjson.Null && (!isJSON || !c.notNull || c.array):
		return nil, nil
	case c.kind == kindRecord:
		return jsonRecord(v.Raw), nil
	case isJSON && !c.array:
		return v.Raw, nil
	case c.array && v.IsArray():
		return string(appendArray(nil, v, isJSON)), nil
	case v.IsBool() && (c.kind == kindInteger || c.kind == kindNumber):
		return strconv.FormatInt(v.Int(), 10), nil
	}
	return textOf(v), nil
}

func (postgres) fromText(_ *column, text string) (any, error) { return text, nil }
