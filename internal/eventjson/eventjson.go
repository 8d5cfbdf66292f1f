// Package eventjson is the one JSON form of an event, for the command line, HTTP and sinks.
package eventjson

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Event has a field for each key. encoding/json writes it inside a larger document, and Encoder by itself.
type Event struct {
	ID            int64  `json:"id"`
	Time          Time   `json:"time"`
	EntityType    string `json:"entity_type"`
	EntityID      string `json:"entity_id"`
	EventType     string `json:"event_type"`
	TenantID      string `json:"tenant_id"`
	TransactionID int64  `json:"transaction_id"`
	ContentType   string `json:"content_type,omitempty"`
	// SetPayload fills one of these two.
	Payload       json.RawMessage   `json:"payload,omitempty"`
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	Changed       []string          `json:"changed,omitempty"`
	// Previous must be valid JSON.
	Previous    json.RawMessage `json:"previous,omitempty"`
	Erased      bool            `json:"erased,omitempty"`
	StateStatus string          `json:"state_status,omitempty"`
	// State must be valid JSON.
	State json.RawMessage `json:"state,omitempty"`
	// Cursor is set in Server-Sent Events, on the last event of each batch.
	Cursor string `json:"cursor,omitempty"`
}

// SetPayload keeps a payload that is JSON as it is, and any other for base64.
func (e *Event) SetPayload(payload []byte) {
	if len(payload) > 0 && json.Valid(payload) && utf8.Valid(payload) {
		e.Payload = payload
	} else {
		e.PayloadBase64 = payload
	}
}

// Time is written in UTC with six decimals, so that times sort as text.
type Time time.Time

// MarshalJSON implements [json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) {
	return new(Encoder).appendTime(make([]byte, 0, 32), time.Time(t)), nil
}

// Encoder writes events by hand, since encoding/json would be most of a replay's time. A test holds it
// to Event's tags. The zero value is ready.
type Encoder struct {
	// Events in a row tend to share their second, which is formatted once, into text[:length].
	second int64
	text   [32]byte
	length int
}

// Append adds e to out, as one line that a terminal only displays. Numbers keep their digits.
func (enc *Encoder) Append(out []byte, e *Event) []byte {
	out = strconv.AppendInt(append(out, `{"id":`...), e.ID, 10)
	out = enc.appendTime(append(out, `,"time":`...), time.Time(e.Time))
	out = appendString(append(out, `,"entity_type":`...), e.EntityType)
	out = appendString(append(out, `,"entity_id":`...), e.EntityID)
	out = appendString(append(out, `,"event_type":`...), e.EventType)
	out = appendString(append(out, `,"tenant_id":`...), e.TenantID)
	out = strconv.AppendInt(append(out, `,"transaction_id":`...), e.TransactionID, 10)
	if e.ContentType != "" {
		out = appendString(append(out, `,"content_type":`...), e.ContentType)
	}
	if len(e.Payload) > 0 {
		out = AppendValue(append(out, `,"payload":`...), e.Payload)
	}
	if len(e.PayloadBase64) > 0 {
		out = base64.StdEncoding.AppendEncode(append(out, `,"payload_base64":"`...), e.PayloadBase64)
		out = append(out, '"')
	}
	if len(e.Metadata) > 0 {
		out = appendObject(append(out, `,"metadata":`...), e.Metadata)
	}
	if len(e.Changed) > 0 {
		out = appendArray(append(out, `,"changed":`...), e.Changed)
	}
	if len(e.Previous) > 0 {
		out = AppendValue(append(out, `,"previous":`...), e.Previous)
	}
	if e.Erased {
		out = append(out, `,"erased":true`...)
	}
	if e.StateStatus != "" {
		out = appendString(append(out, `,"state_status":`...), e.StateStatus)
	}
	if len(e.State) > 0 {
		out = AppendValue(append(out, `,"state":`...), e.State)
	}
	if e.Cursor != "" {
		out = appendString(append(out, `,"cursor":`...), e.Cursor)
	}
	return append(out, '}')
}

func (enc *Encoder) appendTime(out []byte, t time.Time) []byte {
	if t.Unix() != enc.second || enc.length == 0 {
		enc.second = t.Unix()
		enc.length = len(t.UTC().AppendFormat(enc.text[:0], time.RFC3339))
	}
	out = append(append(out, '"'), enc.text[:enc.length]...)
	// The leading 1 keeps the zeros. It takes the place of the Z, and gives it to the point.
	point := len(out) - 1
	out = strconv.AppendInt(out[:point], int64(1e6+t.Nanosecond()/1e3), 10)
	out[point] = '.'
	return append(out, `Z"`...)
}

// appendObject writes a map that is not empty.
func appendObject(out []byte, object map[string]string) []byte {
	before := byte('{')
	for _, key := range slices.Sorted(maps.Keys(object)) {
		out = appendString(append(out, before), key)
		out = appendString(append(out, ':'), object[key])
		before = ','
	}
	return append(out, '}')
}

// appendArray writes a list that is not empty.
func appendArray(out []byte, texts []string) []byte {
	before := byte('[')
	for _, text := range texts {
		out = appendString(append(out, before), text)
		before = ','
	}
	return append(out, ']')
}

func appendString(out []byte, text string) []byte {
	out = append(out, '"')
	if Plain(text) {
		return append(append(out, text...), '"')
	}
	for _, r := range text {
		if i := strings.IndexRune("\"\\\n\r\t", r); i >= 0 {
			out = append(out, '\\', `"\nrt`[i])
		} else {
			out = appendRune(out, r)
		}
	}
	return append(out, '"')
}

// AppendValue adds valid JSON to out without its white space, as one line that a terminal only displays.
func AppendValue(out, value []byte) []byte {
	copied, quoted, escaped := 0, false, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c <= ' ' && !quoted:
			out = append(out, value[copied:i]...)
			copied = i + 1
		case c < ' ' || c > '~':
			r, size := utf8.DecodeRune(value[i:])
			out = appendRune(append(out, value[copied:i]...), r)
			copied = i + size
			i = copied - 1
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			quoted = !quoted
		}
	}
	return append(out, value[copied:]...)
}

func appendRune(out []byte, r rune) []byte {
	if (r < ' ' || r > '~') && SteersTerminal(r) {
		return fmt.Appendf(out, `\u%04x`, r)
	}
	return utf8.AppendRune(out, r)
}

// Plain says that text needs no escape, in JSON or for a terminal.
func Plain(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

// SteersTerminal reports whether r can move the cursor, begin an escape sequence, or reorder a line.
func SteersTerminal(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
