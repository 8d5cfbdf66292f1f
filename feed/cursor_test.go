package feed

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/big"
	"slices"
	"strings"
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

// FuzzCursorFields gives each input a valid checksum, which the fuzzer would not find.
func FuzzCursorFields(f *testing.F) {
	f.Add([]byte{cursorVersion, 1, 2, 3, 4, 5, 6, 7})
	f.Add([]byte{cursorVersion, 1, 3, 2, 4, 5, 6, 7})
	f.Add([]byte{cursorVersion + 1, 1, 2, 3, 4, 5, 6, 7})
	f.Add(binary.AppendUvarint([]byte{cursorVersion, 1, 2, 3, 4, 5, 6}, 1<<63))
	f.Fuzz(func(t *testing.T, body []byte) {
		sealed := binary.BigEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))
		c, err := parseCursor(base64.RawURLEncoding.EncodeToString(sealed))
		if errors.Is(err, ErrBadCursor) {
			return
		}
		negative := slices.ContainsFunc(c.fields(), func(field *int64) bool { return *field < 0 })
		if err != nil || body[0] != cursorVersion || negative || c.position > c.vouched {
			t.Fatalf("%x was read as %+v (%v)", body, c, err)
		}
		again, err := parseCursor(c.String())
		if err != nil || again != c {
			t.Fatalf("%+v came back as %+v (%v)", c, again, err)
		}
	})
}

// FuzzCursorInsideABatch checks that ID.CURSOR moves only the position, and only back, and that a cut one is refused.
func FuzzCursorInsideABatch(f *testing.F) {
	for _, id := range []string{"", "0", "007", "300", "301", "-1", "+1", "1_0", "0x1", "1.2", " 1", "18446744073709551617"} {
		f.Add(id, uint64(300), uint8(1))
	}
	f.Fuzz(func(t *testing.T, id string, position uint64, cut uint8) {
		want := storedCursor
		want.position = int64(position % (1 << 62))
		want.vouched = want.position + 1
		text := id + "." + want.String()
		got, err := parseCursor(text)

		n, isNumber := new(big.Int).SetString(id, 10)
		if !isNumber || strings.ContainsAny(id, "+-") || n.Cmp(big.NewInt(want.position)) > 0 {
			if !errors.Is(err, ErrBadCursor) {
				t.Fatalf("%q was read as %+v (%v)", text, got, err)
			}
			return
		}
		want.position = n.Int64()
		if err != nil || got != want {
			t.Fatalf("%q was read as %+v (%v), want %+v", text, got, err, want)
		}
		text = text[:int(cut)%len(text)]
		got, err = parseCursor(text)
		if !errors.Is(err, ErrBadCursor) {
			t.Fatalf("cut to %q, it was read as %+v (%v)", text, got, err)
		}
	})
}
