package bench

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/ingest"
	"github.com/outfeed/outfeed/feed"
	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

var reading = &ingestv1.PublishRequest{Stream: "reading", ContentType: "application/json", Payload: []byte(`{"text": "` + strings.Repeat("x", 188) + `"}`)}

// commitEach is the reference: an ingest service that commits each message by itself, in the cheapest
// way there is: one statement, on as many connections as the pool has.
type commitEach struct {
	ingestv1.UnimplementedIngestServer
	feed *feed.Feed
	db   *gorm.DB
}

func (s commitEach) Publish(_ context.Context, r *ingestv1.PublishRequest) (*ingestv1.PublishResponse, error) {
	event := feed.Event{EntityType: r.Stream, EntityID: uuid.Must(uuid.NewV7()).String(), Type: "published", Payload: r.Payload, ContentType: r.ContentType,
		Metadata: map[string]string{"grpc.method": "Publish", "grpc.stream": r.Stream, "grpc.content_type": r.ContentType, "grpc.peer": "127.0.0.1:40000"}}
	return &ingestv1.PublishResponse{}, s.feed.Append(s.db, event)
}

// publishers measures ingest services of one running feed, and counts what they acknowledge.
type publishers struct {
	b            *testing.B
	acknowledged atomic.Int64
}

func (p *publishers) measure(callers int, call func(until time.Time) (int64, error)) float64 {
	before, began := p.acknowledged.Load(), time.Now()
	until := began.Add(scaledTime(4 * time.Second))
	var group errgroup.Group
	for range callers {
		group.Go(func() error {
			for time.Now().Before(until) {
				n, err := call(until)
				if err != nil {
					return err
				}
				p.acknowledged.Add(n)
			}
			return nil
		})
	}
	must(p.b, group.Wait())
	return float64(p.acknowledged.Load()-before) / time.Since(began).Seconds()
}

func (p *publishers) unary(client ingestv1.IngestClient, callers int) func() float64 {
	return func() float64 {
		return p.measure(callers, func(time.Time) (int64, error) {
			_, err := client.Publish(p.b.Context(), reading)
			return 1, err
		})
	}
}

func (p *publishers) stream(client ingestv1.IngestClient) func() float64 {
	return func() float64 {
		return p.measure(1, func(until time.Time) (int64, error) {
			stream, err := client.PublishStream(p.b.Context())
			if err != nil {
				return 0, err
			}
			for time.Now().Before(until) && err == nil {
				err = stream.Send(reading)
			}
			response, err := stream.CloseAndRecv()
			return int64(response.GetAccepted()), err
		})
	}
}

func serveIngest(b *testing.B, f *feed.Feed) ingestv1.IngestClient {
	service, err := ingest.New(b.Context(), f, ingest.Config{ID: "bench"})
	must(b, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = service.Serve(b.Context(), listener) })
	b.Cleanup(serving.Wait)
	return ingestv1.NewIngestClient(feedkit.Dial(b, listener.Addr().String()))
}

func BenchmarkIngest(b *testing.B) {
	db := dbtest.Open(b, dbtest.PostgresURL(b))
	f, server := feedkit.Start(b, db), grpc.NewServer()
	ingestv1.RegisterIngestServer(server, commitEach{feed: f, db: db})
	reference := ingestv1.NewIngestClient(feedkit.Dial(b, feedkit.Listen(b, server)))

	client, p := serveIngest(b, f), &publishers{b: b}
	rates := alternate(3, p.unary(client, 64), p.unary(reference, 64), p.stream(client), p.unary(client, 1))
	if d, err := f.Describe(b.Context()); err != nil || d.Head != p.acknowledged.Load() {
		b.Fatalf("%d messages were acknowledged, and the feed has %d (%v)", p.acknowledged.Load(), d.Head, err)
	}
	report(b, figure{name: "64 `Publish` callers, against one commit per message", value: rates[0], reference: rates[1], unit: "messages/s", atLeast: 2})
	report(b, figure{name: "One `PublishStream`, against one `Publish` at a time", value: rates[2], reference: rates[3], unit: "messages/s", atLeast: 5})
}
