package feed

import (
	"errors"
	"testing"
)

var storedCursor = cursor{feed: 1 << 59, position: 300, vouched: 301, epoch: 77, stamp: 1_798_000_000_000_000, began: 1000, prunes: 2}

// Consumers have stored cursors of this form.
func TestCursorEncodingIsStable(t *testing.T) {
	const text = "AYCAgICAgICACKwCrQJNgMC5-tfomAPoBwLwFEdl"
	if got, err := parseCursor(text); err != nil || got != storedCursor || storedCursor.String() != text {
		t.Errorf("parsed %+v (%v), and wrote %s", got, err, storedCursor)
	}
	for i := range len(text) - 1 {
		for _, garbled := range []string{text[:i], text[:i] + "~" + text[i+1:], text[:i] + string(text[i]^1) + text[i+1:]} {
			if _, err := parseCursor(garbled); !errors.Is(err, ErrBadCursor) {
				t.Errorf("%q: %v", garbled, err)
			}
		}
	}
}

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "AQ", "42", storedCursor.String(), cursor{}.String(), cursor{position: -1}.String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseCursor(text)
		if err != nil {
			if !errors.Is(err, ErrBadCursor) {
				t.Fatal(err)
			}
			return
		}
		if again, err := parseCursor(c.String()); err != nil || again != c || c.position < 0 {
			t.Fatalf("%+v came back as %+v (%v)", c, again, err)
		}
	})
}
