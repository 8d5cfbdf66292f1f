package mirror

import (
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/outfeed/outfeed/internal/table"
)

// postgresValue is nil, or text that the column's type reads. No number passes through a float.
func postgresValue(c *column, v gjson.Result) any {
	isJSON := c.form == "json"
	switch {
	// The state shows NULL and JSON's null alike. Where the first cannot be, it was the second.
	case v.Type == gjson.Null && (!isJSON || !c.notNull || c.Array):
		return nil
	case c.form == "record", isJSON && !c.Array:
		return v.Raw
	case c.Array && v.IsArray():
		return string(appendArray(nil, v, isJSON))
	case v.IsBool() && (c.Kind == table.Integer || c.Kind == table.Number):
		return strconv.FormatInt(v.Int(), 10)
	}
	return textOf(v)
}

// appendArray writes a JSON array in PostgreSQL's syntax.
func appendArray(b []byte, array gjson.Result, ofJSON bool) []byte {
	b = append(b, '{')
	for i, v := range array.Array() {
		if i > 0 {
			b = append(b, ',')
		}
		switch {
		case v.Type == gjson.Null:
			b = append(b, "NULL"...)
		case ofJSON:
			b = appendElement(b, v.Raw)
		case v.IsArray():
			b = appendArray(b, v, false)
		case v.Type == gjson.String || v.IsObject():
			b = appendElement(b, textOf(v))
		default:
			b = append(b, v.Raw...)
		}
	}
	return append(b, '}')
}

var elementEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func appendElement(b []byte, text string) []byte {
	return append(append(append(b, '"'), elementEscaper.Replace(text)...), '"')
}

// The values of table.Column.Type on SQLite.
const (
	sqliteRowID   = "rowid"
	sqliteText    = "text"
	sqliteNumeric = "numeric"
)

func (c *column) holdsBytes() bool { return strings.Contains(c.form, "blob") || c.form == "bytea" }

func sqliteValue(c *column, v gjson.Result) (any, error) {
	isJSON := c.Kind == table.JSON && !c.Array
	switch {
	case v.Type == gjson.Null && (!isJSON || !c.notNull):
		return nil, nil
	case v.Type == gjson.Number:
		return sqliteNumber(c, v.Raw)
	case isJSON:
		return v.Raw, nil
	case c.Array && v.IsArray():
		// The form that Go's array types read.
		return string(appendArray(nil, v, strings.HasPrefix(c.form, "json"))), nil
	case v.IsBool() && c.Type != sqliteText:
		return v.Int(), nil
	case c.Type == sqliteNumeric && v.Str == "Infinity":
		return math.Inf(1), nil
	case c.Type == sqliteNumeric && v.Str == "-Infinity":
		return math.Inf(-1), nil
	}
	return sqliteString(c, textOf(v)), nil
}

func sqliteString(c *column, text string) any {
	if digits, escaped := strings.CutPrefix(text, `\x`); escaped && c.holdsBytes() {
		if bytes, err := hex.AppendDecode([]byte{}, []byte(digits)); err == nil {
			return bytes
		}
	}
	return text
}

// sqliteNumber refuses a number that SQLite would round.
func sqliteNumber(c *column, text string) (any, error) {
	if c.Type == sqliteText {
		return text, nil
	}
	whole, fraction, _ := strings.Cut(text, ".")
	if n, ok := integer(whole); ok && strings.Trim(fraction, "0") == "" && (!c.holdsFloats() || -1<<53 <= n && n <= 1<<53) {
		return n, nil
	}
	f, err := strconv.ParseFloat(text, 64)
	switch {
	// Only a float is written with an exponent.
	case err == nil && (strings.ContainsAny(text, "eE") || strconv.FormatFloat(f, 'f', -1, 64) == text || spells(text, f)):
		return f, nil
	case c.Type != sqliteNumeric:
		return text, nil
	}
	return nil, unfitf("SQLite would round %.60s in column %q; declare the column as text", text, c.Name)
}

// spells says that a decimal is f to its last digit. The tolerance is above half a unit of that digit,
// because SQLite rounds twice when it prints.
func spells(decimal string, f float64) bool {
	_, fraction, _ := strings.Cut(decimal, ".")
	gap, ok := new(big.Rat).SetString(decimal)
	tolerance, _ := new(big.Rat).SetString("0.55e-" + strconv.Itoa(len(strings.TrimRight(fraction, "0"))))
	return ok && tolerance != nil && gap.Abs(gap.Sub(gap, new(big.Rat).SetFloat64(f))).Cmp(tolerance) <= 0
}

func (c *column) holdsFloats() bool {
	return strings.Contains(c.form, "real") || strings.Contains(c.form, "floa") || strings.Contains(c.form, "doub")
}

func sqliteKey(c *column, text string) (value any, ok bool) {
	n, isInteger := integer(text)
	switch v := gjson.Parse(text); {
	case c.Type == sqliteText:
		return text, true
	case isInteger, c.Type == sqliteRowID:
		return n, isInteger
	case c.Type != sqliteNumeric:
	case text == "true", text == "false":
		return v.Int(), true
	case v.Type == gjson.Number && gjson.Valid(text):
		value, err := sqliteNumber(c, text)
		return value, err == nil
	default:
		// SQLite would make a number of it, and so another id's key.
		if _, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
			return nil, false
		}
	}
	return sqliteString(c, text), true
}
