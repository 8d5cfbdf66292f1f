package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/internal/tlsconf"
)

// samplers are the values of OTEL_TRACES_SAMPLER that the SDK knows. It takes any other for "record everything".
var samplers = []string{"always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"}

// traceSettings fills what the file leaves out from OpenTelemetry's standard variables. It returns nil if
// no traces are wanted.
func traceSettings(file *config.Traces) (*config.Traces, error) {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if file == nil {
		var err error
		file, err = collectorFromEnv()
		if file == nil || err != nil {
			return nil, err
		}
	}
	t := *file
	sampler := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER")))
	if t.SampleRate == nil && sampler != "" && !slices.Contains(samplers, sampler) {
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER: want one of %s", strings.Join(samplers, ", "))
	}
	if t.Exporter == config.ExporterZipkin {
		return &t, nil
	}
	if t.Client == (tlsconf.Client{}) && strings.HasPrefix(t.Endpoint, "https:") {
		t.Client = tlsconf.Client{CA: otlpEnv("CERTIFICATE"), Cert: otlpEnv("CLIENT_CERTIFICATE"), Key: otlpEnv("CLIENT_KEY")}
	}
	headers, err := headersFromEnv()
	if err != nil {
		return nil, err
	}
	for name, value := range t.Headers {
		headers[strings.ToLower(name)] = value
	}
	t.Headers = headers
	if err := t.Validate(); err != nil {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_*: %w", err)
	}
	return &t, nil
}

// otlpEnv reads a setting of the OTLP exporter. The variable for traces wins over that for all signals.
func otlpEnv(setting string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+setting), os.Getenv("OTEL_EXPORTER_OTLP_"+setting))
}

func collectorFromEnv() (*config.Traces, error) {
	t := &config.Traces{Endpoint: otlpEnv("ENDPOINT")}
	switch os.Getenv("OTEL_TRACES_EXPORTER") {
	case "none":
		return nil, nil
	case "", "otlp":
	default:
		return nil, errors.New("OTEL_TRACES_EXPORTER: want otlp or none; for Zipkin, set telemetry.traces")
	}
	if t.Endpoint == "" {
		return nil, nil
	}
	switch otlpEnv("PROTOCOL") {
	case "grpc":
		t.Exporter = config.ExporterOTLPGRPC
	case "", "http/protobuf":
		t.Exporter = config.ExporterOTLPHTTP
		if os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
			t.Endpoint = strings.TrimSuffix(t.Endpoint, "/") + "/v1/traces"
		}
	default:
		return nil, errors.New("OTEL_EXPORTER_OTLP_PROTOCOL: want grpc or http/protobuf")
	}
	return t, nil
}

func headersFromEnv() (map[string]string, error) {
	headers := map[string]string{}
	for pair := range strings.SplitSeq(otlpEnv("HEADERS"), ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if !found || err != nil {
			return nil, errors.New("OTEL_EXPORTER_OTLP_HEADERS: want NAME=VALUE,NAME=VALUE, with the values percent-encoded")
		}
		headers[strings.ToLower(strings.TrimSpace(name))] = value
	}
	return headers, nil
}
