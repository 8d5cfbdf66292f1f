package consumer_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// published is another implementation of the published contract: it sends no header, has an error type
// of its own, and ends each stream after two events.
type published struct {
	pb.UnimplementedEventServiceServer
	ids []int64
}

func (p published) SubscribeEvents(req *pb.EventSubscribeRequest, stream grpc.ServerStreamingServer[pb.EventResponse]) error {
	sent := 0
	for _, id := range p.ids {
		if id <= req.GetTypes()[0].GetStartingId() {
			continue
		}
		if err := stream.Send(&pb.EventResponse{Id: id, EntityType: "user"}); err != nil {
			return err
		}
		if sent++; sent == 2 {
			return nil
		}
	}
	<-stream.Context().Done()
	return nil
}

func (published) GetEvent(_ context.Context, req *pb.StateRequest) (*pb.StateResponse, error) {
	if req.GetId() == 9 {
		return &pb.StateResponse{Error: &pb.ErrorResponse{Type: "NotFound", Message: "who?"}}, nil
	}
	content, err := structpb.NewStruct(map[string]any{"n": req.GetId()})
	return &pb.StateResponse{Content: content}, err
}

func servePublished(t *testing.T, name string, ids ...int64) *consumer.Conn {
	server, desc := grpc.NewServer(), pb.EventService_ServiceDesc
	desc.ServiceName = name
	server.RegisterService(&desc, published{ids: ids})
	return dial(t, feedkit.Listen(t, server))
}

func TestServerWithOnlyThePublishedService(t *testing.T) {
	t.Parallel()
	for name, configured := range map[string]string{"outfeed.v1.EventService": "", "EventService": "EventService", "com.acme.Events": "com.acme.Events"} {
		sink := &memory{stored: consumer.Checkpoint{ID: 2, Valid: true}}
		conn := servePublished(t, name, 1, 2, 5, 6, 9)
		start(t, conn, consumer.Config{Types: []string{"user"}, State: true, Service: configured}, sink).reach(9)
		expectIDs(t, sink.ids(), []int64{5, 6, 9})
		events := sink.events()
		if s := events[0].State; s.Status != consumer.StateFound || string(s.JSON) != `{"n":5}` {
			t.Errorf("%s: state %s %s", name, s.Status, s.JSON)
		}
		if s := events[2].State; s.Status != consumer.StateUnknown || string(s.JSON) != `{"message":"who?","type":"NotFound"}` {
			t.Errorf("%s: state %s %s", name, s.Status, s.JSON)
		}
		if c := sink.checkpoint(); c != (consumer.Checkpoint{ID: 9, Valid: true}) {
			t.Errorf("%s: checkpoint %+v", name, c)
		}
	}
}

func TestServerThatBreaksTheOrder(t *testing.T) {
	t.Parallel()
	err := start(t, servePublished(t, "EventService", 4, 3), consumer.Config{Service: "EventService"}, &memory{}).wait()
	if err == nil || !strings.Contains(err.Error(), "event 3 after 4") {
		t.Errorf("Run returned %v", err)
	}
}

func TestReplayWithoutAKnownHead(t *testing.T) {
	t.Parallel()
	conn, sink := servePublished(t, "EventService", 1, 2, 5, 6), &memory{}
	cfg := consumer.Config{Name: "c", Service: "EventService"}
	if err := consumer.Replay(t.Context(), conn, cfg, consumer.Range{}, sink); err == nil || !strings.Contains(err.Error(), "needs a last id") {
		t.Errorf("Replay returned %v", err)
	}
	must(t, consumer.Replay(t.Context(), conn, cfg, consumer.Range{After: 1, Until: 4}, sink))
	expectIDs(t, sink.ids(), []int64{2})
}
