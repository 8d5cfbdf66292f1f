package consumertest

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/structjson"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// responseBytes is the size at which a response is cut.
const responseBytes = 1 << 20

// server serves a slice of events, whose ids count from 1. A cursor is an id in decimal.
type server struct {
	pb.UnimplementedFeedServiceServer

	mu      sync.Mutex
	events  []consumer.Event
	changed chan struct{}
}

func (s *server) append(events []consumer.Event) (head int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := int64(len(s.events)) + 1
	for i, e := range events {
		e.ID, e.TransactionID = first+int64(i), first
		e.Time = cmp.Or(e.Time, time.Now())
		s.events = append(s.events, e)
	}
	close(s.changed)
	s.changed = make(chan struct{})
	return int64(len(s.events))
}

func (s *server) read() (events []consumer.Event, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.events, s.changed
}

func (s *server) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	events, _ := s.read()
	described := &pb.DescribeResponse{Name: "test", Head: int64(len(events))}
	for _, e := range events {
		if !slices.ContainsFunc(described.Types, func(t *pb.EntityType) bool { return t.GetName() == e.EntityType }) {
			described.Types = append(described.Types, &pb.EntityType{Name: e.EntityType})
		}
	}
	return described, nil
}

// Subscribe leaves shards to the consumer, which drops the events of others.
func (s *server) Subscribe(req *pb.SubscribeRequest, stream grpc.ServerStreamingServer[pb.SubscribeResponse]) error {
	events, changed := s.read()
	position, until := req.GetAfterId(), req.GetUntilId()
	if req.GetCursor() != "" {
		digits, _, _ := strings.Cut(req.GetCursor(), ".")
		var err error
		position, err = strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return consumer.ErrBadCursor
		}
	}
	head := int64(len(events))
	if req.GetFromNow() {
		position = head
	}
	if req.GetUntilHead() {
		until = min(cmp.Or(until, head), head)
	}
	bounded := until > 0 || req.GetUntilHead()
	for response := new(pb.SubscribeResponse); ; {
		response.Cursor, response.Position = strconv.FormatInt(position, 10), position
		response.Head, response.CaughtUp = head, position >= head
		response.TransactionContinues = position > 0 && position < head && events[position].TransactionID <= position
		if err := stream.Send(response); err != nil || bounded && position >= until {
			return err
		}
		if position >= head {
			select {
			case <-stream.Context().Done():
				return stream.Context().Err()
			case <-changed:
			case <-time.After(time.Duration(cmp.Or(req.GetHeartbeatMillis(), 5000)) * time.Millisecond):
			}
		}
		events, changed = s.read()
		head, response = int64(len(events)), new(pb.SubscribeResponse)
		for size := 0; position < min(head, cmp.Or(until, head)) && size < responseBytes; position++ {
			if e := &events[position]; selects(req, e) {
				m := message(e, req.GetIncludeState())
				response.Events = append(response.Events, m)
				size += proto.Size(m)
			}
		}
	}
}

func selects(req *pb.SubscribeRequest, e *consumer.Event) bool {
	in := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	f := req.GetFilter()
	changed := len(f.GetChanged()) == 0 ||
		slices.ContainsFunc(e.Changed, func(column string) bool { return slices.Contains(f.GetChanged(), column) }) ||
		e.Type == erased.EventType && slices.Contains(f.GetEventTypes(), e.Type)
	return changed && in(f.GetEntityTypes(), e.EntityType) && in(f.GetEventTypes(), e.Type) && in(f.GetTenantIds(), e.TenantID) &&
		in(f.GetEntityIds(), e.EntityID) && (req.GetSince() == nil || !e.Time.Before(req.GetSince().AsTime()))
}

func message(e *consumer.Event, withState bool) *pb.Event {
	m := &pb.Event{
		Id: e.ID, TransactionId: e.TransactionID, EventType: e.Type, EntityType: e.EntityType, EntityId: e.EntityID, TenantId: e.TenantID,
		Time: timestamppb.New(e.Time), ContentType: e.ContentType, Payload: e.Payload, Metadata: e.Metadata, Erased: e.Erased,
		Changed: e.Changed, Previous: string(e.Previous),
	}
	switch {
	case !withState:
	case e.State.Status != 0 || e.State.JSON != nil:
		m.State = &pb.State{Status: pb.StateStatus(cmp.Or(e.State.Status, consumer.StateFound)), Json: string(e.State.JSON)}
	case e.Erased:
		m.State = &pb.State{Status: pb.StateStatus_STATE_STATUS_ENTITY_GONE}
	case len(e.Payload) > 0:
		m.State = &pb.State{Status: pb.StateStatus_STATE_STATUS_FOUND, Json: string(structjson.PayloadJSON(e.ContentType, e.Payload))}
	default:
		m.State = &pb.State{Status: pb.StateStatus_STATE_STATUS_NO_STATE}
	}
	return m
}
