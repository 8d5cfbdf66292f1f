package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
)

// flushTracesWithin is all that a collector which is away can add to a stop.
const flushTracesWithin = time.Second

// telemetry is what the server hands to the feed and to its connectors.
type telemetry struct {
	meters metric.MeterProvider
	scrape http.Handler
	// tracers is nil unless traces are configured.
	tracers trace.TracerProvider
	// flush sends the last traces. Scrapes pull, so the metrics need no end.
	flush func()
}

func startTelemetry(ctx context.Context, file *config.File, log *slog.Logger) (*telemetry, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo(), otelprometheus.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	t := &telemetry{
		// The limit on series is above the feed's on consumers.
		meters: sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter), sdkmetric.WithCardinalityLimit(10_000)),
		scrape: promhttp.HandlerFor(registry, promhttp.HandlerOpts{
			ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), MaxRequestsInFlight: 8,
		}),
		flush: func() {},
	}
	tracers, err := startTraces(ctx, file, log)
	if err != nil {
		return nil, err
	}
	if tracers != nil {
		t.tracers = tracers
		t.flush = func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTracesWithin)
			defer cancel()
			if err := tracers.Shutdown(ctx); err != nil {
				log.Warn("the last traces were not exported", "error", err)
			}
		}
	}
	return t, nil
}
