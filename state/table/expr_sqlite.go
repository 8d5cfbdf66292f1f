package table

import (
	"fmt"
	"strings"
)

// A trigger runs in whichever program writes to the file, so these use only what SQLite 3.38 has built
// in. Any column can hold a value of any type, whatever it declares. § stands for the value.
const (
	sqliteHex = `'\x' || lower(hex(§))`

	// The shortest of 15, 16 and 17 digits that converts back.
	sqliteFinite = `case when abs(§) < 1e15 and § = cast(§ as integer) then cast(cast(§ as integer) as text)` +
		` when cast(printf('%!.15g', §) as real) = § then printf('%!.15g', §)` +
		` when cast(printf('%!.16g', §) as real) = § then printf('%!.16g', §)` +
		` when cast(printf('%!.17g', §) as real) = § then printf('%!.17g', §) else printf('%!.20e', §) end`
	sqliteReal = `case § when 9e999 then '"Infinity"' when -9e999 then '"-Infinity"' else ` + sqliteFinite + ` end`

	// Appending nothing drops the mark by which json_quote would take a text for JSON already.
	sqliteAny = `case typeof(§) when 'real' then ` + sqliteReal + ` when 'blob' then json_quote(` + sqliteHex + `)` +
		` when 'text' then json_quote(§ || '') else json_quote(§) end`

	// Text is valid UTF-8 if each character survives decoding and encoding.
	sqliteClean = `not instr(cast(§ as blob), x'00') and (§ not glob '*[^ -~]*' or not exists (` +
		`with recursive chars (rest) as (select § union all select substr(rest, 2) from chars where length(rest) > 1)` +
		` select 1 from chars where hex(char(unicode(rest))) <> hex(substr(rest, 1, 1))))`
	sqliteString = `case when typeof(§) = 'text' and ` + sqliteClean + ` then § || '' when § is not null then ` + sqliteHex + ` end`

	sqliteIsBool = `typeof(§) = 'integer' and § in (0, 1)`
	sqliteBool   = `case § when 1 then 'true' else 'false' end`

	// SQLite's functions keep only milliseconds, so the fraction is carried over as text. The zone is
	// one that SQLite knows, or that of Go's Time.String.
	sqliteIsTime   = `typeof(§) = 'text' and § glob '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9][ T][0-9][0-9]:[0-9][0-9]:[0-9][0-9]*'`
	sqliteZone     = `ltrim(substr(§, 20), '.0123456789')`
	sqliteFraction = `rtrim(rtrim(substr(§, 20, length(§) - 19 - length(` + sqliteZone + `)), '0'), '.')`
	sqliteTime     = `coalesce('"' || strftime('%Y-%m-%dT%H:%M:%S', substr(§, 1, 19) || case when ` + sqliteZone + ` glob ' [-+][0-9][0-9][0-9][0-9]*'` +
		` then substr(` + sqliteZone + `, 2, 3) || ':' || substr(` + sqliteZone + `, 5, 2) else ` + sqliteZone + ` end) || ` +
		sqliteFraction + ` || 'Z"', json_quote(§))`
	sqliteIsMidnight = sqliteIsTime + ` and substr(§, 12, 8) = '00:00:00' and ` + sqliteFraction + ` = ''`

	sqliteIsJSON = `typeof(§) in ('text', 'blob') and json_valid(cast(§ as text))`
	sqliteAsJSON = `json(cast(§ as text))`

	// Go's array types write PostgreSQL's array syntax, which is JSON but for its braces.
	sqliteArray = `'[' || replace(replace(replace(substr(cast(§ as text), 2, length(cast(§ as text)) - 2),` +
		` char(10), '\n'), char(13), '\r'), char(9), '\t') || ']'`
	sqliteIsArray = `cast(§ as text) glob '{*}' and json_valid(` + sqliteArray + `)`
)

func fill(template, v string) string { return "(" + strings.ReplaceAll(template, "§", v) + ")" }

func when(condition, result string) string { return " when " + condition + " then " + result }

func (sqlite) literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (sqlite) json(c Column, v string) string {
	var cases string
	switch {
	case c.Type == affinityRowID:
		return fill("json_quote(§)", v)
	case c.Array:
		cases = when(sqliteIsArray, sqliteArray) + when(sqliteIsJSON, sqliteAsJSON)
	case c.Kind == Bool:
		cases = when(sqliteIsBool, sqliteBool)
	case c.Kind == JSON:
		cases = when(sqliteIsJSON, sqliteAsJSON)
	case c.Kind == Date:
		cases = when(sqliteIsMidnight, "json_quote(substr(§, 1, 10))") + when(sqliteIsTime, sqliteTime)
	case c.Kind == Time:
		cases = when(sqliteIsTime, sqliteTime)
	case c.Type == affinityText:
		return fill(`json_quote(case typeof(§) when 'blob' then `+sqliteHex+` else § || '' end)`, v)
	default:
		return fill(sqliteAny, v)
	}
	return fill("case"+cases+" else "+sqliteAny+" end", v)
}

// keyText is valid UTF-8 without NUL, from which sqliteCandidates finds the value again.
func (sqlite) keyText(c Column, v string) string {
	switch c.Type {
	case affinityRowID:
		return fill("cast(§ as text) || ''", v)
	case affinityText:
		return fill(sqliteString, v)
	}
	var cases string
	if c.Kind == Bool {
		cases = when(sqliteIsBool, sqliteBool)
	}
	cases += when("typeof(§) = 'integer'", "cast(§ as text)") + when("typeof(§) = 'real'", `trim(`+sqliteReal+`, '"')`)
	return fill("case"+cases+" else "+sqliteString+" end", v)
}

func (sqlite) keyJSON(c Column, v string) string {
	quoted := "json_quote(" + fill(sqliteString, v) + ")"
	if c.Type == affinityText {
		return quoted
	}
	var cases string
	if c.Kind == Bool {
		cases = when(sqliteIsBool, sqliteBool)
	}
	cases += when("typeof(§) = 'integer'", "cast(§ as text)") + when("typeof(§) = 'real'", sqliteReal)
	return "coalesce(" + fill("case"+cases+" end", v) + ", " + quoted + ")"
}

func (sqlite) quotes(c Column) bool { return c.Type == affinityText }

// keyed is needed because SQLite allows NULL in a primary key.
func (sqlite) keyed(key []Column, row string) string {
	return strings.Join(refs(row, key), " is not null and ") + " is not null"
}

func (d sqlite) unset(c Column, row string) string {
	if c.Unset != "" {
		return c.of(row) + " is " + d.literal(c.Unset)
	}
	return "coalesce(cast(" + c.of(row) + " as text), '0') in ('0', '0.0', '-0.0', 'false')"
}

func (sqlite) differ(columns []Column, a, b string) string {
	return balanced(mapped(columns, func(c Column) string { return c.of(a) + " is not " + c.of(b) + " collate binary" }), " or ")
}

func (sqlite) concat(parts []string) string { return balanced(parts, " || ") }

// balanced joins parts as a tree, since SQLite limits an expression's depth.
func balanced(parts []string, operator string) string {
	if len(parts) <= 16 {
		return "(" + strings.Join(parts, operator) + ")"
	}
	half := len(parts) / 2
	return "(" + balanced(parts[:half], operator) + operator + balanced(parts[half:], operator) + ")"
}

// Fields describes on SQLite the published columns of the row was, as the view detailed_changes takes them.
// Each is compared with that of the row now, unless that is empty.
func (t *Table) Fields(was, now string) string {
	var parts []string
	opening := "["
	for _, c := range t.Columns {
		differs := "1"
		if now != "" {
			differs = t.dialect().differ([]Column{c}, was, now)
		}
		parts = append(parts, "'"+opening+"'", fmt.Sprintf("json_array(%s, %s || '', %s)", t.Literal(c.jsonName()), t.dialect().json(c, c.of(was)), differs))
		opening = ","
	}
	return balanced(append(parts, "']'"), " || ")
}
