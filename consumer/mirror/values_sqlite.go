package mirror

import (
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

func (c *column) holdsBytes() bool {
	return strings.Contains(c.declared, "blob") || c.declared == "bytea"
}

func (sqlite) fromJSON(c *column, v gjson.Result) (any, error) {
	isJSON := c.kind == kindJSON && !c.array
	switch {
	case v.Type == gjson.Null && (!isJSON || !c.notNull):
		return nil, nil
	case v.Type == gjson.Number:
		return sqliteNumber(c, v.Raw)
	case isJSON:
		return v.Raw, nil
	case c.array && v.IsArray():
		// The form that Go's array types read.
		return string(appendArray(nil, v, c.kind == kindJSON)), nil
	case v.IsBool() && c.base != affinityText:
		return v.Int(), nil
	case c.base == affinityNumeric && v.Str == "Infinity":
		return math.Inf(1), nil
	case c.base == affinityNumeric && v.Str == "-Infinity":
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
	if c.base == affinityText {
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
	case c.base != affinityNumeric:
		return text, nil
	}
	return nil, unfitf("SQLite would round %.60s in column %q; declare the column as text", text, c.name)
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
	return containsAny(c.declared, "real", "floa", "doub")
}

func (sqlite) fromID(c *column, text string) (value any, ok bool) {
	n, isInteger := integer(text)
	switch v := gjson.Parse(text); {
	case c.base == affinityText:
		return text, true
	case isInteger, c.base == affinityRowID:
		return n, isInteger
	case c.base != affinityNumeric:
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

// fromText reads a value whose first letter is its storage class.
func (sqlite) fromText(c *column, text string) (value any, err error) {
	rest := text[min(1, len(text)):]
	switch text[:len(text)-len(rest)] {
	case "t":
		return rest, nil
	case "i":
		value, err = strconv.ParseInt(rest, 10, 64)
	case "r":
		value, err = strconv.ParseFloat(rest, 64)
	case "b":
		value, err = hex.AppendDecode([]byte{}, []byte(rest))
	default:
		err = strconv.ErrSyntax
	}
	if err != nil {
		return nil, unfitf("the producer sent %.60q for column %q, which is no value of SQLite", text, c.name)
	}
	return value, nil
}
