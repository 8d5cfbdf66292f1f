package table

import (
	"slices"
)

// pieceBytes bounds the lines of a Rows that has several.
const pieceBytes = 1 << 20

// Rows is a piece of what an [ExactReader] has read. An entity is in it once, except that a key's other
// spelling may be among those that are gone.
type Rows struct {
	Lines []byte
	// Gone holds the ids that were asked for, and that no visible row has. It leaves out those that no row can have.
	Gone       []string
	Unreadable []Unreadable
	// Position is where the next page begins.
	Position string
	// Answered counts the ids that this piece and those before it answer.
	Answered int
}

// Unreadable is a row that cannot be sent.
type Unreadable struct{ ID, Reason string }

const (
	reasonTooLarge = "it exceeds the producer's limit of 64 MiB"
	reasonFailed   = "one of its values raises an error when it is read"
)

// exactRow is a row as a dialect hands it over. The collector keeps none of its bytes.
type exactRow struct {
	// index is that of the id by which it was found.
	index int
	id    string
	line  []byte
	// reason, if set, says why there is no line.
	reason   string
	position string
}

// collector gathers rows into pieces.
type collector struct {
	// limit is the size beyond which it takes no further entity.
	limit      int
	rows, size int
	pieces     []Rows
	piece      Rows

	// In a lookup, the piece answers the ids from first to next. settled marks those that are not gone.
	asked       []string
	settled     []bool
	first, next int
	// respelled holds the piece's rows that were found by an equal key in another spelling.
	respelled []exactRow
}

// add returns ErrBrokenOff if there is no room.
func (c *collector) add(row exactRow) error {
	if len(row.line) > MaxLineBytes {
		row.line = nil
		row.reason = reasonTooLarge
	}
	// On SQLite an id may find several rows, which stay together.
	if c.asked == nil || row.index >= c.next {
		if c.size > c.limit {
			return ErrBrokenOff
		}
		if len(c.piece.Lines) > 0 && len(c.piece.Lines)+len(row.line) > pieceBytes {
			c.closePiece()
		}
	}
	c.rows++
	c.size += len(row.line) + len(row.reason)
	if c.asked == nil {
		c.piece.Position = row.position
		c.write(row)
		return nil
	}
	c.next = row.index + 1
	switch {
	case row.id != c.asked[row.index]:
		row.line = slices.Clone(row.line)
		c.respelled = append(c.respelled, row)
	case !c.settled[row.index]:
		c.settled[row.index] = true
		c.write(row)
	}
	return nil
}

func (c *collector) write(row exactRow) {
	if row.reason != "" {
		c.piece.Unreadable = append(c.piece.Unreadable, Unreadable{ID: row.id, Reason: row.reason})
		return
	}
	// Doubling copies less than append's own growth does.
	if lines := c.piece.Lines; cap(lines)-len(lines) < len(row.line) {
		c.piece.Lines = slices.Grow(lines, max(len(row.line), min(3*len(lines), pieceBytes-len(lines))))
	}
	c.piece.Lines = append(c.piece.Lines, row.line...)
}

func (c *collector) closePiece() {
	written := map[string]bool{}
	for i := c.first; i < c.next; i++ {
		if !c.settled[i] {
			c.piece.Gone = append(c.piece.Gone, c.asked[i])
		} else if len(c.respelled) > 0 {
			written[c.asked[i]] = true
		}
	}
	for _, row := range c.respelled {
		if !written[row.id] {
			written[row.id] = true
			c.write(row)
		}
	}
	c.piece.Answered = c.next
	c.pieces = append(c.pieces, c.piece)
	c.piece = Rows{Position: c.piece.Position}
	c.first = c.next
	c.respelled = nil
}

func (c *collector) finish() []Rows {
	c.closePiece()
	return c.pieces
}
