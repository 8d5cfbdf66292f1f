package ingest

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/intake"
)

// The defaults and bounds of a Config.
const (
	DefaultMaxMessageBytes = 1 << 20
	// MaxMessageBytesLimit is the largest payload that the feed stores.
	MaxMessageBytesLimit = 2 << 20
	DefaultQueueCapacity = 1024
	MinQueueCapacity     = 16
)

// Config configures a Server. Only ID is required.
type Config struct {
	// ID names the source. It is the entity type of messages that name no stream, and replicas with
	// the same ID share their idempotency keys.
	ID string
	// BearerToken, if set, must come with every call. Serve requires it beyond loopback.
	BearerToken string
	// TLS, if set, makes the server speak only TLS.
	TLS *tls.Config
	// MaxMessageBytes bounds a payload. Default: 1 MiB; at most 2 MiB.
	MaxMessageBytes int
	// QueueCapacity bounds the messages that are queued or being committed. Default: 1,024; at least 16.
	QueueCapacity int
	// IdempotencyWindow is how long after its commit a message's idempotency_key makes a retry a
	// no-op. Default: 24 h.
	IdempotencyWindow time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// OnHealth, if set, is called with the cause when a commit fails, and with nil when commits
	// succeed again. It must not block.
	OnHealth func(error)
}

func (c Config) withDefaults() (Config, error) {
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, DefaultMaxMessageBytes)
	c.QueueCapacity = cmp.Or(c.QueueCapacity, DefaultQueueCapacity)
	c.IdempotencyWindow = cmp.Or(c.IdempotencyWindow, intake.DefaultWindow)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.OnHealth == nil {
		c.OnHealth = func(error) {}
	}
	switch err := (&feed.Event{EntityType: c.ID, EntityID: "-", Type: "-"}).Validate(); {
	case err != nil:
		return c, fmt.Errorf("ingest.Config.ID must be fit for an entity type: %v", err)
	case dial.CheckToken(c.BearerToken) != nil:
		return c, errors.New("ingest.Config.BearerToken may hold only printable ASCII, without spaces")
	case c.MaxMessageBytes < 1 || c.MaxMessageBytes > MaxMessageBytesLimit:
		return c, fmt.Errorf("ingest.Config.MaxMessageBytes is %d; it must be from 1 to %d, the largest payload that the feed stores", c.MaxMessageBytes, MaxMessageBytesLimit)
	case c.QueueCapacity < MinQueueCapacity:
		return c, fmt.Errorf("ingest.Config.QueueCapacity is %d; it must be at least %d", c.QueueCapacity, MinQueueCapacity)
	case c.IdempotencyWindow < 0:
		return c, fmt.Errorf("ingest.Config.IdempotencyWindow is %v; it must not be negative", c.IdempotencyWindow)
	}
	return c, nil
}
