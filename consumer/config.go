package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/outfeed/outfeed/internal/shard"
)

// Config describes a consumer. Only Name is required.
type Config struct {
	// Name identifies the checkpoint: up to 255 bytes of text. Copies of one consumer share a name, and
	// one with another filter is refused while they run.
	Name string

	// Types, EventTypes, Tenants and Entities select events by entity type, event type, tenant id and
	// entity id. An empty list matches everything. Widening a list does not bring back events that lie
	// before the checkpoint.
	Types, EventTypes, Tenants, Entities []string

	// Changed selects the "updated" events that changed one of these published columns, of types that are
	// tracked with their changes. The producer refuses a column that none of Types has.
	Changed []string

	// State asks for each entity's current state with its event.
	State bool

	// Keys asks for [State.Key] with each event of a tracked type.
	Keys bool

	// FromNow makes a consumer that has no checkpoint begin at the head, not at the oldest event kept.
	FromNow bool

	// Shards splits the consumer by entity into up to 256 parts, each with its own checkpoint, which the
	// running copies divide among them. With 0 or 1, one copy delivers and the others stand by. The sink needs
	// a [Traits.Store], and is called for several shards at once. A new number takes effect once no copy
	// with the old one runs, and loses and repeats nothing.
	Shards int

	// StopTimeout is how long the handlers that are running may go on once Run is cancelled, or their shard
	// passes to another copy: 3 s by default. Then their context ends, and their events come again. A sink that
	// rolls back, such as gormsink, stops at once.
	StopTimeout time.Duration

	// OmitErasures keeps the events that erasure appends from the sink, unless EventTypes names "erased".
	OmitErasures bool

	// Service is the full name under which a server offers only the published EventService, such as
	// "EventService". By default the consumer uses outfeed.v1.FeedService, or outfeed.v1.EventService
	// where the server lacks it.
	Service string

	// Heartbeat is the longest that the producer stays silent: 5 s by default, from 50 ms to 1 min.
	// After three times as long, and at least 1 s, the consumer reconnects.
	Heartbeat time.Duration

	// MaxBackoff is the longest pause before a retry, 5 s by default. Pauses double from 100 ms.
	MaxBackoff time.Duration

	// DeadLetterAfter is the number of failed attempts after which an event is stored as a dead letter
	// and passed over. With 0, the default, a failing event blocks for as long as it fails.
	DeadLetterAfter int

	// DeadLetters is where dead letters are kept, by default the sink's own store. In any other store, a
	// crash can leave a dead letter for an event that was also handled.
	DeadLetters *Store

	// Observe is called with each change of status, one call at a time. It must return quickly.
	Observe func(Status)

	// Logger is slog.Default() by default.
	Logger *slog.Logger

	// MeterProvider gets the consumer's metrics. By default there are none.
	MeterProvider metric.MeterProvider

	// TracerProvider gives each batch a span. In [Batch.Each], the handler's context continues the trace
	// that appended its event. By default there are no spans.
	TracerProvider trace.TracerProvider

	stateAcrossTenants bool
	// shard is the one that a loop of a group delivers.
	shard shard.Shard
}

func (c Config) withDefaults() (Config, error) {
	c.Heartbeat = cmp.Or(c.Heartbeat, 5*time.Second)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, 5*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("consumer", c.Name)
	c.Shards = cmp.Or(c.Shards, 1)
	c.StopTimeout = cmp.Or(c.StopTimeout, 3*time.Second)
	switch {
	case c.Shards < 1 || c.Shards > shard.MaxCount:
		return c, fmt.Errorf("Config.Shards is %d; use 1 to %d", c.Shards, shard.MaxCount)
	case c.StopTimeout < 0:
		return c, fmt.Errorf("Config.StopTimeout is %s; it cannot be negative", c.StopTimeout)
	case c.Heartbeat < 50*time.Millisecond || c.Heartbeat > time.Minute:
		return c, fmt.Errorf("Config.Heartbeat is %s; use 50ms to 1m", c.Heartbeat)
	case c.MaxBackoff < 0:
		return c, fmt.Errorf("Config.MaxBackoff is %s; it cannot be negative", c.MaxBackoff)
	case c.DeadLetterAfter < 0:
		return c, fmt.Errorf("Config.DeadLetterAfter is %d; it cannot be negative", c.DeadLetterAfter)
	case len(c.Changed) > 0 && c.Service != "":
		return c, errNoChanges
	case strings.ContainsAny(c.Service, "/ "):
		return c, fmt.Errorf("Config.Service is %q; use a full service name such as outfeed.v1.EventService", c.Service)
	}
	return c, checkName(c.Name)
}

var errNoChanges = errors.New("a filter on changed columns needs FeedService; the events of EventService name none")

func checkName(name string) error {
	if name == "" {
		return errors.New("the consumer's name is empty")
	}
	if len(name) > 255 || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("the consumer's name %.40q must be up to 255 bytes of UTF-8 without control characters", name)
	}
	return nil
}

// patience is how long a silent connection is trusted.
func (c *Config) patience() time.Duration { return max(3*c.Heartbeat, time.Second) }

// Range is a part of a feed's history. The zero value is everything up to the present head.
type Range struct {
	// After leaves out this id and those below it. With 0, [Config.FromNow] decides where to begin.
	After int64
	// Since leaves out older events.
	Since time.Time
	// Until is the last id to include. 0 means no bound.
	Until int64
	// Follow waits for new events, where the range would otherwise end at the head that it first saw, or
	// further on if compaction overtakes it.
	Follow bool
}

func (r Range) check() error {
	switch {
	case r.After < 0 || r.Until < 0:
		return fmt.Errorf("the range is after id %d until id %d; an id cannot be negative", r.After, r.Until)
	case r.Until > 0 && r.Until < r.After:
		return fmt.Errorf("the range ends at id %d, before it begins after id %d", r.Until, r.After)
	}
	return nil
}
