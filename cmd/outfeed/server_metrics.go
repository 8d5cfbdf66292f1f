package main

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/outfeed/outfeed/internal/meter"
)

// telemetry is what the server hands to the feed and to its sinks.
type telemetry struct {
	meters metric.MeterProvider
	scrape http.Handler
	// tracers is nil unless traces are configured.
	tracers trace.TracerProvider
}

func (s *server) startMetrics(ctx context.Context) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo(), otelprometheus.WithoutTargetInfo())
	if err != nil {
		return err
	}
	// The limit on series is above the feed's on consumers. Scrapes pull, so there is nothing to shut down.
	s.telemetry.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter), sdkmetric.WithCardinalityLimit(10_000))
	s.telemetry.scrape = promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn), MaxRequestsInFlight: 8,
	})
	return s.watchConnectors(ctx)
}

// watchConnectors gives every state a series, so that a rule can average one over time.
func (s *server) watchConnectors(ctx context.Context) error {
	set := meter.New(s.telemetry.meters, "github.com/outfeed/outfeed/cmd/outfeed")
	sinkGauge := set.Gauge("outfeed.sink.state", "1 for the state that a sink is in on this replica, and 0 for the others.")
	sourceGauge := set.Gauge("outfeed.source.state", "1 for the state that a source is in on this replica, and 0 for the others.")
	restarts := map[string]metric.Int64Observable{
		"sink":   set.Total("outfeed.sink.failures", "How often a sink ended with an error."),
		"source": set.Total("outfeed.source.failures", "How often a source ended with an error."),
	}
	stop, err := set.Watch(ctx, func(_ context.Context, o metric.Observer) {
		in := func(role, id, state string) metric.ObserveOption {
			return metric.WithAttributes(attribute.String(role, id), attribute.String("state", state))
		}
		for _, k := range s.sinks {
			now := k.status().state
			for _, state := range []sinkState{sinkStandby, sinkRunning, sinkDisconnected, sinkBlocked, sinkStopped} {
				o.ObserveInt64(sinkGauge, meter.Bit(state == now), in("sink", k.config.ID, string(state)))
			}
		}
		for _, t := range s.tasks.status() {
			if counter, ok := restarts[t.role]; ok {
				o.ObserveInt64(counter, int64(t.failures), metric.WithAttributes(attribute.String(t.role, t.id)))
			}
			if t.role == "source" {
				for _, state := range []taskState{taskRunning, taskRetrying, taskFailed, taskFinished} {
					o.ObserveInt64(sourceGauge, meter.Bit(state == t.state), in("source", t.id, string(state)))
				}
			}
		}
	})
	s.onClose(stop)
	return err
}
