package consumer_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestTraceContextReachesTheHandler(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		spans := tracetest.NewSpanRecorder()
		tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		f := feedkit.Open(t, db, feed.Config{TracerProvider: tracers})
		ctx, request := tracers.Tracer("host").Start(t.Context(), "request")
		ours := request.SpanContext().TraceID().String()
		const theirs = "0af7651916cd43dd8448eb211c80319c"

		events := feedkit.Events("order", 5)
		events[1].Metadata = map[string]string{"by": "me"}
		events[2].Metadata = map[string]string{"traceparent": "00-" + theirs + "-b7ad6b7169203331-01"}
		events[3].Metadata = map[string]string{"k": strings.Repeat("x", store.MaxMetadataBytes-len(`{"k":""}`))}
		events[4].Metadata = map[string]string{"traceparent": "garbled"}
		feedkit.Must(t, f.Append(db.WithContext(ctx), events...))
		if events[0].Metadata != nil || len(events[1].Metadata) != 1 {
			t.Errorf("Append changed the caller's events: %v and %v", events[0].Metadata, events[1].Metadata)
		}
		// With no provider, and with a new trace that is not sampled, nothing is stored.
		feedkit.Must(t, feedkit.Open(t, db, feed.Config{}).Append(db.WithContext(ctx), events[0]))
		never := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
		feedkit.Must(t, feedkit.Open(t, db, feed.Config{TracerProvider: never}).Append(db, events[0]))

		var mu sync.Mutex
		traces, keys := map[int64]string{}, map[int64]int{}
		sink := gormsink.New(db, func(tx *gorm.DB, e consumer.Event) error {
			mu.Lock()
			defer mu.Unlock()
			traces[e.ID], keys[e.ID] = trace.SpanContextFromContext(tx.Statement.Context).TraceID().String(), len(e.Metadata)
			return nil
		})
		config := consumer.Config{Name: "traced", TracerProvider: tracers}
		feedkit.Must(t, consumer.Replay(context.Background(), feedkit.Serve(t, f), config, consumer.Range{}, sink))
		if traces[1] != ours || traces[2] != ours || traces[3] != theirs || traces[4] == ours || traces[5] == ours || traces[6] == ours {
			t.Errorf("the handler ran in the traces %v; the request's is %s", traces, ours)
		}
		if len(keys) != 7 || keys[2] != 2 || keys[4] != 1 || keys[6] != 0 || keys[7] != 0 {
			t.Errorf("the events have these numbers of metadata keys: %v", keys)
		}
		count := map[string]int{}
		for _, span := range spans.Ended() {
			count[span.Name()]++
			count["links"] += len(span.Links())
		}
		if count["outfeed.append"] != 1 || count["outfeed.handle"] != 3 || count["outfeed.deliver"] == 0 || count["links"] == 0 {
			t.Errorf("the spans are %v", count)
		}
	})
}
