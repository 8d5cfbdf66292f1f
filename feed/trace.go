package feed

import (
	"context"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/outfeed/outfeed/store"
)

const traceparent = "traceparent"

// insert appends through exec. With a TracerProvider it does so in a span, which the events then carry.
func (f *Feed) insert(ctx context.Context, events []Event, exec func(ctx context.Context, query string, args ...any) error) (err error) {
	if f.tracer != nil && len(events) > 0 {
		inTrace := trace.SpanContextFromContext(ctx).IsValid()
		var span trace.Span
		ctx, span = f.tracer.Start(ctx, "outfeed.append", trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(
			attribute.String("outfeed.feed", f.config.Name), attribute.Int("messaging.batch.message_count", len(events))))
		defer func() {
			if err != nil {
				span.SetStatus(codes.Error, err.Error())
			}
			span.End()
		}()
		// A trace that begins here and is not sampled is not worth storing.
		if inTrace || span.SpanContext().IsSampled() {
			events = withTraceContext(ctx, events)
		}
	}
	return f.store.Append(func(query string, args ...any) error { return exec(ctx, query, args...) }, toStore(events))
}

// traced returns an annotation with the trace context of ctx, unless it has one of its own.
func (f *Feed) traced(ctx context.Context, annotation map[string]string) map[string]string {
	if f.tracer == nil || annotation[traceparent] != "" {
		return annotation
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	maps.Copy(carrier, annotation)
	return carrier
}

// withTraceContext returns copies. An event that has a context of its own, or no room, stays as it is.
func withTraceContext(ctx context.Context, events []Event) []Event {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	if len(carrier) == 0 {
		return events
	}
	events = slices.Clone(events)
	for i, e := range events {
		if _, own := e.Metadata[traceparent]; own {
			continue
		}
		if len(e.Metadata) == 0 {
			e.Metadata = carrier
		} else {
			e.Metadata = maps.Clone(carrier)
			maps.Copy(e.Metadata, events[i].Metadata)
		}
		// JSON takes at most six bytes for one, so only large metadata needs the exact check.
		if 6*(e.Size()-len(e.Payload)) <= store.MaxMetadataBytes || e.Validate() == nil {
			events[i] = e
		}
	}
	return events
}
