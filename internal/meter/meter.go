// Package meter makes OpenTelemetry instruments from a host's provider, which may be nil.
package meter

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

// readTimeout keeps a slow database from failing a scrape, for which Prometheus allows 10 s.
const readTimeout = 5 * time.Second

// Set is one package's instruments. Make them all, then check Err.
type Set struct {
	Err error

	meter    metric.Meter
	observed []metric.Observable
}

// New returns an empty set. With no provider its instruments do nothing.
func New(provider metric.MeterProvider, scope string) *Set {
	if provider == nil {
		provider = noop.NewMeterProvider()
	}
	return &Set{meter: provider.Meter(scope)}
}

func (s *Set) Counter(name, description string) metric.Int64Counter {
	c, err := s.meter.Int64Counter(name, metric.WithDescription(description))
	s.Err = errors.Join(s.Err, err)
	return c
}

// Durations is a histogram of seconds.
func (s *Set) Durations(name, description string) metric.Float64Histogram {
	h, err := s.meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30))
	s.Err = errors.Join(s.Err, err)
	return h
}

// Gauge is a number that Watch reads.
func (s *Set) Gauge(name, description string) metric.Int64Observable {
	g, err := s.meter.Int64ObservableGauge(name, metric.WithDescription(description))
	s.Err, s.observed = errors.Join(s.Err, err), append(s.observed, g)
	return g
}

// Total is a counter that Watch reads.
func (s *Set) Total(name, description string) metric.Int64Observable {
	c, err := s.meter.Int64ObservableCounter(name, metric.WithDescription(description))
	s.Err, s.observed = errors.Join(s.Err, err), append(s.observed, c)
	return c
}

// Seconds is a length of time that Watch reads.
func (s *Set) Seconds(name, description string) metric.Float64Observable {
	g, err := s.meter.Float64ObservableGauge(name, metric.WithDescription(description), metric.WithUnit("s"))
	s.Err, s.observed = errors.Join(s.Err, err), append(s.observed, g)
	return g
}

// Watch calls read at each collection until stop is called. read's context ends with life too.
func (s *Set) Watch(life context.Context, read func(context.Context, metric.Observer)) (stop func(), err error) {
	if s.Err != nil {
		return func() {}, s.Err
	}
	registration, err := s.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		read(ctx, o)
		return nil
	}, s.observed...)
	if err != nil {
		return func() {}, err
	}
	return func() { _ = registration.Unregister() }, nil
}

// Bit is 1 for true and 0 for false.
func Bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
