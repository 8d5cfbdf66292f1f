package feed

import (
	"cmp"
	"fmt"
	"log/slog"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"gorm.io/gorm"
)

// Config configures a feed. Its zero value works.
type Config struct {
	// Name labels the feed in descriptions and logs. Default: "outfeed".
	Name string
	// Schema holds the outbox on PostgreSQL, and prefixes its tables on SQLite. Default: "outfeed".
	Schema string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// MeterProvider gets the feed's metrics. While Run runs, each collection queries the database.
	// Default: no metrics.
	MeterProvider metric.MeterProvider
	// TracerProvider gives each Append a span, whose context is stored in the events' metadata as
	// "traceparent" and "tracestate". Annotate and Transaction store that of the caller's span.
	// Default: no spans, and metadata stays as it is.
	TracerProvider trace.TracerProvider

	// MaxSubscribers bounds the open subscriptions in this process. Default: 10,000.
	MaxSubscribers int
	// ReplayConnections bounds how many of the pool's connections all readers of history take together.
	// Readers of tracked tables get as many again, and so does each resolver of the host's.
	// Default: a quarter of the pool's limit and at least 1, or 4 if it has no limit.
	ReplayConnections int

	// Standby is a streaming standby of the PostgreSQL database, from which replays read as much history
	// as it has. It may lag or fail: the rest comes from the primary. State always does.
	Standby *gorm.DB

	// Retention is applied by Run, about once a minute. Default: every event is kept.
	Retention []Retention

	// Attach is for maintenance tools that run beside a server. Open then neither migrates nor begins
	// an epoch, and fails unless the database holds a current feed.
	Attach bool
}

// withDefaults validates the configuration. poolLimit is 0 for an unlimited pool.
func (c Config) withDefaults(poolLimit int) (Config, error) {
	if c.MaxSubscribers < 0 {
		return c, fmt.Errorf("feed.Config.MaxSubscribers is %d; it must be at least 0", c.MaxSubscribers)
	}
	if c.ReplayConnections < 0 {
		return c, fmt.Errorf("feed.Config.ReplayConnections is %d; it must be at least 0", c.ReplayConnections)
	}
	if err := checkRetention(c.Retention); err != nil {
		return c, err
	}
	c.Name = cmp.Or(c.Name, "outfeed")
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.MaxSubscribers = cmp.Or(c.MaxSubscribers, 10_000)
	c.ReplayConnections = cmp.Or(c.ReplayConnections, max(1, cmp.Or(poolLimit, 16)/4))
	return c, nil
}
