package feed

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// RowSubscription says which tracked tables to copy, and what the subscriber has of them.
type RowSubscription struct {
	Scope RowScope
	// Cursor is that of an earlier batch. Without one, Held is ignored.
	Cursor string
	// Held is what the subscriber had of each type with that batch.
	Held map[string]Held
	// Heartbeat is as in a Subscription.
	Heartbeat time.Duration
}

// Held is what a subscriber has of a type.
type Held struct {
	Generation string
	// Fill is that of the last page, or zero before the first.
	Fill Fill
}

// RowBatch is a step of SubscribeRows. Handle its fields in their order, and store the cursor with their effects.
type RowBatch struct {
	// Begun announces the types whose fill begins. The rows that follow replace all earlier ones.
	Begun []Announcement
	// Ended lists the types that the subscription has ceased to cover.
	Ended []string
	// Rows has at most one element for each type.
	Rows []Rows
	// Cut, unless it is zero, is an instant at which the tables held exactly what has been sent so far.
	Cut time.Time

	// These are as in a Batch.
	Cursor         string
	Position, Head int64
	Skips          Skips
}

// Announcement begins a type's fill.
type Announcement struct {
	Shape
	// EstimatedRows is a guess, or 0.
	EstimatedRows int64
}

// SubscribeRows keeps a copy of tracked tables. It sends each from its rows and then the rows that change,
// and marks the points at which the copy equals the database at one instant. The call of that name in
// feed_service.proto has the contract. A slow handler holds no connection and no snapshot.
//
// It blocks, and returns the handler's error, ctx's error, or one of this package's errors.
func (f *Feed) SubscribeRows(ctx context.Context, s RowSubscription, handle func(RowBatch) error) error {
	s.Heartbeat = cmp.Or(s.Heartbeat, 5*time.Second)
	err := errors.Join(checkRowScope(s.Scope), inRange("the heartbeat", s.Heartbeat, 50*time.Millisecond, time.Minute))
	if err != nil {
		return err
	}
	leave, err := f.admit()
	if err != nil {
		return err
	}
	defer leave()
	ctx, cancel := context.WithCancelCause(ctx)
	defer context.AfterFunc(f.life, func() { cancel(context.Cause(f.life)) })()

	c := newCopier(f, s)
	var failure error
	go func() {
		defer close(c.batches)
		failure = c.run(ctx)
	}()
	err = relay(c.batches, s.Heartbeat, handle)
	cancel(nil)
	for range c.batches { // waits for the copier
	}
	return cmp.Or(err, failure)
}

// relay hands on the batches while the next is being read. After the first, it fills each silence with the last cursor.
func relay(batches <-chan RowBatch, heartbeat time.Duration, handle func(RowBatch) error) error {
	b, open := <-batches
	silence := time.NewTimer(heartbeat)
	defer silence.Stop()
	for open {
		if err := handle(b); err != nil {
			return err
		}
		b = RowBatch{Cursor: b.Cursor, Position: b.Position, Head: b.Head}
		silence.Reset(heartbeat)
		select {
		case b, open = <-batches:
		case <-silence.C:
		}
	}
	return nil
}
