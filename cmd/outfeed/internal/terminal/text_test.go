package terminal

import (
	"testing"
)

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		`Zürich "東京" \n`:             `Zürich "東京" \n`,
		"a\nb\r\tc\x1b[2J\x7f\x00":   `a\nb\r\tc\x1b[2J\x7f\x00`,
		"\u009b\u202e\u2028\xff\xc2": `\u009b\u202e\u2028\xff\xc2`,
	} {
		if got := Printable(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
