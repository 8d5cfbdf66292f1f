package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// changes has at most one row for each entity.
type changes struct{ found, gone []row }

// changes reduces events to the last word on each entity. tracked says that they are a tracked type's,
// in their turn.
func (s *Sink) changes(ctx context.Context, events []consumer.Event, tracked bool) (c changes, err error) {
	homes, err := s.homes(ctx, events, tracked)
	if err != nil {
		return c, err
	}
	t, decided := s.target, make(map[string]bool, len(events))
	for i := range slices.Backward(events) {
		e := &events[i]
		if decided[e.EntityID] {
			continue
		}
		if e.State.Status != consumer.StateGone {
			r, unfit := t.row(e.EntityID, e.State)
			if unfit != nil {
				err = consumer.Blame(*e, unfit) // ends as the earliest
			}
			c.found, decided[e.EntityID] = append(c.found, r), true
			continue
		}
		if home, exists := homes[e.EntityID]; exists && home != e.TenantID {
			continue
		}
		// An id that is no key has no row.
		if r, err := t.keyRow(e.EntityID); err == nil {
			c.gone = append(c.gone, r)
		}
		decided[e.EntityID] = true
	}
	slices.Reverse(c.found) // rising keys, as a backfill has them, are what an index takes fastest
	return c, err
}

// outdatedBy says that the type may have been tracked since the producer was asked about it.
func (t *target) outdatedBy(events []consumer.Event) bool {
	return t.tracking == nil && slices.ContainsFunc(events, func(e consumer.Event) bool { return !t.listed || e.Type == "snapshot" })
}

var capturedTypes = []string{"created", "updated", "deleted", "snapshot"}

// homes finds the entities that an event calls gone only because it names another tenant than theirs.
// The producer follows a table's row into any tenant, but a program's resolver may look only in the
// tenant that an appended event names.
func (s *Sink) homes(ctx context.Context, events []consumer.Event, tracked bool) (map[string]string, error) {
	doubtful := map[string]bool{}
	for i := range events {
		e := &events[i]
		if isGone(*e) && (!tracked || !slices.Contains(capturedTypes, e.Type)) {
			doubtful[e.EntityID] = true
		}
	}
	return s.producer.homes(ctx, slices.Collect(maps.Keys(doubtful)), s.tenants)
}

// cannotExist says that the table's key is unable to hold e's id, so that there is no row to delete.
func (s *Sink) cannotExist(ctx context.Context, e consumer.Event) bool {
	r, err := s.target.keyRow(e.EntityID)
	return err != nil || s.db.rejected(s.db.read(ctx, func(tx sqldb.Querier) error {
		for in := range s.target.inputs([]row{r}, false) {
			if _, err := tx.ExecContext(ctx, "select "+join(in.values)+" from "+in.from, in.args...); err != nil {
				return err
			}
		}
		return nil
	}))
}

var errTrial = errors.New("only a trial")

// blocked returns the answer to an event that the table cannot take.
func (s *Sink) blocked(ctx context.Context, b consumer.Batch, blamed *consumer.EventError) error {
	t, e := s.target, blamed.Event
	// The event may become a dead letter, and a resync must not take its row for one that has vanished.
	if r, err := t.keyRow(e.EntityID); err == nil {
		err := s.db.write(ctx, func(tx sqldb.Querier) error { return unseen{t, b.Consumer}.forget(ctx, tx, []row{r}) })
		if err != nil && !s.db.rejected(err) {
			return err
		}
	}
	if !b.To.Valid || e.State.Status == consumer.StateGone {
		return blamed
	}
	// A retry brings the same state again. If the producer has mended it, ErrMoved has it read anew.
	now, err := s.producer.stateAt(ctx, e, s.tenants)
	switch {
	case err != nil:
		return blamed
	case now.Status == consumer.StateEventNotFound, now.Status == consumer.StateGone, s.producer.replaced(ctx, e):
		return consumer.ErrMoved
	}
	if r, err := t.row(e.EntityID, now); err == nil && string(now.JSON) != string(e.State.JSON) {
		err := s.db.write(ctx, func(tx sqldb.Querier) error { return errors.Join(t.write(ctx, tx, changes{found: []row{r}}), errTrial) })
		if errors.Is(err, errTrial) && !s.db.rejected(err) {
			return consumer.ErrMoved
		}
	}
	return blamed
}
