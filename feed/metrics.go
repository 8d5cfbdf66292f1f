package feed

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/outfeed/outfeed/internal/meter"
)

const instrumentationScope = "github.com/outfeed/outfeed/feed"

// metrics are recorded per pass and per pruning, or read when the host collects: never per event.
type metrics struct {
	set  *meter.Set
	name attribute.KeyValue
	feed metric.MeasurementOption

	numbered, passErrors, pruned, pruneErrors metric.Int64Counter
	passDuration                              metric.Float64Histogram

	up, head, subscribers, waiting, broken, lagEvents, consumerState metric.Int64Observable
	waitingAge, lag                                                  metric.Float64Observable
}

func newMetrics(c Config) (*metrics, error) {
	s, name := meter.New(c.MeterProvider, instrumentationScope), attribute.String("feed", c.Name)
	m := &metrics{
		set: s, name: name, feed: metric.WithAttributes(name),
		numbered:      s.Counter("outfeed.events.numbered", "Events that got an id, by any replica, while this process watched."),
		passErrors:    s.Counter("outfeed.pass.errors", "Numbering passes that failed."),
		passDuration:  s.Durations("outfeed.pass.duration", "How long numbering passes took."),
		pruned:        s.Counter("outfeed.pruned.events", "Events that retention removed in this process."),
		pruneErrors:   s.Counter("outfeed.prune.errors", "Runs of retention that failed."),
		up:            s.Gauge("outfeed.database.up", "1 if the database answered this collection's queries."),
		head:          s.Gauge("outfeed.head", "The highest id handed out."),
		subscribers:   s.Gauge("outfeed.subscribers", "Subscriptions open in this process."),
		waiting:       s.Gauge("outfeed.waiting.events", "Committed events that have no id yet."),
		waitingAge:    s.Seconds("outfeed.waiting.age", "The age of the oldest committed event that has no id."),
		broken:        s.Gauge("outfeed.tracked.broken", "1 if a tracked table's changes are not captured."),
		lagEvents:     s.Gauge("outfeed.consumer.lag.events", "A consumer's own events after its checkpoint."),
		lag:           s.Seconds("outfeed.consumer.lag", "The age of the oldest event that a consumer has not handled."),
		consumerState: s.Gauge("outfeed.consumer.state", "1 for the state that a consumer is in."),
	}
	return m, s.Err
}

func (m *metrics) passed(ctx context.Context, began time.Time, before, after *view, err error) {
	m.passDuration.Record(ctx, time.Since(began).Seconds(), m.feed)
	m.passErrors.Add(ctx, meter.Bit(err != nil), m.feed)
	if !before.taken.IsZero() {
		m.numbered.Add(ctx, max(0, after.skips.Count(before.tip.Head, after.tip.Head)), m.feed) // a restore lowers the head
	}
}

func (m *metrics) prunedAll(ctx context.Context, results []Pruned, err error) {
	m.pruneErrors.Add(ctx, meter.Bit(err != nil && !errors.Is(ctx.Err(), context.Canceled)), m.feed)
	for _, r := range results {
		for cause, n := range map[string]int64{"compacted": r.Compacted, "expired": r.Expired} {
			m.pruned.Add(ctx, n, metric.WithAttributes(m.name, attribute.String("type", r.Type), attribute.String("cause", cause)))
		}
	}
}

// observe leaves out what the database does not tell, since a zero would say that all is well. It stays
// outside the readers' share of the pool where it can, as replays may fill that.
func (f *Feed) observe(ctx context.Context, o metric.Observer) {
	m := f.metrics
	o.ObserveInt64(m.subscribers, f.tail.subscribers.Load(), m.feed)
	if v := f.tail.view.Load(); !v.taken.IsZero() {
		o.ObserveInt64(m.head, v.tip.Head, m.feed)
	}
	waiting, err := f.store.Waiting(ctx)
	if err == nil {
		o.ObserveInt64(m.waiting, waiting.Count, m.feed)
		o.ObserveFloat64(m.waitingAge, waiting.Age.Seconds(), m.feed)
	}
	tracked, trackedErr := f.Tracked(ctx)
	for _, t := range tracked {
		o.ObserveInt64(m.broken, meter.Bit(t.Problem != ""), metric.WithAttributes(m.name, attribute.String("type", t.Type)))
	}
	// Not the connections: they are named by their addresses, so each would leave a series behind.
	consumers, consumersErr := f.readers(ctx, f.consumers)
	for _, c := range consumers {
		who := metric.WithAttributes(m.name, attribute.String("consumer", c.Name), attribute.String("owner", c.Owner))
		o.ObserveInt64(m.lagEvents, c.Lag.Count, who)
		o.ObserveFloat64(m.lag, c.Lag.Age.Seconds(), who)
		o.ObserveInt64(m.consumerState, 1, who, metric.WithAttributes(attribute.String("state", string(c.State))))
	}
	if err = errors.Join(err, trackedErr, consumersErr); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		f.log.WarnContext(ctx, "some metrics could not be read", "error", err)
	}
	o.ObserveInt64(m.up, meter.Bit(err == nil), m.feed)
}
