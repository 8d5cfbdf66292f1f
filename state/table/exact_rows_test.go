package table

import (
	"testing"

	"github.com/outfeed/outfeed/internal/copytext"
)

// FuzzCopiedLine checks that no id or value can pass for a separator, a NULL or a verdict.
func FuzzCopiedLine(f *testing.F) {
	for _, seed := range []string{"", "1", "a\tb", "a\nb\r", `\N`, `\\t`, `\`, verdictFailed, "\xff"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, id, value string) {
		line := copytext.Escape(id) + "\t" + copytext.Escape(value) + "\n"
		row := parseCopied([]byte("\t" + line))
		if row.id != id || string(row.line) != line || row.reason != "" {
			t.Errorf("%q was read as %#v", line, row)
		}
		row = parseCopied([]byte(verdictTooLarge + "\t" + line))
		if row.id != id || row.line != nil || row.reason != reasonTooLarge {
			t.Errorf("%q, too large, was read as %#v", line, row)
		}
	})
}
