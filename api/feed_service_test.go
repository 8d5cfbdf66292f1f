package api_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/fault"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// replayBatches reads up to the head with the stock client, whose limit is 4 MiB a message.
func replayBatches(t *testing.T, client outfeedv1.FeedServiceClient, req *outfeedv1.SubscribeRequest) (events []*outfeedv1.Event, last *outfeedv1.SubscribeResponse, err error) {
	req.UntilHead = true
	stream, err := client.Subscribe(t.Context(), req)
	for err == nil {
		var response *outfeedv1.SubscribeResponse
		if response, err = stream.Recv(); err == nil {
			events, last = append(events, response.GetEvents()...), response
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return events, last, fault.FromStatus(err)
}

func TestBatchesDecodeWithTheStockClient(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		client := outfeedv1.NewFeedServiceClient(feedkit.Serve(t, f))
		sizes := []int{0, 3, 60, 127, 128, 20_000, 1 << 20, 1 << 20, 2 << 20, 2 << 20} // around each width of a length, then past 4 MiB in all
		for _, size := range sizes {
			e := feed.Event{EntityType: "doc", EntityID: "é", Type: "x", TenantID: "acme"}
			if size > 0 {
				e.ContentType, e.Payload = "application/json", []byte(`"`+strings.Repeat("x", size-2)+`"`)
				e.Metadata = map[string]string{"": "", "k": strings.Repeat("v", size%1000)}
			}
			feedkit.Must(t, f.Append(db, e))
		}
		stored, _, err := feedkit.Replay(t.Context(), f, feed.Subscription{})
		feedkit.Must(t, err)
		got, last, err := replayBatches(t, client, &outfeedv1.SubscribeRequest{IncludeState: true})
		if err != nil || len(got) != len(sizes) || !last.GetCaughtUp() || last.GetPosition() != 10 || last.GetHead() != 10 {
			t.Fatalf("%d events, then %v", len(got), err)
		}
		for i, e := range stored {
			want := &outfeedv1.Event{
				Id: e.ID, EventType: "x", EntityType: "doc", EntityId: "é", TenantId: "acme", Time: timestamppb.New(e.Time),
				ContentType: e.ContentType, Payload: e.Payload, Metadata: e.Metadata, TransactionId: e.ID,
				State: &outfeedv1.State{Status: outfeedv1.StateStatus_STATE_STATUS_FOUND, Json: string(e.Payload)},
			}
			switch sizes[i] {
			case 0:
				want.State = &outfeedv1.State{Status: outfeedv1.StateStatus_STATE_STATUS_NO_STATE}
			case 2 << 20:
				want.State = &outfeedv1.State{Status: outfeedv1.StateStatus_STATE_STATUS_TOO_LARGE}
			}
			if !proto.Equal(got[i], want) {
				t.Errorf("the event with %d bytes differs", sizes[i])
			}
		}

		thin, _, err := replayBatches(t, client, &outfeedv1.SubscribeRequest{OmitPayloads: true, UntilId: 3, Start: &outfeedv1.SubscribeRequest_AfterId{AfterId: 2}})
		if err != nil || len(thin) != 1 || thin[0].GetId() != 3 || thin[0].GetPayload() != nil || thin[0].GetState() != nil {
			t.Errorf("got %v, %v", thin, err)
		}

		// The answer stops short of 4 MiB, and the client asks for the rest.
		ids := []int64{7, 99, 8, 7, 8, 7, 1}
		var statuses []string
		for calls := 1; len(statuses) < len(ids); calls++ {
			response, err := client.GetStates(t.Context(), &outfeedv1.GetStatesRequest{EventIds: ids[len(statuses):]})
			if err != nil || calls > len(ids) {
				t.Fatal(err)
			}
			for _, s := range response.GetStates() {
				statuses = append(statuses, strings.TrimPrefix(s.GetState().GetStatus().String(), "STATE_STATUS_"))
			}
		}
		if got := strings.Join(statuses, " "); got != "FOUND EVENT_NOT_FOUND FOUND FOUND FOUND FOUND NO_STATE" {
			t.Errorf("the states are %s", got)
		}
	})
}

func TestErrorsKeepTheirKindOverGRPC(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	client := outfeedv1.NewFeedServiceClient(feedkit.Serve(t, feedkit.Open(t, db, feed.Config{})))
	_, foreign, err := feedkit.Replay(t.Context(), feedkit.Open(t, db, feed.Config{Schema: "other"}), feed.Subscription{})
	feedkit.Must(t, err)
	for req, want := range map[*outfeedv1.SubscribeRequest]error{
		{Start: &outfeedv1.SubscribeRequest_Cursor{Cursor: "nonsense"}}: feed.ErrBadCursor,
		{Start: &outfeedv1.SubscribeRequest_Cursor{Cursor: foreign}}:    feed.ErrForeignCursor,
		{Start: &outfeedv1.SubscribeRequest_Cursor{}}:                   nil,
		{Start: &outfeedv1.SubscribeRequest_AfterId{AfterId: 1}}:        feed.ErrBeyondHead,
		{Since: &timestamppb.Timestamp{Nanos: -1}}:                      feed.ErrInvalidRequest,
		{MaxBatchEvents: -1}: feed.ErrLimit,
	} {
		if _, _, err := replayBatches(t, client, req); !errors.Is(err, want) {
			t.Errorf("%v: got %v, want %v", req, err, want)
		}
	}
	if _, err := client.GetStates(t.Context(), &outfeedv1.GetStatesRequest{EventIds: make([]int64, 1001)}); !errors.Is(fault.FromStatus(err), feed.ErrLimit) {
		t.Errorf("too many ids: %v", err)
	}
}
