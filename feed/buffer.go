package feed

import (
	"context"
	"slices"

	"github.com/outfeed/outfeed/store"
)

const (
	bufferBytes = 16 << 20
	// bufferEvents gives way to the newest pass, which no subscriber has read yet.
	bufferEvents = 2 * maxBatchEvents
	// What an Event and its map take in memory beyond Event.Size.
	eventOverhead = 128
)

// buffer holds the newest events, all of those above after. They are of one epoch, so their ids are
// consecutive. Copies share the array, and only the newest copy is appended to, so readers need no lock.
type buffer struct {
	after  int64
	events []Event
	bytes  int
	// evicted counts the bytes of dropped events that the array may still hold.
	evicted int
}

func (b *buffer) head() int64 {
	if len(b.events) == 0 {
		return b.after
	}
	return b.events[len(b.events)-1].ID
}

// fill extends the buffer to the tip's head, beginning with the events that the pass brought along. It
// returns false if that was not wanted, not worth it or not possible. The buffer must then start again,
// and subscribers read the gap from the table, where errors and floors are dealt with.
func (b *buffer) fill(ctx context.Context, s *store.Store, tip store.Tip, skips store.Skips, peeked []Event, wanted bool) bool {
	gap := skips.Count(b.head(), tip.Head)
	if gap == 0 {
		return true
	}
	if !wanted || gap < 0 || gap > bufferBytes/(2*eventOverhead) {
		return false
	}
	before := b.bytes
	if n := len(peeked); n > 0 && peeked[n-1].ID == skips.Advance(b.head(), int64(n)) {
		b.add(peeked)
	}
	for q := (store.Query{Until: tip.Head, MaxEvents: int(gap), MaxBodyBytes: bufferBytes / 2}); b.head() < tip.Head; {
		q.After = b.head()
		page, err := s.Read(ctx, q)
		if err != nil || page.Tip.Epoch != tip.Epoch || skips.Count(q.After, page.Through) != int64(len(page.Events)) || b.bytes-before > bufferBytes {
			return false
		}
		b.add(fromStore(page.Events))
		q.MaxEvents = min(int(gap), page.NextMaxEvents)
	}
	for b.bytes > bufferBytes || len(b.events) > max(bufferEvents, int(gap)) {
		size := b.events[0].Size() + eventOverhead
		b.after, b.events, b.bytes, b.evicted = b.events[0].ID, b.events[1:], b.bytes-size, b.evicted+size
	}
	if b.evicted > bufferBytes/2 {
		b.events, b.evicted = slices.Clone(b.events), 0
	}
	return true
}

func (b *buffer) add(events []Event) {
	for i := range events {
		b.bytes += events[i].Size() + eventOverhead
	}
	b.events = append(b.events, events...)
}

// read copies out up to one batch of the events in (after, until] that match, and returns the id up to
// which it looked. The buffer must hold an event above after. A copy keeps a stalled subscriber from
// pinning the whole array.
func (b *buffer) read(after, until int64, match func(*Event) bool, maxEvents, maxBytes int) (events []Event, through int64) {
	through, size := after, 0
	for i := max(0, after+1-b.events[0].ID); through < min(until, b.head()) && len(events) < maxEvents && size < maxBytes; i++ {
		e := &b.events[i]
		through = e.ID
		if match(e) {
			events, size = append(events, *e), size+e.Size()
		}
	}
	return events, through
}
