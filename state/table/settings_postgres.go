package table

import (
	"slices"
	"strings"
)

// The clauses of a PostgreSQL function that make values print the same in every session.
const (
	setTimeZone      = "set timezone = 'UTC'"
	setDateStyle     = "set datestyle = 'ISO, YMD'"
	setIntervalStyle = "set intervalstyle = 'iso_8601'"
	setFloatDigits   = "set extra_float_digits = 3"
	setByteaOutput   = "set bytea_output = 'hex'"
	setMonetary      = "set lc_monetary = 'C'"
)

// outputSettings are also those of the function read_rows in the migrations.
var outputSettings = []string{setTimeZone, setDateStyle, setIntervalStyle, setFloatDigits, setByteaOutput, setMonetary}

// settingsByType covers common types that have no Kind, or need less than theirs.
var settingsByType = map[string][]string{
	`pg_catalog."numeric"`: nil, "pg_catalog.json": nil, "pg_catalog.jsonb": nil, "pg_catalog.bpchar": nil, "pg_catalog.inet": nil,
	"pg_catalog.date": {setDateStyle}, `pg_catalog."interval"`: {setIntervalStyle}, "pg_catalog.bytea": {setByteaOutput},
}

// settings returns those on which the column's text or JSON may depend.
func (c Column) settings() []string {
	if known, ok := settingsByType[c.Type]; ok {
		return known
	}
	switch c.Kind {
	case Bool, Integer, Text, UUID:
		return nil
	case Number:
		return []string{setFloatDigits}
	case Money:
		return []string{setMonetary}
	case Time, LocalTime:
		return []string{setTimeZone, setDateStyle}
	}
	return outputSettings
}

// OutputSettings returns the clauses that a PostgreSQL function needs to compute the table's ids and
// tenants, and with state its states too. Each one costs time on every call.
func (t *Table) OutputSettings(state bool) string {
	printed := slices.Clone(t.Key)
	if t.Tenant.Name != "" {
		printed = append(printed, t.Tenant)
	}
	if t.SoftDelete.Unset != "" {
		printed = append(printed, t.SoftDelete)
	}
	if state {
		printed = append(printed, t.Columns...)
	}
	needed := slices.Concat(mapped(printed, Column.settings)...)
	// The predicate is immutable, but a session parses its constants.
	for _, piece := range t.Where.SQL {
		if strings.Contains(piece.Text, "::money") {
			needed = append(needed, setMonetary)
		}
		if strings.Contains(piece.Text, `\`) {
			needed = append(needed, "set standard_conforming_strings = on")
		}
	}
	slices.Sort(needed)
	return strings.Join(slices.Compact(needed), " ")
}
