package ingest

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/dial"
)

// The defaults and bounds of a Config.
const (
	DefaultBind            = "127.0.0.1:50051"
	DefaultMaxMessageBytes = 1 << 20
	// MaxMessageBytesLimit is the largest payload that the feed stores.
	MaxMessageBytesLimit = 2 << 20
	DefaultQueueCapacity = 1024
	MinQueueCapacity     = 16
)

// Config configures a Server. [New] needs only ID. A Runner sets ID, Logger and OnHealth.
type Config struct {
	// ID names the source. It is the entity type of messages that name no stream, and replicas with
	// the same ID share their idempotency keys.
	ID string `json:"-"`
	// Bind is where [Kind] listens. Default: 127.0.0.1:50051.
	Bind string `json:"bind,omitempty" jsonschema:"HOST:PORT. Default: 127.0.0.1:50051."`
	// BearerToken, if set, must come with every call. Serve requires it beyond loopback.
	BearerToken string `json:"bearer_token,omitempty" jsonschema:"The token that every call must send, in place of the feed's tokens. Required beyond loopback."`
	// TLS, if set, makes the server speak only TLS.
	TLS *tls.Config `json:"-"`
	// TLSFiles is TLS from files, which are read again when they change.
	TLSFiles *connector.ServerTLS `json:"tls,omitempty" jsonschema:"If set, the listener speaks only TLS."`
	// MaxMessageBytes bounds a payload. Default: 1 MiB; at most 2 MiB.
	MaxMessageBytes int `json:"max_message_bytes,omitempty" jsonschema:"The largest payload, from 1 to 2097152. Default: 1048576."`
	// QueueCapacity bounds the messages that are queued or being committed. Default: 1,024; at least 16.
	QueueCapacity int `json:"queue_capacity,omitempty" jsonschema:"How many messages may be queued or committing, at least 16. Default: 1024."`
	// IdempotencyWindow is how long after its commit a message's idempotency_key makes a retry a
	// no-op. Default: 24 h.
	IdempotencyWindow time.Duration `json:"idempotency_window,omitempty" jsonschema:"How long an idempotency_key makes a retry a no-op. Default: 24h."`
	// Logger defaults to slog.Default().
	Logger *slog.Logger `json:"-"`
	// OnHealth, if set, is called with the cause when a commit fails, and with nil when commits
	// succeed again. It must not block.
	OnHealth func(error) `json:"-"`
}

func (c Config) withDefaults() (Config, error) {
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, DefaultMaxMessageBytes)
	c.QueueCapacity = cmp.Or(c.QueueCapacity, DefaultQueueCapacity)
	c.IdempotencyWindow = cmp.Or(c.IdempotencyWindow, sourcedb.DefaultWindow)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.OnHealth == nil {
		c.OnHealth = func(error) {}
	}
	sample := feed.Event{EntityType: c.ID, EntityID: "-", Type: "-"}
	if err := sample.Validate(); err != nil {
		return c, fmt.Errorf("ingest.Config.ID must be fit for an entity type: %v", err)
	}
	err := c.Validate()
	if err == nil && c.TLSFiles != nil {
		c.TLS, err = c.TLSFiles.Config(c.Logger)
		err = check.Under("tls", err)
	}
	return c, err
}

// Validate reports what is wrong with c once it has its defaults, but for ID and Bind.
func (c Config) Validate() error {
	var errs []error
	if err := dial.CheckToken(c.BearerToken); err != nil {
		errs = append(errs, fmt.Errorf("bearer_%w", err))
	}
	if c.MaxMessageBytes < 1 || c.MaxMessageBytes > MaxMessageBytesLimit {
		errs = append(errs, fmt.Errorf("max_message_bytes: must be from 1 to %d, the largest payload that the feed stores", MaxMessageBytesLimit))
	}
	if c.QueueCapacity < MinQueueCapacity {
		errs = append(errs, fmt.Errorf("queue_capacity: must be at least %d", MinQueueCapacity))
	}
	if c.IdempotencyWindow < 0 {
		errs = append(errs, errors.New("idempotency_window: must not be negative"))
	}
	if c.TLS != nil && c.TLSFiles != nil {
		errs = append(errs, errors.New("tls: set TLS or TLSFiles, not both"))
	}
	return errors.Join(errs...)
}
