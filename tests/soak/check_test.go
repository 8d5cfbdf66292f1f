package soak

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// event is what a reader can tell one event from another by.
type event struct {
	ID                   int64
	EntityType, EntityID string
}

// appended tells the writers' own events from those that were captured.
func (e event) appended() bool {
	return e.EntityType == plain || e.EntityType == paid || e.EntityType == pruned
}

// write is a writer's record of one append. Its token is the event's entity id.
type write struct {
	tx, place int // its transaction, and its place in that
	era       int
	// appended is taken before the append, and acknowledged after the commit succeeded. That is 0 if it did not.
	appended, acknowledged time.Duration
	rolledBack             bool
}

// era is the final content of one database. A restore or a failover begins another.
type era struct {
	numbered []event         // in the order in which they were inserted, pruned ones too
	runs     []int64         // for each of those, when the server that numbered it had started
	ledger   map[string]bool // the tokens that the writers' own rows hold
	// transactions holds the transaction id of each numbered event.
	transactions []int64
}

// session is what one reader saw of one entity type between its start from 0 and its end, over all its reconnections.
type session struct {
	reader, entityType string
	seen               []event
	commits            []int64 // for the transactional consumer, which of its own transactions applied each event
	rewound            bool    // it ended with that error
	finished           bool    // it was read until the final head
}

// probe is something that had to happen while something else was stuck.
type probe struct {
	what   string
	passed bool
}

// comparison holds the rows, by table and id, once the mirror has had time to catch up.
type comparison struct {
	when             string
	producer, mirror map[string]string
}

type history struct {
	writes         map[string]*write
	eras           []era
	losses         int // the restores and failovers that lost history
	sessions, once []session
	live, harmless []probe
	comparisons    []comparison
	audits         []totals // what each commit of the bank's mirror left
	audited        []probe  // that it got somewhere
}

// checkers return the first breach of their guarantee.
var checkers = map[string]func(*history) error{
	"Atomic": (*history).atomic, "Complete": (*history).complete, "Ordered": (*history).ordered, "Grouped": (*history).grouped,
	"Live":      func(h *history) error { return firstFailed(h.live) },
	"Harmless":  func(h *history) error { return firstFailed(h.harmless) },
	"Resumable": (*history).resumable, "Once": (*history).appliedOnce, "Convergent": (*history).convergent,
	"Consistent": (*history).consistent,
}

func (h *history) atomic() error {
	for i, era := range h.eras {
		events := map[string]bool{}
		for _, e := range era.numbered {
			if !e.appended() {
				continue
			}
			if w := h.writes[e.EntityID]; w == nil || w.rolledBack || !era.ledger[e.EntityID] || events[e.EntityID] {
				return fmt.Errorf("era %d has %v, which did not commit, or has it twice", i, e)
			}
			events[e.EntityID] = true
		}
		for token, w := range h.writes {
			if (era.ledger[token] || w.era == i && w.acknowledged > 0 && !w.rolledBack) && !events[token] {
				return fmt.Errorf("era %d has no event for %s, which committed", i, token)
			}
		}
	}
	return nil
}

// complete demands that ids rise by one from 1, skip ahead exactly where the server has restarted, and
// go to one event in all histories together.
func (h *history) complete() error {
	type numbering struct {
		event
		run int64
	}
	owners := map[int64]numbering{}
	for i, era := range h.eras {
		var last numbering
		for n, e := range era.numbered {
			this := numbering{e, era.runs[n]}
			restarted := n > 0 && this.run != last.run
			owner, taken := owners[e.ID]
			switch {
			case !restarted && e.ID != last.ID+1:
				return fmt.Errorf("in era %d, id %d follows %d with no restart", i, e.ID, last.ID)
			case restarted && e.ID <= last.ID+1:
				return fmt.Errorf("in era %d, id %d follows %d across a restart, and skips nothing", i, e.ID, last.ID)
			case e.ID >= 1<<53:
				return fmt.Errorf("in era %d, id %d is too large for a JSON number", i, e.ID)
			case taken && owner != this:
				return fmt.Errorf("in era %d, %v reuses the id of %v", i, e, owner.event)
			}
			owners[e.ID], last = this, this
		}
	}
	for _, s := range slices.Concat(h.sessions, h.once) {
		for _, e := range s.seen {
			if owners[e.ID].event != e {
				return fmt.Errorf("%s was served %v, but that id went to another event", s.reader, e)
			}
		}
	}
	return nil
}

func (h *history) ordered() error {
	for _, s := range h.sessions {
		for i := 1; i < len(s.seen); i++ {
			if s.seen[i].ID <= s.seen[i-1].ID {
				return fmt.Errorf("%s saw id %d after %d", s.reader, s.seen[i].ID, s.seen[i-1].ID)
			}
		}
	}
	for _, era := range h.eras {
		var latestAppend time.Duration
		places := map[int]int{}
		for _, e := range era.numbered {
			w := h.writes[e.EntityID]
			if w == nil || !e.appended() {
				continue
			}
			if w.place < places[w.tx] {
				return fmt.Errorf("%v follows a later append of its transaction", e)
			}
			if w.acknowledged > 0 && w.acknowledged < latestAppend {
				return fmt.Errorf("%v follows an event that was appended after it committed", e)
			}
			latestAppend, places[w.tx] = max(latestAppend, w.appended), w.place
		}
	}
	return nil
}

func firstFailed(probes []probe) error {
	for _, p := range probes {
		if !p.passed {
			return fmt.Errorf("waited in vain for %s", p.what)
		}
	}
	return nil
}

func (h *history) resumable() error { return h.unbroken(h.sessions) }

func (h *history) appliedOnce() error { return h.unbroken(h.once) }

// unbroken demands that each session is a run, with nothing skipped or repeated, of a single era. It
// must begin with that era's first event, unless its type is pruned.
func (h *history) unbroken(sessions []session) error {
	rewinds := map[string]int{}
	for _, s := range sessions {
		if s.rewound {
			if rewinds[s.reader]++; rewinds[s.reader] > h.losses {
				return fmt.Errorf("%s was told of more rewinds than the %d that happened", s.reader, h.losses)
			}
		}
		eras := h.eras
		if s.finished {
			eras = eras[len(eras)-1:]
		}
		var err error
		for _, era := range eras {
			if err = s.isRunOf(era); err == nil {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.reader, err)
		}
	}
	return nil
}

func (s session) isRunOf(r era) error {
	var owed []event
	for _, e := range r.numbered {
		if e.EntityType == s.entityType && (e.EntityType != pruned || len(s.seen) > 0 && e.ID >= s.seen[0].ID) {
			owed = append(owed, e)
		}
	}
	for i, e := range s.seen {
		if i == len(owed) {
			return fmt.Errorf("saw %v beyond the end", e)
		}
		if e != owed[i] {
			return fmt.Errorf("lost %v, and saw %v in its place", owed[i], e)
		}
	}
	if s.finished && len(s.seen) < len(owed) {
		return fmt.Errorf("lost %v, and all after it", owed[len(s.seen)])
	}
	return nil
}

func (h *history) convergent() error {
	for _, c := range h.comparisons {
		for _, key := range slices.Concat(slices.Sorted(maps.Keys(c.producer)), slices.Sorted(maps.Keys(c.mirror))) {
			if c.producer[key] != c.mirror[key] {
				return fmt.Errorf("%s, row %s is %q at the producer and %q in the mirror", c.when, key, c.producer[key], c.mirror[key])
			}
		}
	}
	return nil
}
