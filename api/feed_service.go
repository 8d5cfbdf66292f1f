package api

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/fault"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state"
)

const (
	maxStateIDs = 1000
	// GetStates reads this many at a time, and stops once the response has passed statesResponseBytes.
	stateIDsPerRead     = 100
	statesResponseBytes = 2 << 20
)

// feedService serves batches, cursors and inline state.
type feedService struct {
	outfeedv1.UnimplementedFeedServiceServer
	gate    gate
	sender  sender
	clients *clients
}

func (s feedService) Subscribe(req *outfeedv1.SubscribeRequest, stream grpc.ServerStreamingServer[outfeedv1.SubscribeResponse]) error {
	ctx := stream.Context()
	return s.gate.serveRPC(ctx, func(a access) error {
		sub := feed.Subscription{
			Filter:         filterOf(req.GetFilter()),
			Shard:          shardOf(req.GetShard()),
			Start:          feed.Start{Cursor: req.GetCursor(), After: req.GetAfterId(), Now: req.GetFromNow()},
			Until:          req.GetUntilId(),
			UntilHead:      req.GetUntilHead(),
			FirstHead:      req.GetFirstHead(),
			State:          req.GetIncludeState(),
			OmitPayloads:   req.GetOmitPayloads(),
			MaxBatchEvents: int(req.GetMaxBatchEvents()),
			MaxBatchBytes:  int(req.GetMaxBatchBytes()),
			Heartbeat:      time.Duration(req.GetHeartbeatMillis()) * time.Millisecond,
		}
		sub.StateAcrossTenants = req.GetStateAcrossTenants()
		if since := req.GetSince(); since != nil {
			if err := since.CheckValid(); err != nil {
				return fault.ErrInvalid.New("since: %v", err)
			}
			sub.Since = since.AsTime()
		}
		listed := a.connection(peerAddress(ctx), sub.Filter)
		defer s.clients.noteStream(listed)()
		return a.subscribeListed(ctx, listed, sub, func(b feed.Batch) error { return s.sender.sendBatch(stream, b) })
	})
}

func (s feedService) GetStates(ctx context.Context, req *outfeedv1.GetStatesRequest) (*outfeedv1.GetStatesResponse, error) {
	return unary(ctx, s.gate, func(a access) (*outfeedv1.GetStatesResponse, error) {
		if n := len(req.GetEventIds()); n > maxStateIDs {
			return nil, fault.ErrLimit.New("%d event ids in one request; the limit is %d", n, maxStateIDs)
		}
		response, size := &outfeedv1.GetStatesResponse{}, 0
		for rest, n := req.GetEventIds(), stateIDsPerRead; len(rest) > 0; {
			ids := rest[:min(n, len(rest))]
			found, err := a.states(ctx, ids...)
			if errors.Is(err, feed.ErrLimit) && len(ids) > 1 {
				n = max(1, len(ids)/4)
				continue
			} else if err != nil {
				return nil, err
			}
			rest = rest[len(ids):]
			for _, id := range ids {
				es := found[id]
				response.States = append(response.States, &outfeedv1.EventState{EventId: id, TenantId: es.event.TenantID, State: stateMessage(es.state)})
				if size += len(es.event.TenantID) + len(es.state.JSON); size > statesResponseBytes {
					return response, nil
				}
			}
		}
		return response, nil
	})
}

func (s feedService) Describe(ctx context.Context, req *outfeedv1.DescribeRequest) (*outfeedv1.DescribeResponse, error) {
	return unary(ctx, s.gate, func(a access) (*outfeedv1.DescribeResponse, error) {
		d, err := a.describe(ctx, req.GetEntityTypes()...)
		if err != nil {
			return nil, err
		}
		shapes, err := a.shapes(ctx, req.GetEntityTypes())
		if err != nil {
			return nil, err
		}
		response := &outfeedv1.DescribeResponse{Name: d.Name, Head: d.Head, Skips: skipMessages(d.Skips), FeedId: d.ID, TenantIds: a.scope.Tenants}
		for _, t := range d.Types {
			response.Types = append(response.Types, &outfeedv1.EntityType{Name: t.Name, Floor: t.Floor, Tracking: trackingMessage(d, shapes, t.Name)})
		}
		return response, nil
	})
}

func filterOf(f *outfeedv1.Filter) feed.Filter {
	return feed.Filter{
		Types: f.GetEntityTypes(), EventTypes: f.GetEventTypes(), Tenants: f.GetTenantIds(), Entities: f.GetEntityIds(), Changed: f.GetChanged(),
	}
}

func shardOf(s *outfeedv1.Shard) feed.Shard {
	return feed.Shard{Index: int(s.GetIndex()), Count: int(s.GetCount())}
}

func skipMessages(skips feed.Skips) []*outfeedv1.Skip {
	var messages []*outfeedv1.Skip
	for _, s := range skips {
		messages = append(messages, &outfeedv1.Skip{AfterId: s.After, NextId: s.Next})
	}
	return messages
}

func stateMessage(s state.State) *outfeedv1.State {
	return &outfeedv1.State{Status: stateStatus(s.Status), Json: string(s.JSON)}
}

func stateStatus(s state.Status) outfeedv1.StateStatus {
	switch s {
	case state.Found:
		return outfeedv1.StateStatus_STATE_STATUS_FOUND
	case state.Gone:
		return outfeedv1.StateStatus_STATE_STATUS_ENTITY_GONE
	case state.None:
		return outfeedv1.StateStatus_STATE_STATUS_NO_STATE
	case state.TooLarge:
		return outfeedv1.StateStatus_STATE_STATUS_TOO_LARGE
	case state.Unreadable:
		return outfeedv1.StateStatus_STATE_STATUS_UNREADABLE
	default:
		return outfeedv1.StateStatus_STATE_STATUS_EVENT_NOT_FOUND
	}
}
