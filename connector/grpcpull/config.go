package grpcpull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/check"
)

// DefaultPartition is the one partition of a source that names none.
const DefaultPartition = "default"

// Position is where a partition stands.
type Position struct {
	Partition string
	// Offset is that of the last Page that had one, or "" at first.
	Offset string
}

// Page is what one response comes to. It commits as a whole, together with its offset.
type Page struct {
	Items []Item
	// Offset resumes after this response. It is UTF-8 text without NUL; "" keeps the last one.
	Offset string
	// More makes the next call follow at once, rather than after Config.Interval.
	More bool
}

// Item is one event of a Page. If the feed would refuse the event, or Err is set, its payload goes to
// the table source_rejects with the cause, and the source carries on.
type Item struct {
	Event feed.Event
	// Key, if set, drops the item when its partition has seen the same key within Config.DedupWindow.
	Key string
	// Err says why no event could be made.
	Err error
}

// Config describes a source. ID, Request, Convert and one of Stream and Poll are required. Partitions
// run side by side, so its functions must be safe for concurrent use.
type Config[Req, Resp any] struct {
	// ID names the source. Offsets are kept under it, and replicas with the same ID share the partitions.
	ID string

	// Stream is a server-streaming method of a generated client, such as healthClient.Watch. Calls go
	// through that client's connection, and so through its interceptors and credentials.
	Stream func(context.Context, *Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Resp], error)
	// Poll is a unary method, such as healthClient.Check.
	Poll func(context.Context, *Req, ...grpc.CallOption) (*Resp, error)

	// Request makes the request for each call. It must ask for what follows at.Offset.
	Request func(at Position) (*Req, error)
	// Convert makes events of a response that arrived at a position. An error or a panic of Convert
	// or Request stops the source, unless it is a gRPC status that is worth retrying.
	Convert func(at Position, response *Resp) (Page, error)

	// Partitions names the calls that run side by side, each with its own offset. Default: DefaultPartition.
	Partitions []string
	// QueueCapacity bounds the responses of a partition that wait for a commit; they are also held to
	// 32 MiB. A full queue stops reading. Default: 1,024.
	QueueCapacity int
	// Interval is the pause after a call that ended with OK. Default: 1 s.
	Interval time.Duration
	// Timeout is the longest wait for a response, after which the call is made again. Default: 30 s
	// for Poll, none for Stream.
	Timeout time.Duration
	// MaxBackoff is what the pause between failed attempts grows to, from 100 ms. Default: 10 s.
	MaxBackoff time.Duration
	// DedupWindow is how long an Item's Key is remembered after it was last seen. Default: 24 h.
	DedupWindow time.Duration

	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// OnHealth, if set, is called with the cause when a call or a commit fails or an item is rejected,
	// and with nil once nothing is failing. It must not block.
	OnHealth func(error)
}

func (c Config[Req, Resp]) withDefaults() (Config[Req, Resp], error) {
	switch {
	case check.Name(c.ID) != nil:
		return c, check.Under("grpcpull.Config.ID", check.Name(c.ID))
	case (c.Stream == nil) == (c.Poll == nil):
		return c, errors.New("grpcpull.Config needs exactly one of Stream and Poll")
	case c.Request == nil || c.Convert == nil:
		return c, errors.New("grpcpull.Config needs Request and Convert")
	case c.QueueCapacity < 0 || min(c.Interval, c.Timeout, c.MaxBackoff, c.DedupWindow) < 0:
		return c, errors.New("grpcpull.Config: QueueCapacity, Interval, Timeout, MaxBackoff and DedupWindow must not be negative")
	}
	for i, name := range c.Partitions {
		if err := check.Name(name); err != nil {
			return c, fmt.Errorf("partition %q: %w", name, err)
		}
		if slices.Index(c.Partitions, name) < i {
			return c, fmt.Errorf("partition %q is named twice", name)
		}
	}
	if len(c.Partitions) == 0 {
		c.Partitions = []string{DefaultPartition}
	}
	if c.Poll != nil {
		c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	}
	c.QueueCapacity = cmp.Or(c.QueueCapacity, 1024)
	c.Interval = cmp.Or(c.Interval, time.Second)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, 10*time.Second)
	c.DedupWindow = cmp.Or(c.DedupWindow, sourcedb.DefaultWindow)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}
