package grpcpull_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	request  = outfeedv1.EventSubscribeRequest
	response = outfeedv1.EventResponse
	config   = grpcpull.Config[request, response]
	sender   = grpc.ServerStreamingServer[response]
)

// upstream is a server whose one stream a test scripts.
type upstream struct {
	outfeedv1.UnimplementedEventServiceServer
	serve func(partition string, after int64, out sender) error
}

func (u upstream) SubscribeEvents(r *request, out sender) error {
	return u.serve(r.Types[0].TypeName, r.Types[0].StartingId, out)
}

// sendRange sends the ids that follow after, up to last.
func sendRange(out sender, after, last int64) error {
	for id := after + 1; id <= last; id++ {
		if err := out.Send(&response{Id: id}); err != nil {
			return err
		}
	}
	return nil
}

func hang(out sender) error {
	<-out.Context().Done()
	return nil
}

// upTo serves the ids up to last, and then stays silent.
func upTo(last int64) func(string, int64, sender) error {
	return func(_ string, after int64, out sender) error {
		if err := sendRange(out, after, last); err != nil {
			return err
		}
		return hang(out)
	}
}

// pulling returns a configuration that makes an event of each id, with the partition as its type.
func pulling(t *testing.T, serve func(string, int64, sender) error, options ...grpc.DialOption) config {
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	outfeedv1.RegisterEventServiceServer(server, upstream{serve: serve})
	return config{
		ID:     "up",
		Stream: outfeedv1.NewEventServiceClient(feedkit.Dial(t, feedkit.Listen(t, server), options...)).SubscribeEvents,
		Request: func(at grpcpull.Position) (*request, error) {
			after, _ := strconv.ParseInt(at.Offset, 10, 64)
			return &request{Types: []*outfeedv1.EventTypeSubscribeRequest{{TypeName: at.Partition, StartingId: after}}}, nil
		},
		Convert: func(at grpcpull.Position, r *response) (grpcpull.Page, error) {
			event := feed.Event{EntityType: at.Partition, EntityID: fmt.Sprint(r.Id), Type: "seen", Payload: []byte(r.EntityId)}
			return grpcpull.Page{Items: []grpcpull.Item{{Event: event}}, Offset: fmt.Sprint(r.Id)}, nil
		},
		Interval:   10 * time.Millisecond,
		MaxBackoff: 20 * time.Millisecond,
		Logger:     slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
}

// replica is a running source with a feed of its own.
type replica struct {
	*testing.T
	feed *feed.Feed
	// stop ends the run; wait returns its result.
	stop func()
	wait func() error
}

func run(t *testing.T, db *gorm.DB, c config) replica {
	t.Helper()
	f := feedkit.Open(t, db, feed.Config{})
	source, err := grpcpull.New(t.Context(), f, c)
	feedkit.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- source.Run(ctx) }()
	wait := sync.OnceValue(func() error { return <-result })
	r := replica{t, f, func() { cancel(); _ = wait() }, wait}
	t.Cleanup(r.stop)
	return r
}

// ids returns the upstream ids that the feed holds of a partition.
func (r replica) ids(partition string) (ids []int64) {
	events, _, _ := feedkit.Replay(r.Context(), r.feed, feed.Subscription{Filter: feed.Filter{Types: []string{partition}}})
	for _, e := range events {
		id, _ := strconv.ParseInt(e.EntityID, 10, 64)
		ids = append(ids, id)
	}
	return ids
}

// expect waits for a partition's last id, and checks that it has exactly want.
func (r replica) expect(partition string, want []int64) {
	r.Helper()
	var got []int64
	testkit.Eventually(r, "the last event of "+partition, func() bool {
		got = r.ids(partition)
		return slices.Contains(got, want[len(want)-1])
	})
	if !slices.Equal(got, want) {
		r.Fatalf("partition %s has %v, want %v", partition, got, want)
	}
}
