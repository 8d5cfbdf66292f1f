package api

import (
	"encoding/json"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/structjson"
	"github.com/outfeed/outfeed/state"
)

// eventJSON is an event in a page or in a stream, with the names that `outfeed tail --json` uses. Encoding
// it leaves no line break and no markup.
type eventJSON struct {
	ID          int64           `json:"id"`
	Time        time.Time       `json:"time"`
	EntityType  string          `json:"entity_type"`
	EntityID    string          `json:"entity_id"`
	EventType   string          `json:"event_type"`
	TenantID    string          `json:"tenant_id"`
	ContentType string          `json:"content_type,omitempty"`
	Payload     json.RawMessage `json:"payload,omitempty"`
	// PayloadBase64 holds a payload that is not JSON.
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	Erased        bool              `json:"erased,omitempty"`
	State         json.RawMessage   `json:"state,omitempty"`
	StateStatus   string            `json:"state_status,omitempty"`
	// Cursor is set in streams, on the last event of each batch.
	Cursor string `json:"cursor,omitempty"`
}

func newEventJSON(e feed.Event, withPayload bool) eventJSON {
	j := eventJSON{ID: e.ID, Time: e.Time.UTC(), EntityType: e.EntityType, EntityID: e.EntityID, EventType: e.Type, TenantID: e.TenantID}
	if !withPayload {
		return j
	}
	j.ContentType, j.Metadata, j.Erased = e.ContentType, e.Metadata, e.Erased
	if structjson.Valid(e.Payload) && !structjson.TooDeep(e.Payload) {
		j.Payload = e.Payload
	} else {
		j.PayloadBase64 = e.Payload
	}
	return j
}

func batchJSON(b feed.Batch) []eventJSON {
	events := make([]eventJSON, len(b.Events))
	for i, e := range b.Events {
		events[i] = newEventJSON(e, true)
		if b.States != nil {
			events[i].State, events[i].StateStatus = b.States[i].JSON, stateNames[b.States[i].Status]
		}
	}
	return events
}

var stateNames = map[state.Status]string{state.Found: "found", state.Gone: "gone", state.None: "none", state.TooLarge: "too_large"}
