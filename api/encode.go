package api

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// Building a message for each event and marshalling it by reflection costs more than reading it from
// the database. So events are encoded here, and set as the unknown fields of an empty message, which
// any protobuf codec copies to the wire as they are.

func encodeEventResponses(events []feed.Event) []outfeedv1.EventResponse {
	messages := make([]outfeedv1.EventResponse, len(events))
	b := make([]byte, 0, 64*len(events))
	for i := range events {
		start := len(b)
		b = appendThinEvent(b, &events[i])
		messages[i].ProtoReflect().SetUnknown(b[start:len(b):len(b)])
	}
	return messages
}

func encodeBatch(batch feed.Batch) *outfeedv1.SubscribeResponse {
	size := 0
	for i := range batch.Events {
		size += batch.Events[i].Size() - 32 // nearer to the truth; append makes up for the rest
	}
	for _, s := range batch.States {
		size += 16 + len(s.JSON)
	}
	b := make([]byte, 0, size)
	for i := range batch.Events {
		e := &batch.Events[i]
		var event, nested int
		b, event = begin(b, 1)
		b = appendThinEvent(b, e)
		b = appendText(b, 7, e.ContentType)
		b = appendText(b, 8, e.Payload)
		for key, value := range e.Metadata {
			b, nested = begin(b, 9)
			b = end(appendText(appendText(b, 1, key), 2, value), nested)
		}
		if batch.States != nil {
			s := batch.States[i]
			b, nested = begin(b, 10)
			b = end(appendText(appendInt(b, 1, int64(stateStatus(s.Status))), 2, s.JSON), nested)
		}
		b = end(b, event)
	}
	response := &outfeedv1.SubscribeResponse{Cursor: batch.Cursor, Position: batch.Position, Head: batch.Head, CaughtUp: batch.CaughtUp}
	response.ProtoReflect().SetUnknown(b)
	return response
}

// appendThinEvent writes the fields that EventResponse and Event have in common.
func appendThinEvent(b []byte, e *feed.Event) []byte {
	b = appendInt(b, 1, e.ID)
	b = appendText(b, 2, e.Type)
	b = appendText(b, 3, e.EntityType)
	b = appendText(b, 4, e.EntityID)
	b, timestamp := begin(b, 5)
	b = end(appendInt(appendInt(b, 1, e.Time.Unix()), 2, int64(e.Time.Nanosecond())), timestamp)
	return appendText(b, 6, e.TenantID)
}

// Every field number here is below 16, so a tag is one byte.
func tag(field byte, wire protowire.Type) byte { return field<<3 | byte(wire) }

func appendInt(b []byte, field byte, value int64) []byte {
	if value == 0 {
		return b
	}
	return protowire.AppendVarint(append(b, tag(field, protowire.VarintType)), uint64(value))
}

func appendText[T ~string | ~[]byte](b []byte, field byte, value T) []byte {
	if len(value) == 0 {
		return b
	}
	return append(protowire.AppendVarint(append(b, tag(field, protowire.BytesType)), uint64(len(value))), value...)
}

// begin opens a nested message, keeping one byte for its length, and returns where its content starts.
func begin(b []byte, field byte) ([]byte, int) {
	return append(b, tag(field, protowire.BytesType), 0), len(b) + 2
}

// end writes the length of the nested message whose content began at start.
func end(b []byte, start int) []byte {
	length := len(b) - start
	if length < 0x80 {
		b[start-1] = byte(length)
		return b
	}
	var varint [10]byte
	return slices.Replace(b, start-1, start, protowire.AppendVarint(varint[:0], uint64(length))...)
}
