package grpcsink

import (
	"context"
	"log/slog"
	"time"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/internal/eventuous"
	"github.com/outfeed/outfeed/consumer"
)

// Kind is `kind: grpc` under sinks.
var Kind = connector.SinkKind[Config]{
	Name:     "grpc",
	Defaults: Config{Partitions: eventuous.DefaultPartitions, MaxBatch: eventuous.DefaultMaxBatch},
	Open: func(_ context.Context, env connector.SinkEnv, c Config) (consumer.Sink, func(), error) {
		conn, err := eventuous.Dial(c.Endpoint, c.Authorization, env.Logger)
		if err != nil {
			return nil, nil, err
		}
		c.Logger = env.Logger
		return New(conn, c), func() { _ = conn.Close() }, nil
	},
}

// Config describes a [Sink]. For [New] its zero value works.
type Config struct {
	// Endpoint and Authorization say how the kind connects.
	connector.Endpoint
	Authorization string `json:"authorization,omitempty" jsonschema:"The whole authorization header, for a scheme other than token's Bearer."`
	// Partitions is the most Project calls at once, up to 1024: 1 by default. Events are divided by entity.
	Partitions int `json:"concurrency_limit,omitempty" jsonschema:"The number of partitions, by stream: 1 to 1024. Default: 1."`
	// MaxBatch is the most events in one call: 500 by default.
	MaxBatch int `json:"batch_size,omitempty" jsonschema:"The most events in one call: 1 to 4096. Default: 500."`
	// Timeout is the deadline of each call: 30 s by default.
	Timeout time.Duration `json:"timeout,omitempty" jsonschema:"The longest wait for an answer. Default: 30s."`
	// Logger is slog.Default() by default, and under a Runner its own.
	Logger *slog.Logger `json:"-"`
}

// Validate reports what [Kind] would refuse, without touching a network.
func (c Config) Validate() error {
	return eventuous.Check(c.Endpoint, c.Authorization, c.Partitions, c.MaxBatch)
}
