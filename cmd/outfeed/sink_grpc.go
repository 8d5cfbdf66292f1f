package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector/grpcsink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dial"
)

func init() {
	addConsumerKind(consumerKind[eventuousConfig]{
		name:     "grpc",
		defaults: eventuousConfig{ConcurrencyLimit: 1, BatchSize: 500},
		build: func(_ context.Context, s *server, sink config.Sink, c eventuousConfig) (consumer.Sink, func(), error) {
			conn, err := c.dial(s, sink)
			if err != nil {
				return nil, nil, err
			}
			settings := grpcsink.Config{Partitions: c.ConcurrencyLimit, MaxBatch: c.BatchSize, Timeout: c.Timeout, Logger: s.sinkLog(sink)}
			return grpcsink.New(conn, settings), func() { _ = conn.Close() }, nil
		},
	})
}

// eventuousConfig is the config of `kind: grpc`, and most of that of `kind: projector`.
type eventuousConfig struct {
	dial.Config
	Authorization    string        `json:"authorization,omitempty" jsonschema:"The whole authorization header, for a scheme other than token's Bearer."`
	ConcurrencyLimit int           `json:"concurrency_limit,omitempty" jsonschema:"The number of partitions, by stream: 1 to 1024. Default: 1."`
	BatchSize        int           `json:"batch_size,omitempty" jsonschema:"The most events in one call or transaction: 1 to 4096. Default: 500."`
	Timeout          time.Duration `json:"timeout,omitempty" jsonschema:"The longest wait for an answer. Default: 30s for grpc, 10s for projector."`
}

func (c eventuousConfig) Validate() error {
	errs := []error{c.Config.Validate()}
	if c.Authorization != "" && c.Token != "" {
		errs = append(errs, errors.New("authorization: set it or token, not both"))
	}
	if strings.TrimSpace(c.Authorization) != c.Authorization || strings.ContainsFunc(c.Authorization, func(r rune) bool { return r < ' ' || r > '~' }) {
		errs = append(errs, errors.New("authorization: may hold only printable ASCII, with no space at either end"))
	}
	if c.ConcurrencyLimit < 1 || c.ConcurrencyLimit > 1024 {
		errs = append(errs, errors.New("concurrency_limit: want 1 to 1024"))
	}
	if c.BatchSize < 1 || c.BatchSize > 4096 {
		errs = append(errs, errors.New("batch_size: want 1 to 4096"))
	}
	return errors.Join(errs...)
}

func (c eventuousConfig) dial(s *server, sink config.Sink) (*grpc.ClientConn, error) {
	if c.Authorization == "" {
		return c.Dial(s.sinkLog(sink))
	}
	return c.Dial(s.sinkLog(sink), grpc.WithPerRPCCredentials(authorizationHeader(c.Authorization)))
}

type authorizationHeader string

func (h authorizationHeader) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": string(h)}, nil
}

func (authorizationHeader) RequireTransportSecurity() bool { return false }
