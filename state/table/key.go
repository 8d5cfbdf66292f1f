package table

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ErrPosition means that a position is none that a page of this table has returned.
var ErrPosition = errors.New("not a position in this table")

var (
	uuidText   = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$`)
	numberText = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$`)
	hexText    = regexp.MustCompile(`^([0-9a-fA-F]{2})*$`)
)

// split returns the text of each key column in an id, or false if no row can have that id.
func (t *Table) split(id string) ([]string, bool) {
	parts := []string{id}
	if len(t.Key) > 1 {
		var elements []json.RawMessage
		if json.Unmarshal([]byte(id), &elements) != nil || len(elements) != len(t.Key) {
			return nil, false
		}
		parts = mapped(elements, func(element json.RawMessage) (text string) {
			if json.Unmarshal(element, &text) != nil {
				return string(element)
			}
			return text
		})
	}
	for i, part := range parts {
		if !fits(t.Key[i], part) {
			return nil, false
		}
	}
	return parts, true
}

// TextKey returns the key's columns whose JSON is a string even where it reads as a number or a boolean.
func (t *Table) TextKey() []string {
	var names []string
	for _, c := range t.Key {
		text := c.Type == affinityText
		if t.Dialect.Postgres {
			text = c.Array || c.Kind != Integer && c.Kind != Number && c.Kind != Bool
		}
		if text {
			names = append(names, c.Published())
		}
	}
	return names
}

// fits is false of text that is no value of the column, as far as can be told without the database.
func fits(c Column, text string) bool {
	switch {
	case c.Kind == Integer && !c.Array:
		_, err := strconv.ParseInt(text, 10, 64)
		return err == nil
	case c.Kind == UUID && !c.Array:
		return uuidText.MatchString(text)
	}
	return utf8.ValidString(text) && !strings.ContainsRune(text, 0)
}

// sqliteCandidates returns, as constants, the values that [sqliteKeyText] may have written as text.
func (t *Table) sqliteCandidates(c Column, text string) []string {
	number := numberText.MatchString(text)
	if number && (c.Type == affinityRowID || c.Type == affinityNumeric) {
		return []string{text}
	}
	values := []string{t.Literal(text)}
	digits, escaped := strings.CutPrefix(text, `\x`)
	switch {
	case escaped && hexText.MatchString(digits):
		values = append(values, "x'"+digits+"'", "(x'"+digits+"' || '')")
	case c.Type == affinityText:
	case number, text == "true", text == "false":
		values = append(values, text)
	case text == "Infinity", text == "-Infinity":
		values = append(values, strings.Replace(text, "Infinity", "9e999", 1))
	}
	return values
}

// position is the row's place in key order, as text that is never empty. An id would not do on SQLite,
// where it does not tell 1 from '1'.
func (t *Table) position(row string) string {
	if t.Dialect.Postgres {
		return "'k' || " + t.ID(row)
	}
	const typed = `case typeof(§) when 'text' then 't' || hex(§) when 'blob' then 'b' || hex(§) when 'integer' then 'n' || §` +
		` else 'n' || replace(trim(` + sqliteReal + `, '"'), 'Infinity', '9e999') end`
	return strings.Join(mapped(t.Key, func(c Column) string { return fill(typed, c.of(row)) }), " || ',' || ")
}

// keyAt returns the key at a position, as expressions.
func (t *Table) keyAt(position string) ([]string, error) {
	if t.Dialect.Postgres {
		id, marked := strings.CutPrefix(position, "k")
		parts, ok := t.split(id)
		if !marked || !ok {
			return nil, ErrPosition
		}
		for i, part := range parts {
			parts[i] = t.postgresCast(t.Key[i], t.Literal(part))
		}
		return parts, nil
	}
	parts := strings.Split(position, ",")
	if len(parts) != len(t.Key) {
		return nil, ErrPosition
	}
	for i, part := range parts {
		if part == "" {
			return nil, ErrPosition
		}
		kind, value := part[0], part[1:]
		_, notHex := hex.DecodeString(value)
		switch {
		case kind == 'n' && numberText.MatchString(value):
			parts[i] = value
		case kind == 'b' && notHex == nil:
			parts[i] = "x'" + value + "'"
		case kind == 't' && notHex == nil:
			parts[i] = "(x'" + value + "' || '')"
		default:
			return nil, ErrPosition
		}
	}
	return parts, nil
}
