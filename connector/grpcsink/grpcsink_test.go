package grpcsink_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/connector/grpcsink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/eventuous/grpcprojection"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func sinkFor(t *testing.T, e *sinkkit.Endpoint, cfg grpcsink.Config) *grpcsink.Sink {
	return grpcsink.New(feedkit.Dial(t, e.Listen(t)), cfg)
}

func positions(events []*pb.ProjectedEvent) (ids []int64) {
	for _, e := range events {
		ids = append(ids, e.GetPosition())
	}
	return ids
}

func expectPositions(t *testing.T, e *sinkkit.Endpoint, want ...int64) {
	t.Helper()
	if got := positions(e.Events()); !slices.Equal(got, want) {
		t.Errorf("the endpoint got %v, want %v", got, want)
	}
}

func TestTheContractsMapping(t *testing.T) {
	p := sinkkit.NewProducer(t,
		feed.Event{EntityType: "room", EntityID: "7", Type: "booked", TenantID: "acme", Payload: []byte(`{"n":9007199254740993}`), Metadata: map[string]string{"trace": "t", "entityId": "forged"}},
		feed.Event{EntityType: "room", EntityID: "7", Type: "updated"},
		feed.Event{EntityType: "room", EntityID: "gone", Type: "deleted"},
		feed.Event{EntityType: "note", EntityID: "1", Type: "sent", Payload: []byte(`[1]`)},
		feed.Event{EntityType: "note", EntityID: "1", Type: "sent", Payload: []byte{0xff}, ContentType: "image/png"})
	p.Resolve("room", state.Func(func(_ context.Context, keys []state.Key) ([]state.Entity, error) {
		return []state.Entity{{ID: "7", JSON: []byte(`{"beds":2}`)}}, nil
	}))
	e := &sinkkit.Endpoint{}
	p.Run(consumer.Config{}, sinkFor(t, e, grpcsink.Config{})).AwaitCheckpoint(5)

	expectPositions(t, e, 1, 2, 3, 4, 5)
	for i, want := range []string{`{"n":"9007199254740993"}`, `{"beds":2}`, `{}`, `{"value":[1]}`, `{"base64":"/w==","contentType":"image/png"}`} {
		payload := e.Events()[i].GetEventPayload()
		if got, _ := json.Marshal(payload.AsMap()); payload == nil || string(got) != want {
			t.Errorf("event %d has the payload %v, want %s", i+1, payload, want)
		}
	}
	stored, err := p.Get(t.Context(), 1)
	feedkit.Must(t, err)
	first := e.Events()[0]
	metadata := map[string]string{"trace": "t", "entityType": "room", "entityId": "7", "tenantId": "acme", "time": stored[0].Time.UTC().Format(time.RFC3339Nano)}
	if first.GetStream() != "room-7" || first.GetEventType() != "booked" || first.GetEventNumber() != 1 || !maps.Equal(first.GetMetadata(), metadata) {
		t.Errorf("got %v", first)
	}
	if e.Position() != 5 {
		t.Errorf("the feed is quiet, but the endpoint's checkpoint is %d", e.Position())
	}
}

func TestAnIDBeyond32BitsHasNoEventNumber(t *testing.T) {
	e := &sinkkit.Endpoint{}
	feedkit.Must(t, sinkFor(t, e, grpcsink.Config{}).Apply(t.Context(), consumer.Batch{Events: []consumer.Event{{ID: math.MaxInt32}, {ID: math.MaxInt32 + 1}}}))
	if got := e.Events(); got[0].GetEventNumber() != math.MaxInt32 || got[1].GetEventNumber() != -1 || got[1].GetPosition() != math.MaxInt32+1 {
		t.Errorf("got %v", got)
	}
}

func TestCallsFitADefaultServerThoughStructsOutgrowTheirJSON(t *testing.T) {
	events := make([]consumer.Event, 10)
	for i := range events {
		events[i] = consumer.Event{ID: int64(i + 1), Payload: []byte("[" + strings.Repeat("1,", 45_000) + "1]")}
	}
	e := &sinkkit.Endpoint{}
	feedkit.Must(t, sinkFor(t, e, grpcsink.Config{}).Apply(t.Context(), consumer.Batch{Events: events}))
	expectPositions(t, e, feedkit.Range(1, 10)...)
}

func TestAHungCallIsRepeatedWithTheSameEventID(t *testing.T) {
	hung := make(chan string, 1)
	var once atomic.Bool
	e := &sinkkit.Endpoint{Before: func(ctx context.Context, events []*pb.ProjectedEvent) error {
		if !once.Swap(true) {
			hung <- events[0].GetEventId()
			<-ctx.Done()
		}
		return ctx.Err()
	}}
	p := sinkkit.NewProducer(t, feedkit.Events("room", 3)...)
	p.Run(consumer.Config{DeadLetterAfter: 1, DeadLetters: p.Store()}, sinkFor(t, e, grpcsink.Config{Timeout: 300 * time.Millisecond})).AwaitCheckpoint(3)
	if first := e.Events()[0]; first.GetPosition() != 1 || first.GetEventId() != <-hung {
		t.Errorf("the retry began with %v", first)
	}
}

func TestTheCheckpointWaitsForTheSlowestPartition(t *testing.T) {
	release := make(chan struct{})
	e := &sinkkit.Endpoint{}
	e.Before = func(ctx context.Context, events []*pb.ProjectedEvent) error {
		if events[0].GetPosition() == 5 {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	p := sinkkit.NewProducer(t, feedkit.Events("room", 40)...)
	r := p.Run(consumer.Config{}, sinkFor(t, e, grpcsink.Config{Partitions: 8, MaxBatch: 1}))
	testkit.Eventually(t, "the other partitions to run ahead", func() bool { return len(e.Events()) >= 25 && e.Position() == 4 })
	feedkit.Must(t, r.Stop())
	if e.Position() != 4 {
		t.Errorf("the checkpoint is %d, past the undelivered event 5", e.Position())
	}
}

func TestTheCheckpointIsStoredAtShutdown(t *testing.T) {
	reached := make(chan struct{})
	e := &sinkkit.Endpoint{Before: func(ctx context.Context, events []*pb.ProjectedEvent) error {
		if events[0].GetPosition() == 4 {
			close(reached)
			<-ctx.Done()
		}
		return ctx.Err()
	}}
	r := sinkkit.NewProducer(t, feedkit.Events("room", 5)...).Run(consumer.Config{}, sinkFor(t, e, grpcsink.Config{MaxBatch: 1}))
	<-reached
	feedkit.Must(t, r.Stop())
	if e.Position() != 3 {
		t.Errorf("the checkpoint is %d, want 3", e.Position())
	}
}

func TestARejectedEventBlocksUnlessDeadLettersAreOn(t *testing.T) {
	e := &sinkkit.Endpoint{Before: func(_ context.Context, events []*pb.ProjectedEvent) error {
		if slices.Contains(positions(events), 3) {
			return status.Error(codes.InvalidArgument, "no such room")
		}
		return nil
	}}
	p := sinkkit.NewProducer(t, feedkit.Events("room", 5)...)
	r := p.Run(consumer.Config{}, sinkFor(t, e, grpcsink.Config{}))
	if err := r.AwaitBlocked(2, 4); !strings.Contains(err.Error(), "event 3 ") || !strings.Contains(err.Error(), "no such room") {
		t.Errorf("blocked by %v", err)
	}
	feedkit.Must(t, r.Stop())

	p.Run(consumer.Config{DeadLetterAfter: 2, DeadLetters: p.Store()}, sinkFor(t, e, grpcsink.Config{})).AwaitCheckpoint(5)
	expectPositions(t, e, 1, 2, 4, 5)
	if letters, err := p.Store().DeadLetters(t.Context(), "sink", 0, 9); err != nil || len(letters) != 1 || letters[0].Event.ID != 3 {
		t.Errorf("dead letters: %v, %v", letters, err)
	}
}

func TestTheEndpointOwnsTheCheckpoint(t *testing.T) {
	e := &sinkkit.Endpoint{}
	e.SetPosition(3)
	p := sinkkit.NewProducer(t, feedkit.Events("room", 5)...)
	r := p.Run(consumer.Config{}, sinkFor(t, e, grpcsink.Config{}))
	r.AwaitCheckpoint(5)
	// The new event's checkpoint must not overwrite the reset.
	e.SetPosition(1)
	p.Add(feedkit.Events("room", 1)...)
	r.AwaitCheckpoint(6)
	if got := positions(e.Events()); !slices.Equal(got[:2], []int64{4, 5}) || !slices.Equal(got[max(0, len(got)-5):], feedkit.Range(2, 6)) {
		t.Errorf("the endpoint got %v", got)
	}

	e.SetPosition(99)
	r.Await("the consumer to stop", func(s consumer.Status) bool { return s.Err != nil })
	if err := r.Stop(); err != nil && (!errors.Is(err, consumer.ErrBeyondHead) || !strings.Contains(err.Error(), "99")) || e.Position() != 99 {
		t.Errorf("stopped with %v at %d", err, e.Position())
	}
}

func TestAnEndpointThatTakesLibertiesWithItsCheckpoint(t *testing.T) {
	at := func(id int64) consumer.Checkpoint { return consumer.Checkpoint{ID: id, Valid: true} }
	for name, e := range map[string]*sinkkit.Endpoint{"forgets it": {Forgetful: true}, "moves it in Project": {}} {
		t.Run(name, func(t *testing.T) {
			sink := sinkFor(t, e, grpcsink.Config{Partitions: 2})
			from, err := sink.Load(t.Context(), "sink")
			feedkit.Must(t, err)
			feedkit.Must(t, sink.Apply(t.Context(), consumer.Batch{Events: []consumer.Event{{ID: 1}, {ID: 3}}}))
			feedkit.Must(t, sink.Apply(t.Context(), consumer.Batch{From: from, To: at(1)}))
			if !e.Forgetful {
				e.SetPosition(3) // while another partition still has event 2
			}
			if got, err := sink.Load(t.Context(), "sink"); got != at(1) || err != nil {
				t.Errorf("the loop would go on from %v (%v), want 1", got, err)
			}
		})
	}
}
