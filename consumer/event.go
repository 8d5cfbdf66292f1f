package consumer

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/outfeed/outfeed/internal/eventjson"
)

// Event says that an entity changed. A handler may keep it, but must not change its Payload, Metadata,
// Changed, Previous or State, which a retry is given again.
type Event struct {
	// ID is the event's position in the feed.
	ID int64
	// TransactionID is the ID of the first event that its transaction wrote, which a filter or retention may
	// have left out. It is the event's own ID where the producer knows of no transaction.
	TransactionID int64
	// Type is what happened, such as "created".
	Type       string
	EntityType string
	EntityID   string
	// TenantID is empty if the entity belongs to no tenant.
	TenantID string
	// Time is when the event was appended, in UTC.
	Time        time.Time
	ContentType string
	Payload     []byte
	Metadata    map[string]string
	// Changed lists the published columns that an "updated" changed, if the type is tracked with its changes.
	// Previous is then a JSON object of their old values, and on "deleted" of the whole last state.
	Changed  []string
	Previous json.RawMessage
	// Erased says that erasure has removed the content type, the payload, the metadata and the changes.
	Erased bool
	// State is set if [Config.State] or the sink asks for it.
	State State
}

// AppendJSON adds the event to out in the form that `outfeed tail --json`, HTTP and the sinks share: one
// line, without its line break.
func (e *Event) AppendJSON(out []byte) []byte { return e.appendJSON(out, new(eventjson.Encoder)) }

// AppendJSONLines adds each event to out as [Event.AppendJSON] does, and a line break after it.
func AppendJSONLines(out []byte, events []Event) []byte {
	var encoder eventjson.Encoder
	for i := range events {
		out = append(events[i].appendJSON(out, &encoder), '\n')
	}
	return out
}

func (e *Event) appendJSON(out []byte, encoder *eventjson.Encoder) []byte {
	var j eventjson.Event
	j.ID, j.TransactionID, j.Time = e.ID, cmp.Or(e.TransactionID, e.ID), eventjson.Time(e.Time)
	j.EntityType, j.EntityID, j.EventType, j.TenantID = e.EntityType, e.EntityID, e.Type, e.TenantID
	j.ContentType, j.Metadata, j.Erased = e.ContentType, e.Metadata, e.Erased
	j.Changed, j.Previous = e.Changed, e.Previous
	j.SetPayload(e.Payload)
	j.StateStatus = e.State.Status.String()
	if e.State.Status == StateFound {
		j.State = e.State.JSON
	}
	return encoder.Append(out, &j)
}

// State is what an entity is now, which can be newer than its event.
type State struct {
	Status StateStatus
	// JSON is the state if Status is StateFound.
	JSON json.RawMessage
	// Key is a JSON object of the entity's key columns, whatever the Status, if [Config.Keys] is set and
	// the type is tracked. They are null if the id does not fit a key of several columns.
	Key json.RawMessage
}

// StateStatus says whether there is a state, or why not. The zero value means that it was not asked for.
// A failure of the producer's database is never a status: the event waits until the read succeeds.
type StateStatus int32

// The statuses, numbered as in outfeed.v1.StateStatus.
const (
	// StateFound means that the JSON is the state.
	StateFound StateStatus = iota + 1
	// StateGone means that the entity is deleted or soft-deleted, or has another key or tenant now.
	// No other status is a reason to delete a copy.
	StateGone
	// StateNone means that the producer knows no state for this type.
	StateNone
	// StateTooLarge means that the state exceeds the producer's limit on size or depth.
	StateTooLarge
	// StateEventNotFound means that the event was removed before its state was asked for.
	StateEventNotFound
	// StateUnreadable means that the entity exists, but one of its values raises an error when it is read.
	StateUnreadable
	// StateUnknown means that another implementation of EventService answered with an error of its own,
	// which may or may not mean that the entity is deleted. The JSON holds its "type" and "message".
	StateUnknown StateStatus = -1
)

// String is "found", "gone", "none", "too_large", "event_not_found", "unreadable" or "unknown", and "" for the zero value.
func (s StateStatus) String() string {
	if s < 0 || int(s) >= len(statusNames) {
		return "unknown"
	}
	return statusNames[s]
}

var statusNames = [...]string{"", "found", "gone", "none", "too_large", "event_not_found", "unreadable"}
