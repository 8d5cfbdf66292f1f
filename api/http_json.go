package api

import (
	"maps"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/eventjson"
	"github.com/outfeed/outfeed/internal/structjson"
	"github.com/outfeed/outfeed/state"
)

// eventJSON is an event in a page or in a stream. encoding/json leaves no markup in it.
type eventJSON = eventjson.Event

func newEventJSON(e feed.Event, withPayload bool) eventJSON {
	j := eventJSON{ID: e.ID, Time: eventjson.Time(e.Time), EntityType: e.EntityType, EntityID: e.EntityID, EventType: e.Type, TenantID: e.TenantID}
	j.TransactionID = e.TransactionID
	if !withPayload {
		return j
	}
	j.ContentType, j.Metadata, j.Erased = e.ContentType, e.Metadata, e.Erased
	j.Changed, j.Previous = e.Changed, e.Previous
	if structjson.TooDeep(e.Previous) {
		j.Previous = nil
		j.Metadata = map[string]string{"previous_omitted": "too_large"}
		maps.Copy(j.Metadata, e.Metadata)
	}
	if structjson.TooDeep(e.Payload) { // it could keep a client's parser from reading the whole page
		j.PayloadBase64 = e.Payload
	} else {
		j.SetPayload(e.Payload)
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

var stateNames = map[state.Status]string{state.Found: "found", state.Gone: "gone", state.None: "none", state.TooLarge: "too_large", state.Unreadable: "unreadable"}
