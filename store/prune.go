package store

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Retention says how long the events of one entity type are kept. A zero duration turns its rule off.
type Retention struct {
	Type string
	// CompactAfter removes an event of this age if its entity has a newer one in the same tenant. In a
	// tracked type only captured events count, as either.
	CompactAfter time.Duration
	// DeleteAfter drops events of this age, and raises the floor. In a compacted type it drops only
	// "deleted" events, none younger than CompactAfter, and the events appended to a tracked type.
	DeleteAfter time.Duration
}

// Pruned counts the events that retention removes from one entity type.
type Pruned struct {
	Type      string
	Compacted int64
	Expired   int64
}

// Prune applies r in short transactions, which take no lock that numbering needs. It remembers how far
// it has looked, so a call costs in proportion to the events that arrived or aged since the last one.
// Several processes may prune at once.
func (s *Store) Prune(ctx context.Context, r Retention) (Pruned, error) {
	result := Pruned{Type: r.Type}
	p, err := s.newPruner(ctx, r)
	if err == nil && r.CompactAfter > 0 {
		result.Compacted, err = p.compact(ctx)
	}
	if err == nil && r.DeleteAfter > 0 {
		result.Expired, err = p.expire(ctx)
	}
	if err != nil {
		return result, fmt.Errorf("pruning type %q: %w", r.Type, err)
	}
	return result, nil
}

// Prunable counts what Prune would remove, and changes nothing. It reads all of the type's old events.
func (s *Store) Prunable(ctx context.Context, r Retention) (Pruned, error) {
	result := Pruned{Type: r.Type}
	p, err := s.newPruner(ctx, r)
	if err != nil {
		return result, err
	}
	count := func(total *int64, cutoff time.Time, condition string) error {
		query := `select count(*) from outfeed.events e where entity_type = $1 and time < $2 and ` + condition
		counts, err := readColumn[int64](ctx, s, query, r.Type, s.log.timeArg(cutoff))
		if err == nil {
			*total += counts[0]
		}
		return err
	}
	if r.CompactAfter == 0 {
		err = count(&result.Expired, p.deleteBefore, "true")
		return result, err
	}
	err = count(&result.Compacted, p.compactBefore, p.superseded())
	if err == nil && r.DeleteAfter > 0 {
		err = count(&result.Expired, p.tombstonesBefore, "event_type = 'deleted' and not "+p.superseded())
	}
	if err == nil && r.DeleteAfter > 0 && p.tracked {
		err = count(&result.Expired, p.deleteBefore, "not "+p.compactable("e"))
	}
	return result, err
}

const pruneBatch = 1000

// step is one rule of retention. Each has a mark in prune_marks, under its name.
type step struct {
	name   string
	cutoff time.Time
	// condition selects the events to remove. It takes the type, the cutoff and a window of ids.
	condition string
	// floor is what the removal means to every reader, and eventFloor to those that choose event types.
	floor, eventFloor floorKind
}

const (
	stepArrived    = "arrived"    // removes the old events that new ones supersede
	stepAged       = "aged"       // removes newly old events that are superseded
	stepExpired    = "expired"    // drops old events
	stepAppended   = "appended"   // drops the old events that were appended to a tracked type
	stepTombstones = "tombstones" // drops old tombstones
)

type pruner struct {
	*Store
	policy                                             Retention
	tracked                                            bool
	now, compactBefore, deleteBefore, tombstonesBefore time.Time
}

func (s *Store) newPruner(ctx context.Context, r Retention) (pruner, error) {
	now, err := s.log.now(ctx)
	if err != nil {
		return pruner{}, err
	}
	p := pruner{Store: s, policy: r, now: now}
	p.compactBefore = p.now.Add(-r.CompactAfter)
	p.deleteBefore = p.now.Add(-r.DeleteAfter)
	p.tombstonesBefore = p.now.Add(-max(r.CompactAfter, r.DeleteAfter))
	tracks, err := readColumn[string](ctx, s, "select entity_type from outfeed.tracks where entity_type = $1", r.Type)
	p.tracked = len(tracks) > 0
	return p, err
}

// compactable is true of the events that supersede each other. In a tracked type those are the captured
// ones: an appended event says something that no change to the row repeats.
func (p pruner) compactable(event string) string {
	if !p.tracked {
		return "true"
	}
	return event + ".event_type in ('" + strings.Join(capturedTypes, "', '") + "')"
}

// sameEntity finds the events a of b's entity, in a form that only the entity index can serve.
func (p pruner) sameEntity(a, b string) string {
	same := fmt.Sprintf("%[1]s.entity_id = %[2]s.entity_id and %[1]s.tenant_id || '' = %[2]s.tenant_id and %[1]s.entity_type || '' = $1", a, b)
	key := p.log.indexKey(a + ".entity_id")
	if key == a+".entity_id" {
		return same
	}
	return key + " = " + p.log.indexKey(b+".entity_id") + " and " + same
}

// hasSibling is true of an event e whose entity has a later (">") or an earlier ("<") compactable one.
func (p pruner) hasSibling(order string) string {
	return "exists (select 1 from outfeed.events o where " + p.sameEntity("o", "e") + " and o.id " + order + " e.id and " + p.compactable("o") + ")"
}

// superseded is true of an event e that compaction removes once it is old.
func (p pruner) superseded() string {
	return "(" + p.compactable("e") + " and " + p.hasSibling(">") + ")"
}

const inWindow = "entity_type = $1 and id > $3 and id <= $4"

// oldInWindow selects the window's old events e that meet a condition.
func oldInWindow(condition string) string {
	return "id in (select id from outfeed.events e where " + inWindow + " and time < $2 and " + condition + ")"
}

func (p pruner) compact(ctx context.Context) (int64, error) {
	ofArrivals := fmt.Sprintf(`id in (
		select e.id from (select distinct entity_id, tenant_id from outfeed.events a where %s and %s) arrived
		cross join outfeed.events e
		where %s and e.id <= (select through from outfeed.prune_marks where entity_type = $1 and step = '%s') and e.time < $2 and %s
		limit %d)`, inWindow, p.compactable("a"), p.sameEntity("e", "arrived"), stepAged, p.superseded(), pruneBatch)
	return p.walkAll(ctx,
		step{name: stepArrived, cutoff: p.compactBefore, condition: ofArrivals, eventFloor: compactedFloor},
		step{name: stepAged, cutoff: p.compactBefore, condition: oldInWindow(p.superseded()), eventFloor: compactedFloor})
}

func (p pruner) expire(ctx context.Context) (int64, error) {
	if p.policy.CompactAfter == 0 {
		return p.walk(ctx, step{name: stepExpired, cutoff: p.deleteBefore, condition: inWindow + " and time < $2", floor: agedFloor})
	}
	// Without its tombstone, an earlier event would bring the entity back.
	alone := oldInWindow("event_type = 'deleted' and not " + p.hasSibling("<"))
	tombstones := step{name: stepTombstones, cutoff: p.tombstonesBefore, condition: alone, floor: compactedFloor}
	if !p.tracked {
		return p.walk(ctx, tombstones)
	}
	// The rows that never change lie far below this floor. If each drop expired the replays that are still
	// among them, a mirror of a large table would never finish.
	appended := step{
		name: stepAppended, cutoff: p.deleteBefore, condition: oldInWindow("not " + p.compactable("e")),
		floor: compactedFloor, eventFloor: agedFloor,
	}
	return p.walkAll(ctx, appended, tombstones)
}

func (p pruner) walkAll(ctx context.Context, steps ...step) (total int64, _ error) {
	for _, st := range steps {
		n, err := p.walk(ctx, st)
		total += n
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
