package state_test

import (
	"context"
	"reflect"
	"slices"
	"testing"

	"github.com/outfeed/outfeed/state"
)

func TestBatchAsksEachResolverOnceForEachEntity(t *testing.T) {
	var calls [][]state.Key
	orders := state.Func(func(_ context.Context, keys []state.Key) ([]state.Entity, error) {
		calls = append(calls, keys)
		return []state.Entity{{ID: "1", TenantID: "b", JSON: []byte(`{"n":1}`)}}, nil
	})
	resolver := func(_ context.Context, entityType string) (state.Resolver, error) {
		return map[string]state.Resolver{"order": orders}[entityType], nil
	}
	left, entered := state.Key{ID: "1", TenantID: "a"}, state.Key{ID: "1", TenantID: "b"}
	events := []state.Event{
		{EntityType: "order", Key: left},
		{EntityType: "note", Payload: []byte(`{}`)},
		{EntityType: "order", Key: entered},
		{EntityType: "note"},
		{EntityType: "order", Key: entered},
		{EntityType: "note", Erased: true},
	}
	for _, c := range []struct {
		batch state.Batch
		moved state.Status
	}{
		{state.Batch{Resolver: resolver}, state.Gone},
		{state.Batch{Resolver: resolver, AcrossTenants: true}, state.Found},
		{state.Batch{Resolver: resolver, AcrossTenants: true, Tenants: []string{"a"}}, state.Gone},
	} {
		calls = nil
		states, err := c.batch.Resolve(t.Context(), events)
		if err != nil {
			t.Fatal(err)
		}
		want := []state.Status{c.moved, state.Found, state.Found, state.None, state.Found, state.Gone}
		if !slices.EqualFunc(states, want, func(s state.State, status state.Status) bool { return s.Status == status }) {
			t.Errorf("the states are %v, want the statuses %v", states, want)
		}
		if !reflect.DeepEqual(calls, [][]state.Key{{left, entered}}) {
			t.Errorf("the resolver was asked for %v", calls)
		}
	}
}
