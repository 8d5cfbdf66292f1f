// Package terminal writes for a person: users' text made harmless, tables and progress bars.
package terminal

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/eventjson"
)

// Printable returns users' text as one line that a terminal only displays.
// Control characters and invalid bytes become escapes such as \n and \x1b.
func Printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if eventjson.SteersTerminal(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// PrintableJSON is [Printable] for valid JSON, whose meaning and layout it keeps.
func PrintableJSON(json string) string {
	var b strings.Builder
	for _, r := range json {
		// Below the space, valid JSON has only the white space between values.
		if r > ' ' && eventjson.SteersTerminal(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// NewTable aligns tab-separated columns when it is flushed.
func NewTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }
