package consumer

import (
	"bytes"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/outfeed/outfeed/internal/meter"
)

const (
	instrumentationScope = "github.com/outfeed/outfeed/consumer"
	maxSpanLinks         = 128
)

// telemetry measures batches. Only an event that carries a trace context costs anything by itself.
type telemetry struct {
	set      *meter.Set
	consumer metric.MeasurementOption
	tracer   trace.Tracer // nil without a provider

	events, failures       metric.Int64Counter
	duration               metric.Float64Histogram
	connected, deadLetters metric.Int64Observable
	blocked                metric.Float64Observable
}

func newTelemetry(cfg *Config) (*telemetry, error) {
	s := meter.New(cfg.MeterProvider, instrumentationScope)
	t := &telemetry{
		set: s, consumer: metric.WithAttributes(attribute.String("consumer", cfg.Name)),
		events:      s.Counter("outfeed.delivery.events", "Events, or a mirror's rows, in the batches that the sink accepted."),
		failures:    s.Counter("outfeed.delivery.errors", "Batches that the sink failed."),
		duration:    s.Durations("outfeed.delivery.duration", "How long the sink took over a batch."),
		connected:   s.Gauge("outfeed.delivery.connected", "1 while the subscription is open."),
		blocked:     s.Seconds("outfeed.delivery.blocked", "How long the sink has been failing; 0 if it is not."),
		deadLetters: s.Gauge("outfeed.dead_letters", "The consumer's stored dead letters."),
	}
	if cfg.TracerProvider != nil {
		t.tracer = cfg.TracerProvider.Tracer(instrumentationScope)
	}
	return t, s.Err
}

// watchMetrics reports the gauges until stop is called. letters is nil until the sink is open.
func (l *loop) watchMetrics(ctx context.Context, letters func() *Store) (stop func()) {
	t := l.telemetry
	stop, err := t.set.Watch(ctx, func(ctx context.Context, o metric.Observer) {
		l.mu.Lock()
		status := l.status
		l.mu.Unlock()
		var blocked time.Duration
		if status.Err != nil {
			blocked = time.Since(status.Since)
		}
		o.ObserveInt64(t.connected, meter.Bit(status.Connected), t.consumer)
		o.ObserveFloat64(t.blocked, blocked.Seconds(), t.consumer)
		if store := letters(); store != nil {
			// Collections are sequential, so one target that is away must not use up the time of all.
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			if counts, err := store.CountDeadLetters(ctx); err == nil {
				o.ObserveInt64(t.deadLetters, int64(counts[l.cfg.Name]), t.consumer)
			}
		}
	})
	if err != nil {
		l.cfg.Logger.WarnContext(ctx, "cannot report metrics", "error", err)
	}
	return stop
}

// apply is sink.Apply, measured and traced.
func (t *telemetry) apply(ctx context.Context, sink Sink, b Batch) (err error) {
	if len(b.Events) == 0 && !slices.ContainsFunc(b.Rows, hasContent) {
		return sink.Apply(ctx, b)
	}
	if b.tracer = t.tracer; t.tracer != nil {
		var span trace.Span
		ctx, span = b.startSpan(ctx)
		defer func() { endSpan(span, err) }()
	}
	began := time.Now()
	err = recovering(func() error { return sink.Apply(ctx, b) })
	t.duration.Record(ctx, time.Since(began).Seconds(), t.consumer)
	t.failures.Add(ctx, meter.Bit(err != nil && ctx.Err() == nil), t.consumer)
	if err == nil {
		t.events.Add(ctx, int64(b.size()), t.consumer)
	}
	return err
}

// size counts a batch's events, or the entities whose rows it has.
func (b Batch) size() int {
	n := len(b.Events)
	for _, response := range b.Rows {
		for _, rows := range response.GetRows() {
			n += bytes.Count(rows.GetLines(), []byte("\n")) + len(rows.GetGoneIds())
		}
	}
	return n
}

// origin returns the span that appended the event, which is not valid if the event carries none.
func origin(e *Event) trace.SpanContext {
	if len(e.Metadata) == 0 {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(e.Metadata)))
}

// startSpan continues the trace that all of the batch's events come from. If they come from several, it
// begins a new one that links to them.
func (b Batch) startSpan(ctx context.Context) (context.Context, trace.Span) {
	var links []trace.Link
	var parent trace.SpanContext
	if len(b.Events) > 0 {
		parent = origin(&b.Events[0])
	}
	for i := 0; i < len(b.Events) && len(links) < maxSpanLinks; i++ {
		from := origin(&b.Events[i])
		if !from.Equal(parent) {
			parent = trace.SpanContext{}
		}
		if from.IsSampled() && (len(links) == 0 || !links[len(links)-1].SpanContext.Equal(from)) {
			links = append(links, trace.Link{SpanContext: from})
		}
	}
	if parent.IsValid() {
		links = nil
	}
	return b.tracer.Start(trace.ContextWithSpanContext(ctx, parent), "outfeed.deliver",
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links...), trace.WithAttributes(
			attribute.String("outfeed.consumer", b.Consumer), attribute.Int("messaging.batch.message_count", b.size())))
}

// handleOne calls handle, within the event's own trace if it has one.
func (b Batch) handleOne(ctx context.Context, e *Event, handle func(context.Context, Event) error) (err error) {
	if b.tracer != nil {
		if from := origin(e); from.IsValid() {
			var span trace.Span
			ctx, span = b.tracer.Start(trace.ContextWithSpanContext(ctx, from), "outfeed.handle",
				trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
					attribute.String("outfeed.consumer", b.Consumer), attribute.Int64("outfeed.event.id", e.ID),
					attribute.String("outfeed.entity_type", e.EntityType), attribute.String("outfeed.event_type", e.Type)))
			defer func() { endSpan(span, err) }()
		}
	}
	return recovering(func() error { return handle(ctx, *e) })
}

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}
