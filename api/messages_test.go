package api_test

import (
	"context"
	"errors"
	"io"
	"reflect"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

type jsonCodec struct{}

func (jsonCodec) Name() string                    { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)   { return protojson.Marshal(v.(proto.Message)) }
func (jsonCodec) Unmarshal(b []byte, v any) error { return protojson.Unmarshal(b, v.(proto.Message)) }

// redactingStream is a host's interceptor. It counts the events that it sees, and hides a part of each.
type redactingStream struct {
	grpc.ServerStream
	seen *atomic.Int64
}

func (s redactingStream) SendMsg(m any) error {
	switch m := m.(type) {
	case *outfeedv1.EventResponse:
		if m.GetEntityId() != "" {
			s.seen.Add(1)
		}
	case *outfeedv1.SubscribeResponse:
		for _, e := range m.GetEvents() {
			s.seen.Add(1)
			delete(e.Metadata, "actor")
			copy(e.Payload, "0")
		}
	}
	return s.ServerStream.SendMsg(m)
}

func TestAHostsCodecAndInterceptorsGetRealMessages(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Start(t, db)
	var seen atomic.Int64
	server := grpc.NewServer(grpc.ForceServerCodec(jsonCodec{}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return handle(service, redactingStream{stream, &seen})
		}))
	feedkit.Must(t, api.Register(server, f))
	conn := feedkit.Dial(t, feedkit.Listen(t, server), grpc.WithDefaultCallOptions(grpc.ForceCodec(jsonCodec{})))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	// Open before the append, so that the event comes from the buffer that subscribers share.
	batches, err := outfeedv1.NewFeedServiceClient(conn).Subscribe(ctx, &outfeedv1.SubscribeRequest{UntilId: 1})
	feedkit.Must(t, err)
	_, err = batches.Recv()
	feedkit.Must(t, err)
	metadata := map[string]string{"actor": "u7", "region": "eu"}
	feedkit.Must(t, f.Append(db, feed.Event{EntityType: "order", EntityID: "42", Type: "paid", Payload: []byte("12"), Metadata: metadata}))
	var got []*outfeedv1.Event
	for {
		batch, err := batches.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		feedkit.Must(t, err)
		got = append(got, batch.GetEvents()...)
	}
	if len(got) != 1 || got[0].GetEntityId() != "42" || string(got[0].GetPayload()) != "02" || len(got[0].GetMetadata()) != 1 {
		t.Errorf("Subscribe gave %v", got)
	}

	events, err := outfeedv1.NewEventServiceClient(conn).SubscribeEvents(ctx, &outfeedv1.EventSubscribeRequest{IncludePastEvents: true})
	feedkit.Must(t, err)
	event, err := events.Recv()
	feedkit.Must(t, err)
	if event.GetId() != 1 || event.GetEntityId() != "42" || seen.Load() != 2 {
		t.Errorf("subscribeEvents gave %v, and the interceptor saw %d events", event, seen.Load())
	}

	kept, _, err := feedkit.Replay(ctx, f, feed.Subscription{})
	feedkit.Must(t, err)
	if string(kept[0].Payload) != "12" || !reflect.DeepEqual(kept[0].Metadata, metadata) {
		t.Errorf("the interceptor changed what others read: %+v", kept[0])
	}
}
