package table

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	numberText = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$`)
	hexText    = regexp.MustCompile(`^([0-9a-fA-F]{2})*$`)
)

func (sqlite) byKeys(t *Table, keys [][]string, columns, condition string) string {
	// The row of nulls finds nothing, and makes the statement valid without any key.
	rows := []string{strings.Repeat(", null", len(t.Key))[2:]}
	for _, key := range keys {
		rows = append(rows, t.sqliteRows(key)...)
	}
	conditions := []string{condition}
	for i, c := range t.Key {
		conditions = append(conditions, fmt.Sprintf("%s = k.column%d", c.of("t"), i+1))
	}
	return fmt.Sprintf("(select %s from (values (%s)) k cross join %s t where %s limit -1 offset 0)",
		columns, strings.Join(rows, "), ("), t.Quoted(), strings.Join(conditions, " and "))
}

// position is not the id, which does not tell 1 from '1'.
func (sqlite) position(t *Table, row string) string {
	const typed = `case typeof(§) when 'text' then 't' || hex(§) when 'blob' then 'b' || hex(§) when 'integer' then 'n' || §` +
		` else 'n' || replace(trim(` + sqliteReal + `, '"'), 'Infinity', '9e999') end`
	return strings.Join(mapped(t.Key, func(c Column) string { return fill(typed, c.of(row)) }), " || ',' || ")
}

func (sqlite) keyAt(t *Table, position string) ([]string, error) {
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

func (sqlite) tenantValues(t *Table, tenants []string) []string {
	return slices.Concat(mapped(tenants, func(id string) []string { return t.sqliteCandidates(t.Tenant, id) })...)
}

// sqliteRows returns every combination of the candidates for a key's columns.
func (t *Table) sqliteRows(key []string) []string {
	rows := t.sqliteCandidates(t.Key[0], key[0])
	for i := 1; i < len(key); i++ {
		var longer []string
		for _, value := range t.sqliteCandidates(t.Key[i], key[i]) {
			longer = append(longer, mapped(rows, func(row string) string { return row + ", " + value })...)
		}
		rows = longer
	}
	return rows
}

// sqliteCandidates returns, as constants, the values that keyText may have written as text.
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
