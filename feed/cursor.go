package feed

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/store"
)

const cursorVersion = 1

// cursor is a position together with the history that it belongs to. Consumers store it, so its
// encoding must stay readable: a version byte, the fields as varints and a CRC-32, in URL-safe base64.
type cursor struct {
	feed     int64
	position int64
	// vouched is the highest id that the reader depends on. Inline state and pruning can put it above position.
	vouched int64
	// epoch is the one in which vouched was handed out.
	epoch int64
	// stamp is no earlier than any event up to vouched. SQLite's triggers can reuse ids before the feed
	// has begun a new epoch; those events are later than the stamp.
	stamp int64
	// began is the head at which a replay from the oldest event began, and 0 for other readers.
	// prunes is Tip.Prunes when the reader began.
	began, prunes int64
}

func (c *cursor) fields() []*int64 {
	return []*int64{&c.feed, &c.position, &c.vouched, &c.epoch, &c.stamp, &c.began, &c.prunes}
}

func (c cursor) String() string {
	b := append(make([]byte, 0, 80), cursorVersion)
	for _, field := range c.fields() {
		b = binary.AppendUvarint(b, uint64(*field))
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

// parseCursor also reads "ID.CURSOR", with which a reader resumes inside a batch. That stands at the id,
// and vouches for all that the batch's cursor does. The id comes first so that a cut breaks the checksum.
func parseCursor(text string) (cursor, error) {
	digits, whole, inside := strings.Cut(text, ".")
	if !inside {
		return decodeCursor(text)
	}
	id, err := strconv.ParseUint(digits, 10, 63)
	if err != nil {
		return cursor{}, fault.ErrBadCursor.New("%.40q has no id before its dot", text)
	}
	c, err := decodeCursor(whole)
	if err != nil {
		return cursor{}, err
	}
	if int64(id) > c.position {
		return cursor{}, fault.ErrBadCursor.New("id %d lies beyond the cursor that it comes with, which stands at %d", id, c.position)
	}
	c.position = int64(id)
	return c, nil
}

func decodeCursor(text string) (cursor, error) {
	garbled := fault.ErrBadCursor.New("%.40q is not a cursor that a feed handed out", text)
	b, err := base64.RawURLEncoding.DecodeString(text)
	end := len(b) - 4
	if err != nil || end < 1 || crc32.ChecksumIEEE(b[:end]) != binary.BigEndian.Uint32(b[end:]) {
		return cursor{}, garbled
	}
	if b[0] != cursorVersion {
		return cursor{}, fault.ErrBadCursor.New("its format %d is of a later release than this server", b[0])
	}
	var c cursor
	b = b[1:end]
	for _, field := range c.fields() {
		value, n := binary.Uvarint(b)
		if n <= 0 || int64(value) < 0 {
			return cursor{}, garbled
		}
		*field, b = int64(value), b[n:]
	}
	if len(b) > 0 || c.position > c.vouched {
		return cursor{}, garbled
	}
	return c, nil
}

// at returns the cursor at a position, which it then vouches for.
func (c cursor) at(position int64, v *view) cursor {
	c.position, c.vouched = position, max(c.vouched, position)
	c.epoch = v.epochOf(c.vouched)
	return c
}

// epochOf returns the token of the epoch that handed out id. Naming that one, rather than the current
// one, keeps a cursor valid in every backup that holds what the reader has seen.
func (v *view) epochOf(id int64) int64 {
	for _, e := range slices.Backward(v.epochs) {
		if e.After < id {
			return e.Token
		}
	}
	return v.epochs[0].Token
}

// checkID fails unless a reader may start after id. It returns the position to start from.
func (v *view) checkID(id int64) (int64, error) {
	skip, skipped := v.skips.Find(id)
	switch {
	case skipped && id == skip.Next-1: // asks for the event that has the next id
		return skip.After, nil
	case skipped:
		return 0, rewound("the starting id", id, skip.After)
	case id > v.tip.Head:
		return 0, fault.ErrBeyondHead.New("the starting id is %d and the head is %d; is this another database, or a restored one?", id, v.tip.Head)
	}
	return id, nil
}

func rewound(what string, id, head int64) error {
	return fault.ErrRewound.New("%s %d is of a history that this database does not hold; it was restored or failed over, and kept the events up to id %d", what, id, head)
}

// checkCursor fails unless the history that the cursor depends on is part of this one. It returns the
// cursor as it holds in this history.
func (f *Feed) checkCursor(ctx context.Context, v *view, c cursor) (cursor, error) {
	if c.feed != v.tip.Feed {
		return c, fault.ErrForeign.New("it was not handed out by %q, or that feed's tables were made anew", f.config.Name)
	}
	if c.vouched == 0 {
		return c, nil
	}
	// kept reports whether the events up to id are still those that the cursor knew of.
	kept := func(id int64) (bool, error) {
		stamp, err := shared(ctx, f.reads, func(ctx context.Context) (int64, error) { return f.store.Stamp(ctx, id) })
		return id <= v.tip.Head && stamp <= c.stamp, err
	}
	i := slices.IndexFunc(v.epochs, func(e store.Epoch) bool { return e.Token == c.epoch })
	if i >= 0 {
		for _, later := range v.epochs[i+1:] {
			if later.After < c.vouched {
				return c, rewound("the cursor's id", c.vouched, later.After)
			}
		}
	} else if skip, skipped := v.skips.Find(c.vouched); skipped {
		return c, rewound("the cursor's id", c.vouched, skip.After)
	}
	same, err := kept(c.vouched)
	if err == nil && (i < 0 || !same) {
		err = fault.ErrRewound.New("the cursor has seen id %d of a history that this database does not hold; it was restored or failed over", c.vouched)
	}
	if err == nil && c.began > c.vouched {
		if same, err = kept(c.began); !same {
			c.began = c.vouched // the ids in between may now be those of tombstones that the replay is owed
		}
	}
	c.position, c.vouched = v.skips.Settle(c.position), v.skips.Settle(c.vouched)
	return c, err
}
