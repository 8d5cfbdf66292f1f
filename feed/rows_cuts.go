package feed

import (
	"context"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/store"
)

// A cut costs much the same for one event as for many, and under load that cost is the writers'. So the
// next one waits for as long as the events' rate calls for, or the last one's own length.
const (
	leastCutRest = 40 * time.Millisecond
	busyCutRest  = 200 * time.Millisecond
	// busyRate is the events a second at which the rest is busyCutRest.
	busyRate    = 7000
	mostCutRest = 500 * time.Millisecond
)

// rowBatchBytes is the size at which a cut goes on in another batch.
const rowBatchBytes = 1 << 20

// trackCheck is one of Run's checks of the tracked tables.
type trackCheck struct {
	began  time.Time
	health []store.Health
	// next is the first pass after it.
	next ticket
}

// follow sends the entities of the next events, as a cut if it can.
func (c *copier) follow(ctx context.Context) error {
	if pace.Sleep(ctx, time.Until(c.rested)) != nil {
		return context.Cause(ctx)
	}
	var changes store.Changes
	known := c.tip.Head
	ok, err := c.read(ctx, func(ctx context.Context) (err error) {
		changes, err = c.rows.Changes(ctx, c.at.position, c.first.skips.Advance(c.at.position, pageSpan), c.feed.tail.view.Load().tip)
		return err
	})
	if !ok {
		return err
	}
	if changes.Tip.Head < known {
		return errReplaced
	}
	took := time.Since(changes.Time)
	if err := c.vouch(ctx, changes.Tip, changes.Unnumbered); err != nil {
		return err
	}
	floors := slices.DeleteFunc(changes.Floors, func(f store.Floor) bool { return !c.covers(f.Type) })
	if err := new(origins).checkFloors(floors, c.at); err != nil {
		return err
	}

	batches := gather(changes.Rows)
	last := batches[len(batches)-1]
	for _, b := range batches[:len(batches)-1] {
		if err := c.send(ctx, b); err != nil {
			return err
		}
	}
	c.at.position = changes.Through
	if changes.Cut {
		last.Cut = changes.Time
		c.rested = changes.Time.Add(cutRest(changes.Events, changes.Time.Sub(c.cut), took))
	}
	c.cut = last.Cut
	return c.send(ctx, last)
}

// cutRest is the least time from the start of a cut to that of the next. Its events arrived within span.
func cutRest(events int, span, took time.Duration) time.Duration {
	load := min(1, float64(events)/max(span, time.Millisecond).Seconds()/busyRate)
	return max(leastCutRest, time.Duration(load*float64(busyCutRest)), min(4*took, mostCutRest))
}

// gather puts pieces into at least one batch.
func gather(pieces []store.TypeRows) []RowBatch {
	batches := []RowBatch{{}}
	size := 0
	for _, piece := range pieces {
		bytes := len(piece.Lines) + 128*len(piece.Unreadable)
		for _, id := range piece.Gone {
			bytes += len(id) + 2
		}
		if bytes == 0 {
			continue
		}
		rows := batches[len(batches)-1].Rows
		if len(rows) > 0 && (size+bytes > rowBatchBytes || rows[len(rows)-1].Type == piece.Type) {
			batches = append(batches, RowBatch{})
			rows = nil
			size = 0
		}
		batches[len(batches)-1].Rows = append(rows, rowsOf(piece.Type, piece.Rows))
		size += bytes
	}
	return batches
}

func (c *copier) covers(entityType string) bool {
	_, covered := c.held[entityType]
	return covered
}

// passOver moves the position over the events in memory that change no covered row. It reports whether
// that has taken it to the view's head.
func (c *copier) passOver(v *view) bool {
	if c.at.position >= v.tip.Head {
		return true
	}
	if c.at.position < v.recent.after {
		return false
	}
	tenants := c.sub.Scope.Tenants
	changes := func(e *Event) bool {
		return e.Type != "snapshot" && c.covers(e.EntityType) && (len(tenants) == 0 || slices.Contains(tenants, e.TenantID))
	}
	found, through := v.recent.read(c.at.position, v.tip.Head, changes, 1, 1)
	if len(found) > 0 {
		return false
	}
	c.at.position = through
	return through >= v.tip.Head
}

// idle waits for news. A little before a heartbeat is due it repeats the last cut, without a query of its
// own: that holds up to Run's latest check of the tables, if no event tells of a change by then.
func (c *copier) idle(ctx context.Context, v *view) error {
	due := time.NewTimer(c.sub.Heartbeat*3/4 - time.Since(c.sent))
	defer due.Stop()
	select {
	case <-ctx.Done():
		return nil
	case <-v.changed:
		if time.Since(c.sent) < c.sub.Heartbeat*3/4 {
			return nil
		}
	case <-due.C:
	}
	asOf := c.cut
	v, err := c.feed.tail.recent(ctx)
	check := c.feed.lastCheck.Load()
	if err == nil && check != nil && check.began.After(asOf) {
		if !c.rows.Agrees(check.health) {
			return c.follow(ctx)
		}
		asOf = check.began
		v, _, err = c.feed.tail.await(ctx, check.next, needPass)
	}
	if err != nil {
		return fault.Wrap(ctx, err)
	}
	if err := c.observe(v.tip); err != nil {
		return err
	}
	if v.tip.Tracks > c.surveyed || !c.passOver(v) {
		return nil
	}
	c.cut = asOf
	return c.send(ctx, RowBatch{Cut: asOf})
}
