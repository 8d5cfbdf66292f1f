package store

import (
	"context"
	"fmt"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Retention says how long the events of one entity type are kept. A zero duration turns its rule off.
type Retention struct {
	Type string
	// CompactAfter removes an event of this age if its entity has a newer one in the same tenant.
	CompactAfter time.Duration
	// DeleteAfter drops events of this age, and raises the floor. In a compacted type it drops only
	// "deleted" events, and none younger than CompactAfter.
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
	count := func(n *int64, cutoff time.Time, condition string) error {
		query := s.db.Q(`select count(*) from outfeed.events e where entity_type = $1 and time < $2 and ` + condition)
		return sqldb.WhileBusy(ctx, func() error { return s.db.Pool.QueryRowContext(ctx, query, r.Type, s.timeArg(cutoff)).Scan(n) })
	}
	expires := "true"
	if r.CompactAfter > 0 {
		expires = "event_type = 'deleted' and not " + p.hasSibling(">")
		err = count(&result.Compacted, p.compactBefore, p.hasSibling(">"))
	}
	if err == nil && r.DeleteAfter > 0 {
		err = count(&result.Expired, p.deleteBefore, expires)
	}
	return result, err
}

const pruneBatch = 1000

// The steps of retention. Each has a mark in prune_marks.
const (
	stepArrived    = "arrived"    // removes the old events that new ones supersede
	stepAged       = "aged"       // removes newly old events that are superseded
	stepExpired    = "expired"    // drops old events
	stepTombstones = "tombstones" // drops old tombstones
)

type pruner struct {
	*Store
	policy                           Retention
	now, compactBefore, deleteBefore time.Time
}

func (s *Store) newPruner(ctx context.Context, r Retention) (pruner, error) {
	now := []time.Time{time.Now()}
	if s.db.Postgres { // the clock that dated the events
		var err error
		if now, err = readColumn[time.Time](ctx, s, "select clock_timestamp()"); err != nil {
			return pruner{}, err
		}
	}
	return pruner{s, r, now[0], now[0].Add(-r.CompactAfter), now[0].Add(-max(r.CompactAfter, r.DeleteAfter))}, nil
}

// sameEntity finds the events a of b's entity, in a form that only the entity index can serve.
func (p pruner) sameEntity(a, b string) string {
	return fmt.Sprintf(p.db.Pick("left(%[1]s.entity_id, 200) = left(%[2]s.entity_id, 200) and ", "")+
		"%[1]s.entity_id = %[2]s.entity_id and %[1]s.tenant_id || '' = %[2]s.tenant_id and %[1]s.entity_type || '' = $1", a, b)
}

// hasSibling is true of an event e whose entity has a later (">") or an earlier ("<") one.
func (p pruner) hasSibling(order string) string {
	return "exists (select 1 from outfeed.events o where " + p.sameEntity("o", "e") + " and o.id " + order + " e.id)"
}

// Every step's statement takes the type, a cutoff and a window of ids.
const inWindow = "entity_type = $1 and id > $3 and id <= $4"

func (p pruner) compact(ctx context.Context) (int64, error) {
	superseded, err := p.walk(ctx, stepArrived, p.compactBefore, fmt.Sprintf(`id in (
		select e.id from (select distinct entity_id, tenant_id from outfeed.events where %s) arrived
		cross join outfeed.events e
		where %s and e.id <= (select id from outfeed.prune_marks where entity_type = $1 and step = '%s') and e.time < $2 and %s
		limit %d)`, inWindow, p.sameEntity("e", "arrived"), stepAged, p.hasSibling(">"), pruneBatch))
	if err != nil {
		return superseded, err
	}
	aged, err := p.walk(ctx, stepAged, p.compactBefore,
		"id in (select id from outfeed.events e where "+inWindow+" and time < $2 and "+p.hasSibling(">")+")")
	return superseded + aged, err
}

func (p pruner) expire(ctx context.Context) (int64, error) {
	if p.policy.CompactAfter == 0 {
		return p.walk(ctx, stepExpired, p.deleteBefore, inWindow+" and time < $2")
	}
	// Without its tombstone, an earlier event would bring the entity back.
	return p.walk(ctx, stepTombstones, p.deleteBefore,
		"id in (select id from outfeed.events e where "+inWindow+" and time < $2 and event_type = 'deleted' and not "+p.hasSibling("<")+")")
}
