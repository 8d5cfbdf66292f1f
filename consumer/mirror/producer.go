package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/rpcerr"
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

// describeFeed lists only some types, or all if there are none.
func describeFeed(ctx context.Context, conn grpc.ClientConnInterface, types []string) (*pb.DescribeResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	feed, err := pb.NewFeedServiceClient(conn).Describe(ctx, &pb.DescribeRequest{EntityTypes: types}, dial.LargeAnswers)
	if err != nil {
		return nil, callError("describing the feed", err)
	}
	return feed, nil
}

func callError(what string, err error) error {
	if rpcerr.Of(err) == rpcerr.Missing {
		return refusef("%s needs a call of outfeed.v1.FeedService that this producer lacks: upgrade it first", what)
	}
	return fmt.Errorf("%s: %w", what, fault.FromStatus(err))
}

// typeIn returns nil for a type that the producer does not list.
func typeIn(feed *pb.DescribeResponse, name string) *pb.EntityType {
	i := slices.IndexFunc(feed.GetTypes(), func(t *pb.EntityType) bool { return t.GetName() == name })
	if i < 0 {
		return nil
	}
	return feed.GetTypes()[i]
}

func (p producer) readRows(ctx context.Context, request *pb.ReadRowsRequest) (*pb.ReadRowsResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request.EntityType = p.entityType
	response, err := p.client().ReadRows(ctx, request, dial.LargeAnswers)
	if err != nil {
		return nil, callError("reading the producer's rows", err)
	}
	return response, nil
}

// lastEvent returns an entity's newest event. It is false if the entity has none, or the producer does not answer.
func (p producer) lastEvent(ctx context.Context, id string, tenants []string) (e consumer.Event, found bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := p.client().Subscribe(ctx, &pb.SubscribeRequest{
		Filter:    &pb.Filter{EntityTypes: []string{p.entityType}, EntityIds: []string{id}, TenantIds: tenants},
		UntilHead: true, OmitPayloads: true,
	})
	for err == nil {
		var response *pb.SubscribeResponse
		response, err = stream.Recv()
		for _, m := range response.GetEvents() {
			e = consumer.Event{
				ID: m.GetId(), Type: m.GetEventType(), EntityType: p.entityType, EntityID: id, TenantID: m.GetTenantId(), Time: m.GetTime().AsTime(),
			}
			found = true
		}
	}
	return e, found
}

// refresh gives each event the present state of its entity. That is not the event's own state where
// payloads stand in for it. It leaves out the entities of which the feed has no event.
func (p producer) refresh(ctx context.Context, events []consumer.Event, tenants []string) (fresh []consumer.Event, _ error) {
	states := map[string]consumer.State{}
	for _, e := range events {
		states[e.EntityID] = consumer.State{}
	}
	for ids := range slices.Chunk(slices.Collect(maps.Keys(states)), idsPerCall) {
		err := p.history(ctx, ids, tenants, true, func(e *pb.Event) bool {
			// A resolver may answer only for the tenant that an event names, and else calls the entity gone.
			if state := stateOf(e.GetState()); state.Status != consumer.StateGone || states[e.GetEntityId()].Status == 0 {
				states[e.GetEntityId()] = state
			}
			return true
		})
		if err != nil {
			return nil, fmt.Errorf("reading states again: %w", err)
		}
	}
	for _, e := range events {
		if e.State = states[e.EntityID]; e.State.Status != 0 {
			fresh = append(fresh, e)
		}
	}
	return fresh, nil
}

// stateAt returns the state that an event would come with now.
func (p producer) stateAt(ctx context.Context, e consumer.Event, tenants []string) (consumer.State, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := p.client().GetStates(ctx, &pb.GetStatesRequest{EventIds: []int64{e.ID}})
	if err != nil {
		return consumer.State{}, err
	}
	if n := len(resp.GetStates()); n != 1 {
		return consumer.State{}, fmt.Errorf("the producer answered one id with %d states", n)
	}
	state := stateOf(resp.GetStates()[0].GetState())
	if state.Status != consumer.StateGone {
		return state, nil
	}
	// It may only have left the event's tenant.
	fresh, err := p.refresh(ctx, []consumer.Event{e}, tenants)
	if len(fresh) > 0 {
		state = fresh[0].State
	}
	return state, err
}

// replaced says that e is known to be lost, or its id another entity's, as after a restore.
func (p producer) replaced(ctx context.Context, e consumer.Event) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := p.client().Subscribe(ctx, &pb.SubscribeRequest{
		Filter: &pb.Filter{EntityTypes: []string{p.entityType}, EntityIds: []string{e.EntityID}},
		Start:  &pb.SubscribeRequest_AfterId{AfterId: e.ID - 1}, UntilId: e.ID, OmitPayloads: true,
	})
	for resp := new(pb.SubscribeResponse); err == nil && len(resp.GetEvents()) == 0; {
		resp, err = stream.Recv()
	}
	return errors.Is(err, io.EOF) || errors.Is(fault.FromStatus(err), fault.ErrRewound)
}

func stateOf(s *pb.State) consumer.State {
	return consumer.State{Status: consumer.StateStatus(s.GetStatus()), JSON: []byte(s.GetJson())}
}

// homes returns the tenant of each of the entities that exists in one of the tenants, or in any.
func (p producer) homes(ctx context.Context, ids, tenants []string) (map[string]string, error) {
	homes := map[string]string{}
	for ids := range slices.Chunk(ids, idsPerCall) {
		all := len(homes) + len(ids)
		err := p.history(ctx, ids, tenants, false, func(e *pb.Event) bool {
			if e.GetState().GetStatus() != pb.StateStatus_STATE_STATUS_ENTITY_GONE {
				homes[e.GetEntityId()] = e.GetTenantId()
			}
			return len(homes) < all
		})
		if err != nil {
			return nil, fmt.Errorf("asking whether entities have moved: %w", err)
		}
	}
	return homes, nil
}

// history visits the entities' events with their states, for as long as visit returns true.
//
// It does not end at the first head, since compaction may meanwhile have replaced an entity's only event
// with one beyond it. Nor can it wait to catch up, which it might never do with a busy entity. It ends at
// the head that is known when the first is reached, as the events between the two are too new to be compacted.
func (p producer) history(ctx context.Context, ids, tenants []string, acrossTenants bool, visit func(*pb.Event) bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := p.client().Subscribe(ctx, &pb.SubscribeRequest{
		Filter:       &pb.Filter{EntityTypes: []string{p.entityType}, EntityIds: ids, TenantIds: tenants},
		IncludeState: true, OmitPayloads: true, StateAcrossTenants: acrossTenants,
	})
	if err != nil {
		return err
	}
	// The opening response reaches 0, and tells the first head.
	for end, reached := int64(0), 0; ; {
		resp, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, e := range resp.GetEvents() {
			if !visit(e) {
				return nil
			}
		}
		if resp.GetPosition() >= end {
			end, reached = resp.GetHead(), reached+1
		}
		if resp.GetCaughtUp() || reached == 3 {
			return nil
		}
	}
}
