package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/outfeed/outfeed/internal/tlsconf"
)

// Telemetry says where traces go. Metrics need no settings.
type Telemetry struct {
	Traces *Traces `json:"traces,omitempty" jsonschema:"Where to send traces. Default: where OpenTelemetry's variables say, or nowhere. See docs/monitoring.md#traces."`
}

// Traces is a collector of traces.
type Traces struct {
	Exporter   string            `json:"exporter" jsonschema:"otlp_grpc, otlp_http or zipkin."`
	Endpoint   string            `json:"endpoint" jsonschema:"The collector's http:// or https:// URL. With no path, otlp_http adds /v1/traces and zipkin adds /api/v2/spans."`
	SampleRate *float64          `json:"sample_rate,omitempty" jsonschema:"The share of new traces to record, from 0 to 1. A trace that an event carries keeps its producer's decision. Default: OTEL_TRACES_SAMPLER, or 1."`
	Headers    map[string]string `json:"headers,omitempty" jsonschema:"Headers for each export, such as authorization."`
	tlsconf.Client
}

// The values of [Traces.Exporter].
const (
	ExporterOTLPGRPC = "otlp_grpc"
	ExporterOTLPHTTP = "otlp_http"
	ExporterZipkin   = "zipkin"
)

func (t Traces) Validate() error {
	errs := []error{t.Client.Validate()}
	if !slices.Contains([]string{ExporterOTLPGRPC, ExporterOTLPHTTP, ExporterZipkin}, t.Exporter) {
		errs = append(errs, errors.New("exporter: want otlp_grpc, otlp_http or zipkin"))
	}
	switch u, err := url.Parse(t.Endpoint); {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		errs = append(errs, errors.New("endpoint: want a URL, such as http://127.0.0.1:4318"))
	case u.User != nil || u.RawQuery != "":
		errs = append(errs, errors.New("endpoint: takes no user or query; put credentials in headers"))
	case t.Exporter == ExporterOTLPGRPC && (u.Port() == "" || len(u.Path) > 1):
		errs = append(errs, errors.New("endpoint: otlp_grpc wants a port and no path, as in http://127.0.0.1:4317"))
	case u.Scheme == "http" && t.Client != (tlsconf.Client{}):
		errs = append(errs, errors.New("endpoint: must be https:// to go with TLS settings"))
	}
	if rate := t.SampleRate; rate != nil && !(0 <= *rate && *rate <= 1) {
		errs = append(errs, errors.New("sample_rate: want a number from 0 to 1"))
	}
	for _, name := range slices.Sorted(maps.Keys(t.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(t.Headers[name]) {
			errs = append(errs, fmt.Errorf("headers: %q has a character that a header cannot hold", name))
		}
	}
	return errors.Join(errs...)
}
