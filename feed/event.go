package feed

import (
	"encoding/json"
	"fmt"
	"time"
	"unsafe"

	"github.com/outfeed/outfeed/store"
)

// Event says that something happened to an entity.
type Event struct {
	// ID is the event's place in the feed, given after its transaction commits. Append ignores it.
	ID int64
	// TransactionID is the ID of the first event that its transaction wrote, whose events have consecutive
	// ids. A snapshot is a transaction of its own. So is an event on SQLite, outside [Feed.Transaction].
	// Append ignores it.
	TransactionID int64
	// Time is when the event was appended, by the database's clock. Append ignores it.
	Time time.Time

	// EntityType is the kind of entity, such as "order". Consumers subscribe by it. Required.
	EntityType string
	// EntityID names the entity within its type and tenant. Required.
	EntityID string
	// Type is what happened, such as "paid". Retention takes "deleted" for a tombstone. Required.
	Type     string
	TenantID string

	// Payload is any bytes, kept unchanged. Most events need none, because consumers fetch state.
	Payload     []byte
	ContentType string
	Metadata    map[string]string
	// Changed lists the published columns that an "updated" changed, if the type is tracked with Table.Changes.
	// Previous is then a JSON object of their old values, and on "deleted" of the whole last state. Append ignores both.
	Changed  []string
	Previous json.RawMessage
	// Erased says that erasure has removed the five fields above. It is not set where they are left out.
	// Append ignores it.
	Erased bool
}

// Validate returns the error that Append would refuse the event with. It names the field.
func (e *Event) Validate() error { return (*store.Event)(e).Validate() }

// SetJSON makes the payload the JSON of a value, such as a struct. Its error wraps ErrInvalidEvent.
func (e *Event) SetJSON(payload any) error {
	text, err := json.Marshal(payload)
	if err != nil {
		return fmt.Errorf("%w: Payload: %w", ErrInvalidEvent, err)
	}
	e.Payload, e.ContentType = text, "application/json"
	return nil
}

// Size estimates the bytes that the event takes in a message. It never falls short.
func (e *Event) Size() int { return (*store.Event)(e).Size() }

// Filter selects events. An empty list matches everything, and an event must match every list.
type Filter struct {
	// Types lists entity types.
	Types      []string
	EventTypes []string
	Tenants    []string
	// Entities lists entity ids.
	Entities []string
	// Changed lists published columns. It selects the "updated" events that have one of them in their own Changed,
	// and those of type "erased" if EventTypes names it.
	Changed []string
}

// Match reports whether the filter selects e.
func (f *Filter) Match(e *Event) bool { return (*store.Filter)(f).Match((*store.Event)(e)) }

// fromStore and toStore share the array, since a replay would spend much of its time on copies. The
// conversions of the pointers compile only while both types have the same fields.
func fromStore(events []store.Event) []Event {
	return unsafe.Slice((*Event)(unsafe.SliceData(events)), cap(events))[:len(events)]
}

func toStore(events []Event) []store.Event {
	return unsafe.Slice((*store.Event)(unsafe.SliceData(events)), cap(events))[:len(events)]
}
