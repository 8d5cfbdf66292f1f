package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/outfeed/outfeed/consumer"
)

// eventLine is a line of `replay --json`.
type eventLine struct {
	ID          int64
	Time        time.Time
	EntityType  string `json:"entity_type"`
	EntityID    string `json:"entity_id"`
	EventType   string `json:"event_type"`
	TenantID    string `json:"tenant_id"`
	ContentType string `json:"content_type"`
	Payload     json.RawMessage
	Base64      []byte `json:"payload_base64"`
	Metadata    map[string]string
	StateStatus string `json:"state_status"`
	State       json.RawMessage
}

func TestEventLinesAreJSONThatATerminalOnlyDisplays(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("a\"\\\n\x1b\x7f\u009b\u202e\u2028é😀"))))
	var lines eventLines
	rapid.Check(t, func(t *rapid.T) {
		inner := text.Draw(t, "state")
		value, _ := json.MarshalIndent([]string{inner}, "", "\t")
		e := consumer.Event{
			ID: rapid.Int64().Draw(t, "id"), Time: time.UnixMicro(rapid.Int64Range(0, 3e6).Draw(t, "time")).UTC(),
			EntityType: text.Draw(t, "type"), EntityID: text.Draw(t, "entity"), Type: text.Draw(t, "event"), TenantID: text.Draw(t, "tenant"),
			ContentType: text.Draw(t, "content type"), Metadata: rapid.MapOfN(text, text, 0, 3).Draw(t, "metadata"),
			Payload: append([]byte("\"\xff\""), rapid.SliceOf(rapid.Byte()).Draw(t, "payload")...),
			State:   consumer.State{Status: consumer.StateFound, JSON: value},
		}
		line := lines.appendEvent(nil, &e)
		var got eventLine
		var state []string
		if json.Unmarshal(line, &got) != nil || json.Unmarshal(got.State, &state) != nil || bytes.ContainsFunc(line, steersTerminal) ||
			got.ID != e.ID || !got.Time.Equal(e.Time) || got.EntityType != e.EntityType || got.EntityID != e.EntityID ||
			got.EventType != e.Type || got.TenantID != e.TenantID || got.ContentType != e.ContentType ||
			!maps.Equal(got.Metadata, e.Metadata) || !bytes.Equal(got.Base64, e.Payload) || state[0] != inner {
			t.Fatalf("%+v became %s", e, line)
		}
	})
}
