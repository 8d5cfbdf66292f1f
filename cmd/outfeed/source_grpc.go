package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	_ "google.golang.org/grpc/encoding/gzip" // for publishers that compress

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector/ingest"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/tlsconf"
)

const defaultIngestAddr = "127.0.0.1:50051"

func init() {
	addSourceKind(sourceKind[ingestConfig]{
		name:     "grpc",
		defaults: ingestConfig{Bind: defaultIngestAddr, MaxMessageBytes: ingest.DefaultMaxMessageBytes, QueueCapacity: ingest.DefaultQueueCapacity},
		prepare:  prepareIngest,
	})
}

type ingestConfig struct {
	Bind              string          `json:"bind,omitempty" jsonschema:"HOST:PORT. Default: 127.0.0.1:50051."`
	BearerToken       string          `json:"bearer_token,omitempty" jsonschema:"The token that every call must send. Required beyond loopback."`
	TLS               *tlsconf.Server `json:"tls,omitempty" jsonschema:"If set, the listener speaks only TLS."`
	MaxMessageBytes   int             `json:"max_message_bytes,omitempty" jsonschema:"The largest payload, from 1 to 2097152. Default: 1048576."`
	QueueCapacity     int             `json:"queue_capacity,omitempty" jsonschema:"How many messages may be queued or committing, at least 16. Default: 1024."`
	IdempotencyWindow time.Duration   `json:"idempotency_window,omitempty" jsonschema:"How long an idempotency_key makes a retry a no-op. Default: 24h."`
}

func (c ingestConfig) Validate() error {
	var errs []error
	switch loopback, err := config.Loopback(c.Bind); {
	case err != nil:
		errs = append(errs, fmt.Errorf("bind: %w", err))
	case !loopback && c.BearerToken == "":
		errs = append(errs, errors.New("bind: anyone who can reach this address beyond loopback could publish; set bearer_token"))
	case !loopback && c.TLS == nil:
		errs = append(errs, config.Warning("bind: the token and the messages reach this address beyond loopback unencrypted; set tls"))
	}
	if err := dial.CheckToken(c.BearerToken); err != nil {
		errs = append(errs, fmt.Errorf("bearer_%w", err))
	}
	if c.MaxMessageBytes < 1 || c.MaxMessageBytes > ingest.MaxMessageBytesLimit {
		errs = append(errs, fmt.Errorf("max_message_bytes: must be from 1 to %d, the largest payload that the feed stores", ingest.MaxMessageBytesLimit))
	}
	if c.QueueCapacity < ingest.MinQueueCapacity {
		errs = append(errs, fmt.Errorf("queue_capacity: must be at least %d", ingest.MinQueueCapacity))
	}
	return errors.Join(errs...)
}

func prepareIngest(ctx context.Context, s *server, source config.Source, c ingestConfig) (_ task, err error) {
	log := s.log.With("source", source.ID)
	settings := ingest.Config{
		ID: source.ID, BearerToken: c.BearerToken, MaxMessageBytes: c.MaxMessageBytes, QueueCapacity: c.QueueCapacity,
		IdempotencyWindow: c.IdempotencyWindow, Logger: log, OnHealth: s.tasks.sourceHealth(source.ID),
	}
	if c.TLS != nil {
		if settings.TLS, err = c.TLS.Config(log); err != nil {
			return nil, fmt.Errorf("tls: %w", err)
		}
	}
	var service *ingest.Server
	err = s.untilDatabaseAnswers(ctx, func() (err error) {
		service, err = ingest.New(ctx, s.feed, settings)
		return err
	})
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", c.Bind)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with bind", err)
	}
	s.onClose(func() { _ = listener.Close() })
	log.Info("accepting messages", "bind", listener.Addr().String())
	return func(ctx context.Context) error { return permanent(service.Serve(ctx, listener)) }, nil
}
