package api

import (
	"bytes"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// sender puts events on a gRPC stream.
type sender interface {
	// sendEvents sends an EventResponse for each event.
	sendEvents(grpc.ServerStream, []feed.Event) error
	// sendBatch sends one SubscribeResponse.
	sendBatch(grpc.ServerStream, feed.Batch) error
}

// messageSender sends generated messages, which any codec can encode and any interceptor can read or change.
type messageSender struct{}

func (messageSender) sendEvents(stream grpc.ServerStream, events []feed.Event) error {
	for i := range events {
		e := &events[i]
		err := stream.SendMsg(&outfeedv1.EventResponse{
			Id: e.ID, EventType: e.Type, EntityType: e.EntityType, EntityId: e.EntityID,
			Time: timestamppb.New(e.Time), TenantId: e.TenantID,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (messageSender) sendBatch(stream grpc.ServerStream, b feed.Batch) error {
	response := emptyResponse(b)
	response.Events = make([]*outfeedv1.Event, len(b.Events))
	for i := range b.Events {
		response.Events[i] = eventMessage(&b.Events[i])
		if b.States != nil {
			response.Events[i].State = stateMessage(b.States[i])
		}
	}
	return stream.SendMsg(response)
}

// emptyResponse is a batch without its events.
func emptyResponse(b feed.Batch) *outfeedv1.SubscribeResponse {
	return &outfeedv1.SubscribeResponse{
		Cursor: b.Cursor, Position: b.Position, Head: b.Head, CaughtUp: b.CaughtUp, Skips: skipMessages(b.Skips),
		TransactionContinues: b.TransactionContinues,
	}
}

// eventMessage copies the payload and the metadata, which all subscribers share.
func eventMessage(e *feed.Event) *outfeedv1.Event {
	return &outfeedv1.Event{
		Id: e.ID, EventType: e.Type, EntityType: e.EntityType, EntityId: e.EntityID,
		Time: timestamppb.New(e.Time), TenantId: e.TenantID, TransactionId: e.TransactionID,
		ContentType: e.ContentType, Payload: bytes.Clone(e.Payload), Metadata: maps.Clone(e.Metadata), Erased: e.Erased,
		Changed: slices.Clone(e.Changed), Previous: string(e.Previous),
	}
}
