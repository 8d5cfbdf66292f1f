// Package copytext writes and reads a field in the text format of PostgreSQL's COPY, which exact rows have
// on every database.
package copytext

import "strings"

// Null is the field that stands for NULL. No text escapes to it.
const Null = `\N`

var (
	escaper   = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)
	unescaper = strings.NewReplacer(`\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r", `\b`, "\b", `\f`, "\f", `\v`, "\v")
)

// Escape returns a field without a tab or a line break.
func Escape(text string) string { return escaper.Replace(text) }

// Unescape reads a field that Escape or PostgreSQL wrote.
func Unescape(field string) string {
	if !strings.Contains(field, `\`) {
		return field
	}
	return unescaper.Replace(field)
}
