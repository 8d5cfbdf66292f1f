package feed

import (
	"context"
	"slices"

	"github.com/outfeed/outfeed/state"
)

// states reads the states of events as the subscription asks for them.
func (r *reader) states(ctx context.Context, events []Event) ([]state.State, error) {
	if r.sub.StateAcrossTenants {
		return r.feed.states(ctx, events, &r.sub.Filter)
	}
	return r.feed.States(ctx, events)
}

// followMoves gives a key that is gone the state which its id has in one of tenants, or with none in any.
func followMoves(found map[state.Key]state.State, tenants []string) {
	var gone []state.Key
	for key, s := range found {
		if s.Status == state.Gone {
			gone = append(gone, key)
		}
	}
	if len(gone) == 0 {
		return
	}
	visible := make(map[string]state.State, len(found)-len(gone))
	for key, s := range found {
		if s.Status != state.Gone && (len(tenants) == 0 || slices.Contains(tenants, key.TenantID)) {
			visible[key.ID] = s
		}
	}
	for _, key := range gone {
		if s, moved := visible[key.ID]; moved {
			found[key] = s
		}
	}
}
