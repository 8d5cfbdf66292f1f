package projector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/internal/eventuous"
	"github.com/outfeed/outfeed/consumer"
)

// Targets opens the database that [Config.Target] names. Package anytarget knows all that Outfeed has.
type Targets interface {
	// Check validates Target and Collection, without touching a network.
	Check(c Config) error
	Open(ctx context.Context, env connector.SinkEnv, c Config) (target Target, release func(), err error)
}

// Kind returns `kind: projector`. It takes its targets, so that a program links only the drivers that it uses.
func Kind(targets Targets) connector.SinkKind[Config] {
	return connector.SinkKind[Config]{
		Name:      "projector",
		Defaults:  Config{Partitions: eventuous.DefaultPartitions, MaxBatch: eventuous.DefaultMaxBatch},
		Shardable: true,
		Check: func(s connector.Sink, c Config) error {
			err := targets.Check(c)
			if s.Shards > 1 && (strings.HasPrefix(c.Target, "mongodb") && strings.Contains(c.Target, "://") || strings.HasPrefix(c.Target, "sqlserver://")) {
				err = errors.Join(err, errors.New("target: only a projector into PostgreSQL or SQLite can have shards"))
			}
			return err
		},
		Open: func(ctx context.Context, env connector.SinkEnv, c Config) (consumer.Sink, func(), error) {
			target, closeTarget, err := targets.Open(ctx, env, c)
			if err != nil {
				return nil, nil, fmt.Errorf("target: %w", err)
			}
			conn, err := eventuous.Dial(c.Endpoint, c.Authorization, env.Logger)
			if err != nil {
				closeTarget()
				return nil, nil, err
			}
			c.Logger = env.Logger
			sink := New(conn, target, c)
			return sink, func() {
				sink.Close()
				_ = conn.Close()
				closeTarget()
			}, nil
		},
	}
}

// Config describes a [Sink]. For [New] its zero value works.
type Config struct {
	// Endpoint and Authorization say how the kind connects.
	connector.Endpoint
	Authorization string `json:"authorization,omitempty" jsonschema:"The whole authorization header, for a scheme other than token's Bearer."`
	// Partitions is the number of streams to the sidecar, up to 1024: 1 by default. Events are divided by
	// entity. However many there are, operations are applied in event order.
	Partitions int `json:"concurrency_limit,omitempty" jsonschema:"The number of partitions, by stream: 1 to 1024. Default: 1."`
	// MaxBatch is the most events in flight, and in one transaction: 500 by default.
	MaxBatch int `json:"batch_size,omitempty" jsonschema:"The most events in flight, and in one transaction: 1 to 4096. Default: 500."`
	// Timeout is how long a stream may be silent while events wait for their answers: 10 s by default.
	Timeout time.Duration `json:"timeout,omitempty" jsonschema:"The longest wait for an answer. Default: 10s."`
	// Target and Collection are for the kind's [Targets].
	Target     string `json:"target" jsonschema:"The database: a postgres://, sqlserver://, mongodb:// or mongodb+srv:// URL, or the path of a SQLite file."`
	Collection string `json:"collection,omitempty" jsonschema:"The MongoDB collection. Required for MongoDB."`
	// Logger is slog.Default() by default, and under a Runner its own.
	Logger *slog.Logger `json:"-"`
}

// Validate reports what [Kind] would refuse, but for the target, without touching a network.
func (c Config) Validate() error {
	return eventuous.Check(c.Endpoint, c.Authorization, c.Partitions, c.MaxBatch)
}
