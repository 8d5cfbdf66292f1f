// Package state finds what an entity is now, as JSON.
//
// Events are thin: they say that an entity changed. A [Resolver] per entity type answers for many
// entities at once, from a tracked table or from the producer's own [Func].
package state

import (
	"context"
	"encoding/json"
)

// Limits on one entity's state. Beyond them its [Status] is [TooLarge].
const (
	// MaxBytes bounds the JSON text.
	MaxBytes = 1 << 20
	// MaxDepth bounds the nesting of objects and arrays. Each level takes up to three of the 100
	// nested messages that protobuf parsers accept by default.
	MaxDepth = 32
)

// Key names an entity within its type, as an event does.
type Key struct {
	ID       string
	TenantID string
}

// Entity is a resolver's answer for one entity that exists.
type Entity struct {
	ID string
	// TenantID is the tenant that the entity belongs to now. An event of another tenant finds it gone.
	TenantID string
	JSON     json.RawMessage
	// TooLarge lets a resolver leave out JSON that it knows to exceed MaxBytes.
	TooLarge bool
	// Unreadable says that the entity exists, but that its own data yields no JSON and would not on
	// another try. A failure that may pass must be the resolver's error instead.
	Unreadable bool
}

// Resolver finds the current state of entities of one type.
type Resolver interface {
	// Resolve returns the entities that exist, in any order. Leaving one out tells consumers to delete
	// their copy, so a failed read must be an error. Calls are concurrent, and keys has no repeats.
	Resolve(ctx context.Context, keys []Key) ([]Entity, error)
}

// Func is a Resolver written as a function.
type Func func(ctx context.Context, keys []Key) ([]Entity, error)

// Resolve calls f.
func (f Func) Resolve(ctx context.Context, keys []Key) ([]Entity, error) { return f(ctx, keys) }

// Status says whether there is a state, or why not.
type Status int

// The statuses. The zero value means that the state was not asked for.
const (
	// Found means that the JSON is the state.
	Found Status = iota + 1
	// Gone means that the entity is deleted or soft-deleted, or has another key or tenant now.
	Gone
	// None means that the type has no resolver and the event no payload.
	None
	// TooLarge means that the state exceeds MaxBytes or MaxDepth.
	TooLarge
	// Unreadable means that the entity exists, but one of its values raises an error when it is read.
	Unreadable
)

// State is the answer for one event.
type State struct {
	Status Status
	// JSON is valid UTF-8 JSON if Status is Found, and nil otherwise. It may be shared: do not change it.
	JSON json.RawMessage
}
