package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/state"
)

// The size of a state is not known until it is read, so a reader resolves few at first, and then as
// many as the last ones suggest will fit stateChunkBytes.
const (
	firstStateChunk = 8
	stateChunkBytes = 1 << 20
)

// deliver hands events to the handler in batches, and moves the position to through. It stops early,
// for the rest to be read again, if there has been an erasure since the events were read.
func (r *reader) deliver(ctx context.Context, events []Event, through, erasures int64) error {
	if !r.sub.Since.IsZero() {
		events = slices.DeleteFunc(events, func(e Event) bool { return e.Time.Before(r.sub.Since) })
	}
	if r.sub.Shard.Count > 1 {
		events = slices.DeleteFunc(events, func(e Event) bool { return !r.sub.Shard.Has(e.EntityType, e.EntityID) })
	}
	if len(events) == 0 {
		r.at.position = through
		if through >= r.until || through >= r.tip.Head && !r.caughtUp || time.Since(r.sent) >= r.sub.Heartbeat {
			return r.send(Batch{Head: r.tip.Head})
		}
		return nil
	}
	// Resolving learns of later heads. Under steady writes, the reader would never be said to have caught up.
	head := r.tip.Head
	var states []state.State
	for len(events) > 0 && ctx.Err() == nil && r.feed.tail.view.Load().tip.Erasures <= erasures {
		if r.sub.State && len(states) == 0 {
			var err error
			if states, err = r.resolve(ctx, events[:min(len(events), r.stateChunk)]); err != nil {
				return err
			}
			r.omitPayloads(events[:len(states)])
		}
		n := r.fit(events, states)
		batch := Batch{Events: events[:n:n], Head: head}
		if r.sub.State {
			batch.States, states = states[:n:n], states[n:]
		}
		r.between = n < len(events) && events[n].TransactionID != events[n-1].TransactionID
		r.at.position, events = events[n-1].ID, events[n:]
		if len(events) == 0 {
			r.at.position = through
		}
		if err := r.send(batch); err != nil {
			return err
		}
	}
	return nil
}

// omitPayloads drops what the subscription has not asked for, from events that came with it all the
// same: out of the buffer, or read for their state.
func (r *reader) omitPayloads(events []Event) {
	if !r.sub.OmitPayloads {
		return
	}
	for i := range events {
		events[i].Payload, events[i].ContentType, events[i].Metadata, events[i].Erased = nil, "", nil, false
		events[i].Changed, events[i].Previous = nil, nil
	}
}

// fit returns how many of the events make the next batch: at least one.
func (r *reader) fit(events []Event, states []state.State) int {
	most := min(len(events), r.sub.MaxBatchEvents)
	if r.sub.State {
		most = min(most, len(states))
	}
	size := 0
	for n := range most {
		size += events[n].Size()
		if r.sub.State {
			size += 16 + len(states[n].JSON)
		}
		if size > r.sub.MaxBatchBytes {
			return max(n, 1)
		}
	}
	return most
}

// resolve reads the states of the first events, and makes the cursor vouch for them. A state can be newer
// than its event, and a restore could undo it while keeping the event. A pass after the read numbers every change that the
// states reflect, so a history that reaches the resulting head holds them all.
func (r *reader) resolve(ctx context.Context, events []Event) ([]state.State, error) {
	states, err := r.states(ctx, events)
	for errors.Is(err, ErrLimit) && len(events) > 1 {
		events = events[:max(1, len(events)/4)]
		states, err = r.states(ctx, events)
	}
	if err != nil {
		return nil, err
	}
	v, err := r.feed.tail.sync(ctx)
	if err != nil {
		return nil, fault.Wrap(ctx, err)
	}
	if err := r.observe(v.tip); err != nil {
		return nil, err
	}
	r.at.vouched = max(r.at.vouched, v.tip.Head)

	size := 1
	for _, s := range states {
		size += len(s.JSON)
		if s.Status == state.TooLarge { // it was read all the same
			size += state.MaxBytes
		}
	}
	r.stateChunk = max(1, min(max(r.stateChunk, 4*len(states)), stateChunkBytes*len(states)/size, maxBatchEvents))
	return states, nil
}

// send completes the batch with the reader's position, and calls the handler.
func (r *reader) send(b Batch) error {
	c := r.at
	c.stamp = r.tip.Stamp
	if !r.origins.other.oldest {
		c.began = 0
	}
	b.base, b.view = c, r.first
	c = c.at(c.position, r.first)
	r.at.vouched = c.vouched
	b.Cursor, b.Position, b.CaughtUp = c.String(), c.position, c.position >= b.Head && r.owed == 0
	r.between = r.between || c.position >= b.Head || r.endedAtHead()
	b.TransactionContinues = !r.between
	err := r.handle(b)
	r.sent, r.caughtUp = time.Now(), b.CaughtUp
	return err
}

// endedAtHead reports whether the reader has reached an end that was once the head. No head lies inside a transaction.
func (r *reader) endedAtHead() bool {
	return r.at.position >= r.until && (r.sub.Until == 0 || r.until < r.first.skips.Settle(r.sub.Until))
}
