package feed

import (
	"math"
	"slices"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/store"
)

// origin is a Start that is fixed to an id.
type origin struct {
	after int64
	// oldest means that the reader asked for whatever is kept, so floors from before it began are no loss.
	oldest bool
}

// origins holds where each entity type of a subscription starts.
type origins struct {
	filter Filter
	byType map[string]origin
	other  origin
}

func fixStart(s Start, v *view) (origin, error) {
	if s.Now {
		return origin{after: v.tip.Head}, nil
	}
	after, err := v.checkID(s.After)
	return origin{after: after, oldest: s.After == 0}, err
}

func fixOrigins(s Subscription, v *view) (o origins, err error) {
	o = origins{filter: s.Filter, byType: make(map[string]origin, len(s.TypeStarts))}
	for name, start := range s.TypeStarts {
		if o.byType[name], err = fixStart(start, v); err != nil {
			return o, err
		}
	}
	o.other, err = fixStart(s.Start, v)
	return o, err
}

func (o *origins) of(entityType string) origin {
	if own, ok := o.byType[entityType]; ok {
		return own
	}
	return o.other
}

func (o *origins) match(e *Event) bool { return o.filter.Match(e) && e.ID > o.of(e.EntityType).after }

// next returns the lowest start above position, or MaxInt64. next(-1) is where reading begins.
func (o *origins) next(position int64) int64 {
	next := int64(math.MaxInt64)
	consider := func(start origin) {
		if start.after > position {
			next = min(next, start.after)
		}
	}
	for _, name := range o.filter.Types {
		consider(o.of(name))
	}
	if len(o.filter.Types) == 0 {
		consider(o.other)
		for _, start := range o.byType {
			consider(start)
		}
	}
	return next
}

// query reads only the types that have started at position, and only until another does. So a rare
// type that replays does not scan a common one that resumes near the head.
func (o *origins) query(position, until int64) store.Query {
	q := store.Query{After: position, Until: min(until, o.next(position)), Filter: store.Filter(o.filter)}
	waiting := func(name string) bool { return o.of(name).after > position }
	if len(o.filter.Types) > 0 {
		q.Filter.Types = slices.DeleteFunc(slices.Clone(o.filter.Types), waiting)
		return q
	}
	for name := range o.byType {
		switch othersWait := o.other.after > position; {
		case othersWait && !waiting(name):
			q.Filter.Types = append(q.Filter.Types, name)
		case !othersWait && waiting(name):
			q.ExceptTypes = append(q.ExceptTypes, name)
		}
	}
	return q
}

// position is where the reader at c stands in an entity type.
func (o *origins) position(entityType string, c cursor) int64 {
	return max(c.position, o.of(entityType).after)
}

// lost returns a floor that has passed an event that the reader at c was still owed.
func (o *origins) lost(floors []store.Floor, c cursor) (store.Floor, bool) {
	for _, floor := range floors {
		if floor.ID <= o.position(floor.Type, c) || !allowsType(o.filter, floor.Type) {
			continue
		}
		// A replay is not owed what was removed before it began. Nor, in a compacted type, is it owed the
		// events that existed by then: it would have lacked them had it begun a little later.
		if o.of(floor.Type).oldest && (floor.Prunes <= c.prunes || floor.Compacted && floor.ID <= c.began) {
			continue
		}
		return floor, true
	}
	return store.Floor{}, false
}

func allowsType(f Filter, entityType string) bool {
	return len(f.Types) == 0 || slices.Contains(f.Types, entityType)
}

// checkFloors fails if retention has dropped by age an event that the reader at c was still owed.
func (o *origins) checkFloors(floors []store.Floor, c cursor) error {
	floor, lost := o.lost(floors, c)
	if !lost {
		return nil
	}
	return fault.ErrExpired.New("events of type %q up to id %d were dropped by age, and this reader is at %d; start again from 0",
		floor.Type, floor.ID, o.position(floor.Type, c))
}
