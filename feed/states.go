package feed

import (
	"context"

	"github.com/outfeed/outfeed/internal/fault"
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
	return f.states(ctx, events, state.Batch{})
}

// StatesAcrossTenants is States, except that an entity whose tenant is not its event's is found too,
// if it is in one of tenants. With no tenants given, it may be in any.
func (f *Feed) StatesAcrossTenants(ctx context.Context, events []Event, tenants ...string) ([]state.State, error) {
	return f.states(ctx, events, state.Batch{AcrossTenants: true, Tenants: tenants})
}

// states reads the states of events as the subscription asks for them.
func (r *reader) states(ctx context.Context, events []Event) ([]state.State, error) {
	return r.feed.states(ctx, events, state.Batch{AcrossTenants: r.sub.StateAcrossTenants, Tenants: r.sub.Filter.Tenants})
}

// states gives a batch this feed's resolvers.
func (f *Feed) states(ctx context.Context, events []Event, batch state.Batch) ([]state.State, error) {
	var newest int64
	asked := make([]state.Event, len(events))
	for i := range events {
		e := &events[i]
		newest = max(newest, e.ID)
		asked[i] = state.Event{
			EntityType: e.EntityType, Key: state.Key{ID: e.EntityID, TenantID: e.TenantID},
			ContentType: e.ContentType, Payload: e.Payload, Erased: e.Erased,
		}
	}
	batch.Resolver = func(ctx context.Context, entityType string) (state.Resolver, error) {
		r, err := f.resolver(ctx, entityType, newest)
		return r, fault.Wrap(ctx, err)
	}
	return batch.Resolve(ctx, asked)
}
