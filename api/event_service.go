package api

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/structjson"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state"
)

// eventService is the published contract: one event to a message, and one state to a call.
type eventService struct {
	outfeedv1.UnimplementedEventServiceServer
	gate   gate
	sender sender
}

func (s eventService) SubscribeEvents(req *outfeedv1.EventSubscribeRequest, stream grpc.ServerStreamingServer[outfeedv1.EventResponse]) error {
	ctx := stream.Context()
	return s.gate.serveRPC(ctx, func(a access) error {
		sub, err := plainSubscription(req)
		if err != nil {
			return err
		}
		started := false
		return a.subscribeListed(ctx, a.connection(peerAddress(ctx), sub.Filter), sub, func(b feed.Batch) error {
			if !started {
				started = true
				return stream.SendHeader(metadata.Pairs("outfeed-head", strconv.FormatInt(b.Head, 10)))
			}
			return s.sender.sendEvents(stream, b.Events)
		})
	})
}

func plainSubscription(req *outfeedv1.EventSubscribeRequest) (feed.Subscription, error) {
	start := func(id int64) feed.Start { return feed.Start{After: id, Now: id == 0 && !req.GetIncludePastEvents()} }
	sub := feed.Subscription{Start: start(0), TypeStarts: map[string]feed.Start{}, OmitPayloads: true, MaxBatchEvents: 256}
	for _, t := range req.GetTypes() {
		name := t.GetTypeName()
		if name == "" {
			return sub, fault.ErrInvalid.New(`a typeName is empty; "*" stands for every type`)
		}
		if _, twice := sub.TypeStarts[name]; twice {
			return sub, fault.ErrInvalid.New("type %.64q is named twice", name)
		}
		sub.TypeStarts[name] = start(t.GetStartingId())
		sub.Filter.Types = append(sub.Filter.Types, name)
	}
	if others, ok := sub.TypeStarts["*"]; ok {
		delete(sub.TypeStarts, "*")
		sub.Start, sub.Filter.Types = others, nil
	}
	return sub, nil
}

func (s eventService) GetEvent(ctx context.Context, req *outfeedv1.StateRequest) (*outfeedv1.StateResponse, error) {
	return unary(ctx, s.gate, func(a access) (*outfeedv1.StateResponse, error) {
		found, err := a.states(ctx, req.GetId())
		if err != nil {
			return nil, err
		}
		es := found[req.GetId()]
		response := &outfeedv1.StateResponse{TenantId: es.event.TenantID}
		if es.state.Status == state.Found {
			response.Content, err = structjson.Struct(es.state.JSON)
			if !errors.Is(err, structjson.ErrTooLarge) {
				return response, err
			}
			es.state.Status = state.TooLarge
		}
		response.Error = &outfeedv1.ErrorResponse{}
		response.Error.Type, response.Error.Message = es.whyNone(req.GetId())
		return response, nil
	})
}

// whyNone returns the contract's error type, and a message, for an event that has no state to give.
func (es eventState) whyNone(id int64) (errorType, message string) {
	entity := fmt.Sprintf("%s %.64q", es.event.EntityType, es.event.EntityID)
	switch es.state.Status {
	case state.Gone:
		return "ENTITY_GONE", entity + " is deleted, or has another key or tenant now"
	case state.None:
		return "NO_STATE", fmt.Sprintf("type %q has no tracked table or resolver, and event %d has no payload", es.event.EntityType, id)
	case state.TooLarge:
		return "STATE_TOO_LARGE", "the state of " + entity + " exceeds 1 MiB of JSON, 3.5 MiB as a Struct or 32 levels of nesting"
	case state.Unreadable:
		return "STATE_UNREADABLE", "a value of " + entity + " raises an error when it is read; the server's log has it"
	default:
		return "EVENT_NOT_FOUND", fmt.Sprintf("there is no event %d", id)
	}
}
