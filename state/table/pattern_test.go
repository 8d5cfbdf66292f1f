package table

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// globMatches is the plain meaning of a star, without regular expressions.
func globMatches(glob, text string) bool {
	parts := strings.Split(glob, "*")
	if len(parts) == 1 {
		return glob == text
	}
	text, found := strings.CutPrefix(text, parts[0])
	for i := 1; found && i < len(parts)-1; i++ {
		_, text, found = strings.Cut(text, parts[i])
	}
	return found && strings.HasSuffix(text, parts[len(parts)-1])
}

// FuzzPattern checks that a pattern matches just what its stars say, and that an exclusion leaves out all that it names.
func FuzzPattern(f *testing.F) {
	f.Add("public.*", "sessions", "public", "Sessions", "id")
	f.Add("*.invoice_*", "*.ssn", "billing", "invoice_2", "ssn")
	f.Add("*", "users.notes", "public", "users", "notes")
	f.Add("a*.b.*", "a.b.c.d", "a", "b.c", "d")
	f.Add("a*.c", "x", "a", "b.c", "d")
	f.Add(`*.\*[a]+$`, `(\*`, "s", "\\\n[a]+$", "(")
	f.Add("*.", "\xff", "s", "t", "c")
	f.Fuzz(func(t *testing.T, tables, exclusion, schema, name, column string) {
		names := schema + name + column
		if CheckPattern(tables, []string{exclusion}) != nil || strings.ContainsRune(names, 0) {
			return
		}
		if !utf8.ValidString(schema) || !utf8.ValidString(name) || !utf8.ValidString(column) {
			return
		}
		schemaGlob, nameGlob := splitPattern(tables)
		m := NewMatcher(schemaGlob, tables, []string{exclusion})
		n := Name{Schema: schema, Name: name}
		want := globMatches(schemaGlob, schema) && globMatches(nameGlob, name)
		if m.Matches(n) != want {
			t.Errorf("%q matches %#v: got %t", tables, n, !want)
		}

		e := m.Exclusions[0]
		first, rest, dotted := strings.Cut(exclusion, ".")
		namesTable := globMatches(exclusion, name) || dotted && first == schema && !strings.Contains(first, "*") && globMatches(rest, name)
		if namesTable && !e.Table(n) {
			t.Errorf("%q does not exclude the table %#v", exclusion, n)
		}
		if dotted && globMatches(first, name) && globMatches(rest, column) && !e.Column(n, column) {
			t.Errorf("%q does not exclude the column %q of %#v", exclusion, column, n)
		}
		if !dotted && e.Column(n, column) {
			t.Errorf("%q names tables, but excludes the column %q of %#v", exclusion, column, n)
		}
		if !strings.ContainsAny(exclusion, ".*") && e.Table(n) != strings.EqualFold(exclusion, name) {
			t.Errorf("%q excludes the table %#v: got %t", exclusion, n, e.Table(n))
		}
	})
}
