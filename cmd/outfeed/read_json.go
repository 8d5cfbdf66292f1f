package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/outfeed/outfeed/consumer"
)

// eventLines writes events as JSON lines, by hand: encoding/json would be most of a replay's time.
type eventLines struct {
	// Events in a row tend to share their second, which is formatted once.
	second int64
	stamp  []byte
}

func (l *eventLines) append(out []byte, events []consumer.Event) []byte {
	for i := range events {
		out = append(l.appendEvent(out, &events[i]), '\n')
	}
	return out
}

func (l *eventLines) appendEvent(out []byte, e *consumer.Event) []byte {
	out = strconv.AppendInt(append(out, `{"id":`...), e.ID, 10)
	if second := e.Time.Unix(); second != l.second || l.stamp == nil {
		l.second, l.stamp = second, e.Time.AppendFormat(l.stamp[:0], `,"time":"2006-01-02T15:04:05`)
	}
	// The leading 1 keeps the zeros, and gives its place to the point.
	out = strconv.AppendInt(append(out, l.stamp...), int64(1e6+e.Time.Nanosecond()/1e3), 10)
	out[len(out)-7] = '.'
	out = appendJSONString(append(out, `Z","entity_type":`...), e.EntityType)
	out = appendJSONString(append(out, `,"entity_id":`...), e.EntityID)
	out = appendJSONString(append(out, `,"event_type":`...), e.Type)
	out = appendJSONString(append(out, `,"tenant_id":`...), e.TenantID)
	if e.ContentType != "" {
		out = appendJSONString(append(out, `,"content_type":`...), e.ContentType)
	}
	switch {
	case len(e.Payload) == 0:
	case json.Valid(e.Payload) && utf8.Valid(e.Payload):
		out = appendJSONValue(append(out, `,"payload":`...), e.Payload)
	default:
		out = append(base64.StdEncoding.AppendEncode(append(out, `,"payload_base64":"`...), e.Payload), '"')
	}
	if len(e.Metadata) > 0 {
		before := `,"metadata":{`
		for _, key := range slices.Sorted(maps.Keys(e.Metadata)) {
			out = appendJSONString(append(out, before...), key)
			out = appendJSONString(append(out, ':'), e.Metadata[key])
			before = ","
		}
		out = append(out, '}')
	}
	if e.Erased {
		out = append(out, `,"erased":true`...)
	}
	if e.State.Status != 0 {
		out = appendJSONString(append(out, `,"state_status":`...), e.State.Status.String())
	}
	if e.State.Status == consumer.StateFound {
		out = appendJSONValue(append(out, `,"state":`...), e.State.JSON)
	}
	return append(out, '}')
}

// plainText says that text needs no escape, in JSON or for a terminal.
func plainText(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

func appendJSONString(out []byte, text string) []byte {
	out = append(out, '"')
	if plainText(text) {
		return append(append(out, text...), '"')
	}
	for _, r := range text {
		if r == '"' || r == '\\' {
			out = append(out, '\\')
		}
		out = appendJSONRune(out, r)
	}
	return append(out, '"')
}

// appendJSONValue puts valid JSON on one line that a terminal only displays. Numbers keep their digits.
func appendJSONValue(out, value []byte) []byte {
	if !slices.ContainsFunc(value, func(c byte) bool { return c < ' ' || c > '~' }) {
		return append(out, value...)
	}
	for _, r := range string(value) {
		// In valid JSON these are white space between values.
		if r != '\n' && r != '\r' && r != '\t' {
			out = appendJSONRune(out, r)
		}
	}
	return out
}

func appendJSONRune(out []byte, r rune) []byte {
	if (r < ' ' || r > '~') && steersTerminal(r) {
		return fmt.Appendf(out, `\u%04x`, r)
	}
	return utf8.AppendRune(out, r)
}
