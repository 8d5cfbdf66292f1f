package api

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/rawgrpc"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state"
)

// recordingStream keeps what a client would decode.
type recordingStream struct {
	grpc.ServerStream
	response proto.Message
	got      []proto.Message
}

func (s *recordingStream) SendMsg(m any) error {
	raw, ok := m.(*rawgrpc.Message)
	if !ok {
		s.got = append(s.got, m.(proto.Message))
		return nil
	}
	decoded := s.response.ProtoReflect().New().Interface()
	s.got = append(s.got, decoded)
	return proto.Unmarshal(*raw, decoded)
}

// filledEvent sets every field, so that one which only one sender knows of shows.
func filledEvent(t *testing.T, size int) (e feed.Event) {
	v := reflect.ValueOf(&e).Elem()
	for i := range v.NumField() {
		text := strings.Repeat("é", size+i)
		switch field := v.Field(i).Addr().Interface().(type) {
		case *int64:
			*field = 1<<52 + int64(i)
		case *bool:
			*field = true
		case *string:
			*field = text
		case *[]byte:
			*field = []byte(text)
		case *json.RawMessage:
			*field = []byte(text)
		case *[]string:
			*field = []string{text, "b"}
		case *map[string]string:
			*field = map[string]string{text: "", "": text}
		case *time.Time:
			*field = time.Unix(1_800_000_000, int64(size))
		default:
			t.Fatalf("fill the field %s", v.Type().Field(i).Name)
		}
	}
	return e
}

func TestBothSendersSayTheSame(t *testing.T) {
	events := []feed.Event{{ID: 1, Time: time.Unix(-5, 0)}, filledEvent(t, 1), filledEvent(t, 60), filledEvent(t, 9000)}
	states := []state.State{{Status: state.Gone}, {Status: state.Found, JSON: []byte(`{"a":1}`)}, {Status: state.None}, {Status: state.TooLarge}}
	for i, batch := range []feed.Batch{
		{Cursor: "c", Position: 7, Head: 7, CaughtUp: true},
		{Events: events, Cursor: "c", Position: 3, Head: 9},
		{Events: events, States: states, Cursor: "c", Position: 3, Head: 9},
	} {
		var sent [][]proto.Message
		for _, s := range []sender{messageSender{}, rawSender{}} {
			stream := &recordingStream{response: &outfeedv1.EventResponse{}}
			if err := s.sendEvents(stream, batch.Events); err != nil {
				t.Fatal(err)
			}
			stream.response = &outfeedv1.SubscribeResponse{}
			if err := s.sendBatch(stream, batch); err != nil {
				t.Fatal(err)
			}
			sent = append(sent, stream.got)
		}
		if len(sent[0]) != len(batch.Events)+1 || !slices.EqualFunc(sent[0], sent[1], proto.Equal) {
			t.Errorf("batch %d:\nmessages %.2000v\nraw      %.2000v", i, sent[0], sent[1])
		}
	}
}
