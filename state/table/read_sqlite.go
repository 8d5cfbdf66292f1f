package table

import (
	"bytes"
	"unicode/utf8"
)

// statement asks for blobs. Drivers turn computed text that looks like a date into a time, and back into other text.
func (sqlite) statement(_ *Table, query string, _ int) (string, []any) {
	return "select cast(id as blob), cast(tenant as blob), state, key from (" + query + ")", nil
}

func (sqlite) stateColumn(state string) string { return state }

func (sqlite) size(state string) string { return "length(cast(" + state + " as blob))" }

func (sqlite) validState(state []byte) []byte {
	if utf8.Valid(state) {
		return state
	}
	return bytes.ToValidUTF8(state, []byte("\uFFFD"))
}

// isolatedState is the plain state, whose expressions accept any value.
func (sqlite) isolatedState(t *Table) string { return t.State("t") }

func (sqlite) rowFailure(error) bool { return false }

// lockRefused is false, since SQLite locks no single table.
func (sqlite) lockRefused(error) bool { return false }
