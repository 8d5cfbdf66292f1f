package feed

import (
	"context"
	"fmt"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/structjson"
	"github.com/outfeed/outfeed/state"
)

// Resolve makes r answer for the state of an entity type in this process, in place of an earlier
// resolver or the type's tracked table.
func (f *Feed) Resolve(entityType string, r state.Resolver) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resolvers[entityType] = r
}

// resolver returns nil if nothing knows the type's state. eventID is the newest event to be resolved.
func (f *Feed) resolver(ctx context.Context, entityType string, eventID int64) (state.Resolver, error) {
	f.mu.RLock()
	r := f.resolvers[entityType]
	f.mu.RUnlock()
	if r != nil {
		return f.hostResolver(entityType, r), nil
	}
	t, err := f.trackedTable(ctx, entityType, eventID)
	if t == nil {
		return nil, err
	}
	return f.tableResolver(entityType, t), nil
}

// Get returns those of the events that exist, in id order. It takes up to 1024 ids. If several
// events have over 4 MiB of payloads in all, the error is ErrLimit: ask for fewer.
func (f *Feed) Get(ctx context.Context, ids ...int64) ([]Event, error) {
	if len(ids) > maxFilterValues {
		return nil, fault.ErrLimit.New("%d ids in one request; the limit is %d", len(ids), maxFilterValues)
	}
	return shared(ctx, f.reads, func(ctx context.Context) ([]Event, error) {
		events, err := f.store.Get(ctx, ids)
		return fromStore(events), err
	})
}

// States returns the current state of each event's entity, with one call to each type's resolver. For a
// type without one, the state is the event's payload. A failed read is an error, never state.Gone.
// If several rows of a tracked table have over 4 MiB of state in all, it is ErrLimit: ask for fewer.
func (f *Feed) States(ctx context.Context, events []Event) ([]state.State, error) {
	return f.states(ctx, events, nil)
}

// states is States. With a filter, it follows an entity into any tenant that the filter includes.
func (f *Feed) states(ctx context.Context, events []Event, across *Filter) ([]state.State, error) {
	byType := map[string][]int{}
	var newest int64
	for i := range events {
		newest = max(newest, events[i].ID)
		byType[events[i].EntityType] = append(byType[events[i].EntityType], i)
	}
	states := make([]state.State, len(events))
	for entityType, indexes := range byType {
		r, err := f.resolver(ctx, entityType, newest)
		if err != nil {
			return nil, fault.Wrap(ctx, err)
		}
		if r == nil {
			for _, i := range indexes {
				states[i] = payloadState(&events[i])
			}
			continue
		}
		found := make(map[state.Key]state.State, len(indexes))
		keys := make([]state.Key, 0, len(indexes))
		for _, i := range indexes {
			if key := keyOf(&events[i]); found[key].Status == 0 {
				found[key], keys = state.State{Status: state.Gone}, append(keys, key)
			}
		}
		if err := resolveInto(ctx, r, entityType, keys, found); err != nil {
			return nil, err
		}
		if across != nil {
			followMoves(found, across.Tenants)
		}
		for _, i := range indexes {
			states[i] = found[keyOf(&events[i])]
		}
	}
	return states, nil
}

func keyOf(e *Event) state.Key { return state.Key{ID: e.EntityID, TenantID: e.TenantID} }

func resolveInto(ctx context.Context, r state.Resolver, entityType string, keys []state.Key, found map[state.Key]state.State) error {
	entities, err := r.Resolve(ctx, keys)
	if err != nil {
		return err
	}
	for _, entity := range entities {
		s := entityState(entity)
		if s.Status == state.Found && !structjson.Valid(s.JSON) {
			return unreadableType(entityType, fmt.Errorf("the resolver's answer for %q is not JSON in UTF-8", entity.ID))
		}
		found[state.Key{ID: entity.ID, TenantID: entity.TenantID}] = s
	}
	return nil
}

func payloadState(e *Event) state.State {
	if e.Erased {
		return state.State{Status: state.Gone}
	}
	if len(e.Payload) == 0 {
		return state.State{Status: state.None}
	}
	return entityState(state.Entity{JSON: structjson.PayloadJSON(e.ContentType, e.Payload)})
}

// entityState applies the limits on state.
func entityState(e state.Entity) state.State {
	if e.Unreadable {
		return state.State{Status: state.Unreadable}
	}
	if e.TooLarge || len(e.JSON) > state.MaxBytes || structjson.TooDeep(e.JSON) {
		return state.State{Status: state.TooLarge}
	}
	return state.State{Status: state.Found, JSON: e.JSON}
}
