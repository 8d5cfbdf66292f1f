package consumer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/internal/pace"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// readPlain is one subscription to the published EventService. It returns nil at the end of the range.
func (r *reader) readPlain(ctx context.Context, conn grpc.ClientConnInterface, cancel context.CancelCauseFunc) error {
	if len(r.cfg.Changed) > 0 {
		return status.Error(codes.InvalidArgument, errNoChanges.Error())
	}
	service := plainService{conn, "/" + cmp.Or(r.cfg.Service, pb.EventService_ServiceDesc.ServiceName)}
	var probing sync.WaitGroup
	probeCtx, stopProbing := context.WithCancel(ctx)
	defer probing.Wait()
	defer stopProbing()
	probing.Go(func() { service.probe(probeCtx, r.cfg, cancel) })

	stream, err := openStream(ctx, conn, service.path+"/subscribeEvents", r.plainRequest())
	if err != nil {
		return err
	}
	// Another server may send no header before its first event.
	if r.cfg.Service != "" {
		r.connected(r.at.ID)
	}
	header, _ := stream.Header()
	if header == nil {
		return stream.RecvMsg(&pb.EventResponse{})
	}
	head, told := int64(0), false
	if values := header.Get("outfeed-head"); len(values) > 0 {
		head, err = strconv.ParseInt(values[0], 10, 64)
		told = err == nil
	}
	r.connected(max(head, r.at.ID))
	switch {
	case told:
		start := r.at.ID
		if !r.at.Valid && r.cfg.FromNow {
			start = head
		}
		if r.endAt(head) {
			return nil
		}
		if err := r.pass(ctx, &response{span: span{position: start, caughtUp: start >= head}}); err != nil {
			return err
		}
	case !r.at.Valid && r.cfg.FromNow && r.follow:
		r.cfg.Logger.WarnContext(ctx, "the server does not tell its head, so until the first event arrives a reconnection can skip events")
	case !r.follow && r.until == 0:
		return Permanent(errors.New("the server does not tell its head, so the range needs a last id"))
	}

	for !r.finished() {
		var message pb.EventResponse
		if err := stream.RecvMsg(&message); err != nil {
			return err
		}
		id := message.GetId()
		// Some servers take the starting id as inclusive.
		if id == r.at.ID && id > 0 {
			continue
		}
		if err := checkOrder(r.at.ID, id); err != nil {
			return err
		}
		if r.until > 0 && id > r.until {
			return nil
		}
		resp := &response{span: span{position: id, caughtUp: told && id >= head}}
		if e := plainEvent(&message); r.wants(e) {
			if r.cfg.State {
				if e.State, err = service.state(ctx, id); err != nil {
					return err
				}
			}
			resp.events, resp.lastID, resp.bytes = []Event{e}, id, len(e.State.JSON)
		}
		r.connected(max(head, id))
		if err := r.pass(ctx, resp); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) plainRequest() *pb.EventSubscribeRequest {
	req := &pb.EventSubscribeRequest{IncludePastEvents: r.at.Valid || !r.cfg.FromNow}
	types := slices.Compact(slices.Sorted(slices.Values(r.cfg.Types)))
	if len(types) == 0 {
		types = []string{"*"}
	}
	for _, name := range types {
		req.Types = append(req.Types, &pb.EventTypeSubscribeRequest{TypeName: name, StartingId: r.at.ID})
	}
	// Only an event can show that the end of a range is reached, and the last may be of any type.
	if (!r.follow || r.until > 0) && !slices.Contains(types, "*") {
		req.Types = append(req.Types, &pb.EventTypeSubscribeRequest{TypeName: "*", StartingId: r.at.ID})
	}
	return req
}

// wants applies the filters that the published contract cannot express.
func (r *reader) wants(e Event) bool {
	in := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	return (in(r.cfg.Types, e.EntityType) || in(r.cfg.Types, "*")) && in(r.cfg.EventTypes, e.Type) &&
		in(r.cfg.Tenants, e.TenantID) && in(r.cfg.Entities, e.EntityID) && !e.Time.Before(r.since)
}

func plainEvent(m *pb.EventResponse) Event {
	e := Event{ID: m.GetId(), Type: m.GetEventType(), EntityType: m.GetEntityType(), EntityID: m.GetEntityId(), TenantID: m.GetTenantId()}
	e.TransactionID = e.ID
	if m.GetTime() != nil {
		e.Time = m.GetTime().AsTime()
	}
	return e
}

// plainService is EventService under some name.
type plainService struct {
	conn grpc.ClientConnInterface
	path string
}

func (s plainService) getEvent(ctx context.Context, id int64) (*pb.StateResponse, error) {
	var reply pb.StateResponse
	return &reply, s.conn.Invoke(ctx, s.path+"/getEvent", &pb.StateRequest{Id: id}, &reply)
}

// probe stands in for heartbeats, which this service lacks: any answer to getEvent shows a live connection.
func (s plainService) probe(ctx context.Context, cfg *Config, cancel context.CancelCauseFunc) {
	for pace.Sleep(ctx, cfg.patience()) == nil {
		callCtx, done := context.WithTimeout(ctx, cfg.patience())
		_, err := s.getEvent(callCtx, 0)
		done()
		if status.Code(err) == codes.DeadlineExceeded {
			cancel(errSilent)
		}
	}
}

func (s plainService) state(ctx context.Context, id int64) (State, error) {
	reply, err := s.getEvent(ctx, id)
	if err != nil {
		return State{}, fmt.Errorf("reading the state of event %d: %w", id, err)
	}
	failure := reply.GetError()
	switch failure.GetType() {
	case "ENTITY_GONE":
		return State{Status: StateGone}, nil
	case "NO_STATE":
		return State{Status: StateNone}, nil
	case "STATE_TOO_LARGE":
		return State{Status: StateTooLarge}, nil
	case "STATE_UNREADABLE":
		return State{Status: StateUnreadable}, nil
	case "EVENT_NOT_FOUND":
		return State{Status: StateEventNotFound}, nil
	}
	if failure.GetType() != "" || failure.GetMessage() != "" {
		text, err := json.Marshal(map[string]string{"type": failure.GetType(), "message": failure.GetMessage()})
		return State{Status: StateUnknown, JSON: text}, err
	}
	if reply.GetContent() == nil {
		return State{Status: StateNone}, nil
	}
	text, err := json.Marshal(reply.GetContent().AsMap())
	return State{Status: StateFound, JSON: text}, err
}
