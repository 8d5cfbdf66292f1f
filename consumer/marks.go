package consumer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/shard"
)

// marks are what is handled beyond a checkpoint: for some shards, of any count, the id up to which their
// events are. Partitions leave them when they stop, and so do shards when their number changes. They are
// stored behind the cursor, so that they move with it and any reset removes them.
type marks map[shard.Shard]int64

// splitMarks returns a stored checkpoint without its marks, and the marks.
func splitMarks(c Checkpoint) (Checkpoint, marks, error) {
	parts := strings.Split(c.Cursor, ";")
	c.Cursor = parts[0]
	m := marks{}
	for _, text := range parts[1:] {
		var s shard.Shard
		var id int64
		_, err := fmt.Sscanf(text, "%d:%d:%d", &s.Count, &s.Index, &id)
		if err != nil || s.Index < 0 || s.Index >= s.Count || s.Count > shard.MaxCount*maxPartitions {
			return c, nil, fault.ErrBadCursor.New("%.40q is not a mark of a checkpoint", text)
		}
		m.add(s, id)
	}
	return c, m, nil
}

func (m marks) add(s shard.Shard, id int64) { m[s] = max(m[s], id) }

// onto returns a checkpoint with the marks that lie beyond it, in place of any that it had.
func (m marks) onto(c Checkpoint) Checkpoint {
	if len(m) == 0 {
		return c
	}
	cursor, _, _ := strings.Cut(c.Cursor, ";")
	text := []byte(cursor)
	inOrder := func(a, b shard.Shard) int {
		return cmp.Or(cmp.Compare(a.Count, b.Count), cmp.Compare(a.Index, b.Index))
	}
	for _, s := range slices.SortedFunc(maps.Keys(m), inOrder) {
		if m[s] > c.ID {
			text = fmt.Appendf(text, ";%d:%d:%d", s.Count, s.Index, m[s])
		}
	}
	c.Cursor = string(text)
	return c
}

// coverage tells the events that marks cover. The zero value covers none.
type coverage struct {
	marks   marks
	counts  []int
	highest int64
}

func (m marks) coverage() coverage {
	c := coverage{marks: maps.Clone(m)}
	for s, id := range m {
		c.highest = max(c.highest, id)
		if !slices.Contains(c.counts, s.Count) {
			c.counts = append(c.counts, s.Count)
		}
	}
	return c
}

func (c coverage) covers(e *Event) bool {
	if e.ID > c.highest {
		return false
	}
	hash := shard.Hash(e.EntityType, e.EntityID)
	return slices.ContainsFunc(c.counts, func(count int) bool { return e.ID <= c.marks[shard.Of(hash, count)] })
}

// checkHistory fails if a mark is of events that a restore has lost, as a subscription's first response shows.
func (c coverage) checkHistory(opening *response) error {
	for _, id := range c.marks {
		skip, skipped := opening.skips.Find(id)
		// A shard that has handled all but the event after a skip is at the last skipped id.
		if skipped && id < skip.Next-1 || id > opening.head {
			return fault.ErrRewound.New("the consumer has handled id %d, of a history that the producer's database does not hold", id)
		}
	}
	return nil
}

// sift removes the events that are handled, and those of other shards, which a producer may not know of.
func (r *reader) sift(resp *response) {
	if r.cfg.shard.Count <= 1 && r.handled.highest <= r.at.ID {
		return
	}
	resp.events = slices.DeleteFunc(resp.events, func(e Event) bool {
		return r.handled.covers(&e) || !r.cfg.shard.Has(e.EntityType, e.EntityID)
	})
	resp.lastID = 0
	if n := len(resp.events); n > 0 {
		resp.lastID = resp.events[n-1].ID
	}
}
