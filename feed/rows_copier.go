package feed

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/store"
)

// copier makes the batches of one SubscribeRows.
type copier struct {
	feed    *Feed
	sub     RowSubscription
	rows    *store.RowReader
	batches chan RowBatch

	first *view     // as in a reader
	tip   store.Tip // the furthest seen
	at    cursor
	sent  time.Time

	// held is what the subscriber has once it has every batch so far.
	held map[string]Held
	// shapes is what the last survey found, when Tip.Tracks was surveyed. It is of no use while reshaped.
	// The next is not before resurvey, so that a start which tracks many tables is not surveyed after each.
	shapes   []Shape
	surveyed int64
	reshaped bool
	resurvey time.Time

	// cut is the time of the last cut, or zero if rows have followed it. The next is not before rested.
	cut, rested time.Time
}

func newCopier(f *Feed, s RowSubscription) *copier {
	return &copier{feed: f, sub: s, rows: f.store.RowReader(s.Scope), batches: make(chan RowBatch), held: map[string]Held{}, reshaped: true}
}

func (c *copier) run(ctx context.Context) error {
	err := c.start(ctx)
	for err == nil {
		err = c.step(ctx)
	}
	return err
}

// start fixes the position, and announces it.
func (c *copier) start(ctx context.Context) error {
	var resumed cursor
	var err error
	if c.sub.Cursor != "" {
		resumed, err = parseCursor(c.sub.Cursor)
		if err != nil {
			return err
		}
	}
	v, _, err := c.feed.tail.await(ctx, c.feed.tail.next(), needView)
	if err != nil {
		return fault.Wrap(ctx, err)
	}
	c.first = &view{tip: v.tip, epochs: v.epochs, skips: v.skips}
	c.tip = v.tip
	c.at = cursor{feed: v.tip.Feed, position: v.tip.Head, prunes: v.tip.Prunes}
	if c.sub.Cursor != "" {
		c.at, err = c.feed.checkCursor(ctx, v, resumed)
		if err != nil {
			return err
		}
		c.at.began = 0
		maps.Copy(c.held, c.sub.Held)
	}
	// If the survey has to wait, the next step repeats it.
	b, err := shared(ctx, c.feed.stateReads, c.survey)
	if err != nil {
		b = RowBatch{}
	}
	b.Skips = v.skips
	return c.send(ctx, b)
}

// step sends what comes next, or waits for that.
func (c *copier) step(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	v := c.feed.tail.view.Load()
	if err := c.observe(v.tip); err != nil {
		return err
	}
	unfilled := slices.IndexFunc(c.shapes, func(s Shape) bool { return !c.held[s.Type].Fill.Done })
	switch {
	case c.reshaped, v.tip.Tracks > c.surveyed && (unfilled < 0 || time.Now().After(c.resurvey)):
		return c.announce(ctx)
	case unfilled >= 0:
		return c.fill(ctx, c.shapes[unfilled])
	case c.cut.IsZero(), !c.passOver(v):
		return c.follow(ctx)
	}
	return c.idle(ctx, v)
}

func (c *copier) announce(ctx context.Context) error {
	if pace.Sleep(ctx, time.Until(c.resurvey)) != nil {
		return context.Cause(ctx)
	}
	var b RowBatch
	err := c.feed.readPatiently(ctx, func(ctx context.Context) (err error) {
		b, err = c.survey(ctx)
		return err
	})
	if err != nil || len(b.Begun)+len(b.Ended) == 0 {
		return err
	}
	return c.send(ctx, b)
}

// survey compares the tracked types with what is held, and returns the batch that tells the difference.
func (c *copier) survey(ctx context.Context) (b RowBatch, err error) {
	at, shapes, err := c.rows.Survey(ctx)
	if err != nil {
		return b, err
	}
	if err := c.observe(at.Tip); err != nil {
		return b, err
	}
	held := make(map[string]Held, len(shapes))
	for _, shape := range shapes {
		held[shape.Type] = c.held[shape.Type]
		if held[shape.Type].Generation == shape.Generation {
			continue
		}
		held[shape.Type] = Held{Generation: shape.Generation}
		begun := Announcement{Shape: shape}
		if len(c.sub.Scope.Tenants) == 0 { // it would count other tenants' rows
			begun.EstimatedRows, _ = c.rows.Estimate(ctx, shape.Type) // the fill meets whatever went wrong
		}
		b.Begun = append(b.Begun, begun)
	}
	for _, name := range slices.Sorted(maps.Keys(c.held)) {
		if _, covered := held[name]; !covered {
			b.Ended = append(b.Ended, name)
		}
	}
	if len(b.Begun) == len(shapes) { // the fills will read what the events so far tell of
		c.at.position = max(c.at.position, at.Tip.Head)
	}
	c.held = held
	c.shapes = shapes
	c.surveyed = at.Tip.Tracks
	c.reshaped = false
	c.resurvey = at.Time.Add(cutRest(0, 0, time.Since(at.Time)))
	c.cut = time.Time{}
	return b, nil
}

// read runs a read of rows, and reports false if a survey must come first.
func (c *copier) read(ctx context.Context, read func(context.Context) error) (bool, error) {
	err := c.feed.readPatiently(ctx, func(ctx context.Context) error {
		err := read(ctx)
		c.reshaped = errors.Is(err, store.ErrReshaped)
		if c.reshaped {
			return nil
		}
		return err
	})
	return err == nil && !c.reshaped, err
}

// fill sends a type's next page.
func (c *copier) fill(ctx context.Context, shape Shape) error {
	var at store.Instant
	var pages []Rows
	ok, err := c.read(ctx, func(ctx context.Context) (err error) {
		at, pages, err = readFill(ctx, c.rows, shape, c.held[shape.Type].Fill.Token)
		return err
	})
	if !ok {
		return err
	}
	if err := c.vouch(ctx, at.Tip, true); err != nil {
		return err
	}
	for _, page := range pages {
		c.held[shape.Type] = Held{Generation: shape.Generation, Fill: *page.Fill}
		if err := c.send(ctx, RowBatch{Rows: []Rows{page}}); err != nil {
			return err
		}
	}
	return nil
}

// vouch makes the cursor vouch for rows that were read at a tip. If they may show changes that had no ids
// then, it takes a pass to number those.
func (c *copier) vouch(ctx context.Context, tip store.Tip, unnumbered bool) error {
	if err := c.observe(tip); err != nil {
		return err
	}
	if unnumbered {
		v, err := c.feed.tail.sync(ctx)
		if err != nil {
			return fault.Wrap(ctx, err)
		}
		if err := c.observe(v.tip); err != nil {
			return err
		}
	}
	c.at.vouched = max(c.at.vouched, c.tip.Head)
	return nil
}

// observe takes note of a tip, and fails if it may be of another history.
func (c *copier) observe(tip store.Tip) error {
	if tip.Epoch != c.first.tip.Epoch {
		return errReplaced
	}
	if tip.Head > c.tip.Head {
		c.tip = tip
	}
	return nil
}

var errReplaced = fault.ErrUnavailable.New("the database restarted or was replaced; resume to go on")

// send completes the batch with the position, and waits until it is taken.
func (c *copier) send(ctx context.Context, b RowBatch) error {
	c.at.stamp = c.tip.Stamp
	c.at = c.at.at(c.at.position, c.first)
	b.Cursor = c.at.String()
	b.Position = c.at.position
	b.Head = c.tip.Head
	select {
	case c.batches <- b:
		c.sent = time.Now()
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
