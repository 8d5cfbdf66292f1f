package api

import (
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/rawgrpc"
)

// rawSender encodes events itself, for the binary's server. Building a message for each event and
// marshalling it by reflection costs more than reading it from the database.
type rawSender struct{}

func (rawSender) sendEvents(stream grpc.ServerStream, events []feed.Event) error {
	messages := make([]rawgrpc.Message, len(events))
	b := make([]byte, 0, 64*len(events))
	for i := range events {
		start := len(b)
		b = appendThinEvent(b, &events[i])
		messages[i] = b[start:len(b):len(b)]
		if err := stream.SendMsg(&messages[i]); err != nil {
			return err
		}
	}
	return nil
}

func (rawSender) sendBatch(stream grpc.ServerStream, b feed.Batch) error {
	encoded, err := proto.MarshalOptions{}.MarshalAppend(encodeEvents(b), emptyResponse(b))
	if err != nil {
		return err
	}
	message := rawgrpc.Message(encoded)
	return stream.SendMsg(&message)
}

// encodeEvents writes the field "events" of a SubscribeResponse, with room for the others after it.
func encodeEvents(batch feed.Batch) []byte {
	size := len(batch.Cursor) + 64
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
		if e.Erased {
			b = appendInt(b, 11, 1)
		}
		b = appendInt(b, 12, e.TransactionID)
		for _, column := range e.Changed {
			b = protowire.AppendString(append(b, tag(13, protowire.BytesType)), column)
		}
		b = appendText(b, 14, e.Previous)
		b = end(b, event)
	}
	return b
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
