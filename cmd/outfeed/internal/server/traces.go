package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/zipkin" //nolint:staticcheck // deprecated, but the only exporter for Zipkin's own protocol
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
)

// startTraces returns nil if no traces are wanted. It connects to nothing yet.
// While the collector is away, spans are dropped.
func startTraces(ctx context.Context, file *config.File, log *slog.Logger) (*sdktrace.TracerProvider, error) {
	settings, err := traceSettings(file.Telemetry.Traces)
	if err != nil {
		// The variables are often a whole platform's, and no reason to stop serving.
		log.Warn("sending no traces", "error", err)
		return nil, nil
	}
	if settings == nil {
		return nil, nil
	}
	exporter, err := traceExporter(ctx, settings, log)
	if err != nil {
		return nil, fmt.Errorf("telemetry.traces: %w", err)
	}
	named := resource.NewSchemaless(attribute.String("service.name", cmp.Or(file.Name, "outfeed")))
	service, err := resource.Merge(named, resource.Environment())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	options := []sdktrace.TracerProviderOption{
		sdktrace.WithBatcher(&loggingExporter{SpanExporter: exporter, log: log}),
		sdktrace.WithResource(service),
	}
	if settings.SampleRate != nil { // else the SDK reads OTEL_TRACES_SAMPLER
		options = append(options, sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(*settings.SampleRate))))
	}
	return sdktrace.NewTracerProvider(options...), nil
}

func traceExporter(ctx context.Context, t *config.Traces, log *slog.Logger) (sdktrace.SpanExporter, error) {
	endpoint, err := url.Parse(t.Endpoint)
	if err != nil {
		return nil, err
	}
	transport, secured := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute}, insecure.NewCredentials()
	if endpoint.Scheme == "https" {
		if transport.TLSClientConfig, err = t.Config(endpoint.Hostname(), log); err != nil {
			return nil, err
		}
		secured = credentials.NewTLS(transport.TLSClientConfig)
	}
	client := &http.Client{Transport: transport, Timeout: 10 * time.Second}
	orPath := func(usual string) string {
		if strings.Trim(endpoint.Path, "/") == "" {
			endpoint.Path = usual
		}
		return endpoint.String()
	}
	switch t.Exporter {
	case config.ExporterZipkin:
		return zipkin.New(orPath("/api/v2/spans"), zipkin.WithClient(client), zipkin.WithHeaders(t.Headers))
	case config.ExporterOTLPHTTP:
		return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(orPath("/v1/traces")), otlptracehttp.WithHTTPClient(client), otlptracehttp.WithHeaders(t.Headers))
	default:
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(endpoint.Host), otlptracegrpc.WithTLSCredentials(secured), otlptracegrpc.WithHeaders(t.Headers))
	}
}

// loggingExporter logs when exports begin and cease to fail. The SDK would print each failure outside slog.
type loggingExporter struct {
	sdktrace.SpanExporter
	log     *slog.Logger
	failing bool // exports never overlap
}

func (e *loggingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	switch {
	case err != nil && !e.failing:
		e.log.WarnContext(ctx, "cannot export traces; dropping them until the collector answers", "error", err)
	case err == nil && e.failing:
		e.log.InfoContext(ctx, "exporting traces again")
	}
	e.failing = err != nil
	return nil
}
