package consumer

import (
	"strings"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/ids"
)

// A producer's cursor covers a whole response, so a checkpoint inside one holds two: the cursor before
// the response, to resume from while skipping up to the checkpoint's id, and the cursor after it, as a
// witness. Without the witness, a restore to a point inside the response would leave the first cursor
// valid, and new events that reuse the ids up to the checkpoint would be skipped.
const witnessMark = " "

func (c Checkpoint) cursors() (resume, witness string, err error) {
	resume, witness, inside := strings.Cut(c.Cursor, witnessMark)
	if inside && (resume == "" || witness == "") || !utf8.ValidString(c.Cursor) {
		err = fault.ErrBadCursor.New("%.40q is not a checkpoint's cursor", c.Cursor)
	}
	return resume, witness, err
}

// span is the part of the feed that one response covers.
type span struct {
	before   string // the previous response's cursor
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
	return Checkpoint{ID: id, Cursor: s.before + witnessMark + s.cursor, Valid: true}
}

// response is one message from the producer.
type response struct {
	span
	events []Event
	head   int64
	skips  ids.Skips // in the first of a subscription
	bytes  int
}
