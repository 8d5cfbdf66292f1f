package api

import (
	"encoding/json"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/structjson"
	"github.com/outfeed/outfeed/state"
)

// eventJSON is an event in a page or in a stream. Encoding it leaves no line break and no markup.
type eventJSON struct {
	ID          int64           `json:"id"`
	Time        time.Time       `json:"time"`
	EntityType  string          `json:"entityType"`
	EntityID    string          `json:"entityId"`
	EventType   string          `json:"eventType"`
	TenantID    string          `json:"tenantId"`
	ContentType string          `json:"contentType,omitempty"`
	Payload     json.RawMessage `json:"payload,omitempty"`
	// PayloadBase64 holds a payload that is not JSON.
	PayloadBase64 []byte            `json:"payloadBase64,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	State         json.RawMessage   `json:"state,omitempty"`
	StateError    string            `json:"stateError,omitempty"`
	// Cursor is set in streams, on the last event of each batch.
	Cursor string `json:"cursor,omitempty"`
}

func newEventJSON(e feed.Event, withPayload bool) eventJSON {
	j := eventJSON{ID: e.ID, Time: e.Time.UTC(), EntityType: e.EntityType, EntityID: e.EntityID, EventType: e.Type, TenantID: e.TenantID}
	if !withPayload {
		return j
	}
	j.ContentType, j.Metadata = e.ContentType, e.Metadata
	if structjson.Valid(e.Payload) && !structjson.TooDeep(e.Payload) {
		j.Payload = e.Payload
	} else {
		j.PayloadBase64 = e.Payload
	}
	return j
}

func batchJSON(b feed.Batch, withPayloads bool) []eventJSON {
	events := make([]eventJSON, len(b.Events))
	for i, e := range b.Events {
		events[i] = newEventJSON(e, withPayloads)
		switch {
		case b.States == nil:
		case b.States[i].Status == state.Found:
			events[i].State = b.States[i].JSON
		default:
			events[i].StateError, _ = eventState{event: e, state: b.States[i]}.whyNone(e.ID)
		}
	}
	return events
}
