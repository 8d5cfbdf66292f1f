package consumer

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/ids"
)

// cursorAt returns the cursor for an id inside the response that had the given one.
func cursorAt(id int64, cursor string) string { return strconv.FormatInt(id, 10) + "." + cursor }

// resumeCursor returns the cursor to subscribe with, or "" for a bare id.
func (c Checkpoint) resumeCursor() (string, error) {
	// Release 0.1 stored a checkpoint inside a response as the cursors before and after that response.
	before, after, pair := strings.Cut(c.Cursor, " ")
	if pair && (before == "" || after == "") || !utf8.ValidString(c.Cursor) {
		return "", fault.ErrBadCursor.New("%.40q is not a checkpoint's cursor", c.Cursor)
	}
	if pair {
		return cursorAt(c.ID, after), nil
	}
	return c.Cursor, nil
}

// span is the part of the feed that one response covers.
type span struct {
	cursor   string
	position int64
	lastID   int64 // of its last event, or 0
	caughtUp bool
	opening  bool // it is the first of its subscription
}

// end is the checkpoint once all of the span's events are handled.
func (s span) end() Checkpoint { return Checkpoint{ID: s.position, Cursor: s.cursor, Valid: true} }

// at is the checkpoint once the span's events up to id are handled.
func (s span) at(id int64) Checkpoint {
	if id >= s.lastID {
		return s.end()
	}
	if s.cursor == "" { // the plain contract has none
		return Checkpoint{ID: id, Valid: true}
	}
	return Checkpoint{ID: id, Cursor: cursorAt(id, s.cursor), Valid: true}
}

// response is one message from the producer.
type response struct {
	span
	events []Event
	head   int64
	skips  ids.Skips // in the first of a subscription
	bytes  int
	// continues says that the transaction of the last event so far may go on in the next response.
	continues bool
}
