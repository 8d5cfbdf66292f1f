package state

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/structjson"
)

// Event is what resolution needs of an event.
type Event struct {
	EntityType string
	Key
	// The payload stands for the state if the type has no resolver.
	ContentType string
	Payload     []byte
	Erased      bool
}

// Batch resolves the states of events.
type Batch struct {
	// Resolver returns that of an entity type, or nil if it has none.
	Resolver func(ctx context.Context, entityType string) (Resolver, error)
	// AcrossTenants follows an entity that has left its event's tenant into any of Tenants, or with none into any.
	AcrossTenants bool
	Tenants       []string
}

// Resolve returns the current state of each event's entity, with one call to each type's resolver.
// A failed read is an error, never Gone.
func (b Batch) Resolve(ctx context.Context, events []Event) ([]State, error) {
	byType := map[string][]int{}
	for i := range events {
		byType[events[i].EntityType] = append(byType[events[i].EntityType], i)
	}
	states := make([]State, len(events))
	for entityType, indexes := range byType {
		r, err := b.Resolver(ctx, entityType)
		if err != nil {
			return nil, err
		}
		if r == nil {
			for _, i := range indexes {
				states[i] = events[i].payloadState()
			}
			continue
		}
		found := make(map[Key]State, len(indexes))
		keys := make([]Key, 0, len(indexes))
		for _, i := range indexes {
			if key := events[i].Key; found[key].Status == 0 {
				found[key] = State{Status: Gone}
				keys = append(keys, key)
			}
		}
		if err := resolveInto(ctx, r, entityType, keys, found); err != nil {
			return nil, err
		}
		if b.AcrossTenants {
			followMoves(found, b.Tenants)
		}
		for _, i := range indexes {
			states[i] = found[events[i].Key]
		}
	}
	return states, nil
}

func resolveInto(ctx context.Context, r Resolver, entityType string, keys []Key, found map[Key]State) error {
	entities, err := r.Resolve(ctx, keys)
	if err != nil {
		return err
	}
	for _, entity := range entities {
		s := entity.State()
		if s.Status == Found && !structjson.Valid(s.JSON) {
			invalid := fault.ErrUnavailable.New("the state of type %q cannot be read", entityType)
			invalid.Cause = fmt.Errorf("the resolver's answer for %q is not JSON in UTF-8", entity.ID)
			return invalid
		}
		found[Key{ID: entity.ID, TenantID: entity.TenantID}] = s
	}
	return nil
}

// followMoves gives a key that is gone the state which its id has in one of tenants, or with none in any.
func followMoves(found map[Key]State, tenants []string) {
	var gone []Key
	for key, s := range found {
		if s.Status == Gone {
			gone = append(gone, key)
		}
	}
	if len(gone) == 0 {
		return
	}
	visible := make(map[string]State, len(found)-len(gone))
	for key, s := range found {
		if s.Status != Gone && (len(tenants) == 0 || slices.Contains(tenants, key.TenantID)) {
			visible[key.ID] = s
		}
	}
	for _, key := range gone {
		if s, moved := visible[key.ID]; moved {
			found[key] = s
		}
	}
}

func (e *Event) payloadState() State {
	if e.Erased {
		return State{Status: Gone}
	}
	if len(e.Payload) == 0 {
		return State{Status: None}
	}
	return Entity{JSON: structjson.PayloadJSON(e.ContentType, e.Payload)}.State()
}

// State applies the limits on state to a resolver's answer.
func (e Entity) State() State {
	if e.Unreadable {
		return State{Status: Unreadable}
	}
	if e.TooLarge || len(e.JSON) > MaxBytes || structjson.TooDeep(e.JSON) {
		return State{Status: TooLarge}
	}
	return State{Status: Found, JSON: e.JSON}
}
