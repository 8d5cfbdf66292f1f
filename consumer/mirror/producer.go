package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

const (
	// callTimeout only gets a call off a dead connection.
	callTimeout = 30 * time.Second
	// idsPerCall is within the producer's limit on a filter.
	idsPerCall = 1000
)

// producer asks the questions about one entity type that the stream of events does not answer.
type producer struct {
	conn       grpc.ClientConnInterface
	entityType string
}

func (p producer) client() pb.FeedServiceClient { return pb.NewFeedServiceClient(p.conn) }

// describe returns nil for a type that the producer does not list.
func (p producer) describe(ctx context.Context) (_ *pb.EntityType, head int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := p.client().Describe(ctx, &pb.DescribeRequest{})
	if status.Code(err) == codes.Unimplemented {
		return nil, 0, consumer.Permanent(errors.New("a mirror needs outfeed.v1.FeedService, which this producer does not serve"))
	} else if err != nil {
		return nil, 0, fmt.Errorf("describing the feed: %w", fault.FromStatus(err))
	}
	for _, t := range resp.GetTypes() {
		if t.GetName() == p.entityType {
			return t, resp.GetHead(), nil
		}
	}
	return nil, resp.GetHead(), nil
}

func (p producer) list(ctx context.Context, tenants []string, token string) (*pb.ListEntitiesResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	page, err := p.client().ListEntities(ctx, &pb.ListEntitiesRequest{EntityType: p.entityType, TenantIds: tenants, PageToken: token})
	if err != nil {
		return nil, fmt.Errorf("listing the producer's rows: %w", fault.FromStatus(err))
	}
	return page, nil
}

// refresh returns the events with their present states. It leaves out those that the feed no longer has.
func (p producer) refresh(ctx context.Context, events []consumer.Event) (fresh []consumer.Event, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for len(events) > 0 {
		ids := make([]int64, min(len(events), idsPerCall))
		for i := range ids {
			ids[i] = events[i].ID
		}
		resp, err := p.client().GetStates(ctx, &pb.GetStatesRequest{EventIds: ids})
		if err != nil {
			return nil, fmt.Errorf("reading states again: %w", err)
		}
		states := resp.GetStates()
		if len(states) == 0 || len(states) > len(ids) {
			return nil, fmt.Errorf("the producer answered %d ids with %d states", len(ids), len(states))
		}
		for i, e := range events[:len(states)] {
			if e.State = stateOf(states[i].GetState()); e.State.Status != consumer.StateEventNotFound {
				fresh = append(fresh, e)
			}
		}
		events = events[len(states):]
	}
	return fresh, nil
}

func stateOf(s *pb.State) consumer.State {
	return consumer.State{Status: consumer.StateStatus(s.GetStatus()), JSON: []byte(s.GetJson())}
}

// homes returns the tenant of each of the entities that exists in one of the tenants, or in any.
func (p producer) homes(ctx context.Context, ids, tenants []string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	homes := map[string]string{}
	for ids := range slices.Chunk(ids, idsPerCall) {
		stream, err := p.client().Subscribe(ctx, &pb.SubscribeRequest{
			Filter:    &pb.Filter{EntityTypes: []string{p.entityType}, EntityIds: ids, TenantIds: tenants},
			UntilHead: true, IncludeState: true, OmitPayloads: true,
		})
		for err == nil {
			var resp *pb.SubscribeResponse
			resp, err = stream.Recv()
			for _, e := range resp.GetEvents() {
				if e.GetState().GetStatus() != pb.StateStatus_STATE_STATUS_ENTITY_GONE {
					homes[e.GetEntityId()] = e.GetTenantId()
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("asking whether entities have moved: %w", err)
		}
	}
	return homes, nil
}
