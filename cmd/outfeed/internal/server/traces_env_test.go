package server

import (
	"maps"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
)

func TestTheFileWinsOverOpenTelemetrysVariables(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Key=variable, team=shop")
	file := &config.Traces{Exporter: config.ExporterOTLPHTTP, Endpoint: "http://127.0.0.1:2", Headers: map[string]string{"x-key": "file"}}
	got, err := traceSettings(file)
	if err != nil || got.Endpoint != file.Endpoint || !maps.Equal(got.Headers, map[string]string{"x-key": "file", "team": "shop"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, name := range []string{"OTEL_TRACES_SAMPLER", "OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_HEADERS"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "hunter2")
			_, err := traceSettings(nil)
			if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
		})
	}
}
