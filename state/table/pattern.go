package table

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// CheckPattern returns the [Problem] with a pattern of tables, or with one of its exclusions.
func CheckPattern(tables string, exclude []string) error {
	if !strings.Contains(tables, "*") {
		return Problemf(`the pattern %q has no "*"`, tables)
	}
	for _, text := range append([]string{tables}, exclude...) {
		if slices.Contains(strings.Split(text, "."), "") || strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
			return Problemf("%q is no name: write each part, as in public.*, sessions or users.notes", text)
		}
	}
	return nil
}

// splitPattern returns an empty schema if none is written.
func splitPattern(tables string) (schema, name string) {
	schema, name, qualified := strings.Cut(tables, ".")
	if !qualified {
		return "", tables
	}
	return schema, name
}

// PatternSchema returns what a pattern asks of a table's Name.Schema in this database.
func PatternSchema(ctx context.Context, q sqldb.Querier, d sqldb.Dialect, tables string) (string, error) {
	schema, _ := splitPattern(tables)
	return dialects[d.Name()].schemaOf(ctx, q, schema)
}

// Matcher tells what one pattern matches and excludes.
type Matcher struct {
	tables     *regexp.Regexp
	Exclusions []Exclusion
}

// NewMatcher takes a pattern that CheckPattern has passed, with its PatternSchema.
func NewMatcher(schema, tables string, exclude []string) Matcher {
	_, name := splitPattern(tables)
	m := Matcher{tables: regexp.MustCompile("^" + globSource(schema) + `\x00` + globSource(name) + "$")}
	for _, text := range exclude {
		first, _, _ := strings.Cut(text, ".")
		m.Exclusions = append(m.Exclusions, Exclusion{
			Text:        text,
			names:       regexp.MustCompile("(?i)^" + globSource(text) + "$"),
			namesSchema: !strings.Contains(first, "*"),
		})
	}
	return m
}

// globSource matches names that are joined by NUL, which no name holds. A star stays within one name,
// and a dot may be part of a name too.
func globSource(glob string) string {
	return strings.NewReplacer(`\*`, `[^\x00]*`, `\.`, `[.\x00]`).Replace(regexp.QuoteMeta(glob))
}

// Matches pays no heed to the exclusions.
func (m Matcher) Matches(n Name) bool { return m.tables.MatchString(n.Schema + "\x00" + n.Name) }

// Exclusion names tables or columns. Case does not count, since too little is the worse mistake.
type Exclusion struct {
	Text  string
	names *regexp.Regexp
	// namesSchema is false of "*.notes", which means columns and not the table notes.
	namesSchema bool
}

// Table reports whether the whole table is excluded.
func (e Exclusion) Table(n Name) bool {
	return e.names.MatchString(n.Name) || e.namesSchema && e.inSchema(n, "")
}

// Column reports whether a column of the table is excluded.
func (e Exclusion) Column(n Name, column string) bool {
	return e.names.MatchString(n.Name+"\x00"+column) || e.inSchema(n, "\x00"+column)
}

func (e Exclusion) inSchema(n Name, rest string) bool {
	schemas := []string{n.Schema}
	if n.Schema == "" {
		schemas = []string{"main", "public"}
	}
	return slices.ContainsFunc(schemas, func(schema string) bool { return e.names.MatchString(schema + "\x00" + n.Name + rest) })
}
