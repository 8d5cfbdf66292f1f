package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc/peer"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/status"
)

// connection lists an open stream by its address, with what it has been sent. A full list does not keep it
// from reading.
type connection struct {
	access access
	who    feed.Identity

	mu       sync.Mutex
	progress host.Progress
	// named says that its client reports, and so is listed as a consumer.
	named    bool
	reporter host.Reporter
}

func (a access) connection(address string, filter feed.Filter) *connection {
	return &connection{access: a, who: feed.Identity{Name: cmp.Or(address, "unknown"), Connection: true, Filter: filter}}
}

func peerAddress(ctx context.Context) string {
	p, ok := peer.FromContext(ctx)
	if !ok || p.Addr == nil {
		return ""
	}
	return p.Addr.String()
}

// sent notes the progress of a stream, and lists it if it is not.
func (c *connection) sent(ctx context.Context, position int64, change func(*host.Progress)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress.Subscribed, c.progress.Checkpoint = true, position
	change(&c.progress)
	if c.reporter == nil && !c.named {
		c.reporter, _ = c.access.newReporter(ctx, c.who)
	}
	if c.reporter != nil {
		c.reporter.Report(c.progress)
	}
}

// setNamed takes it off the list, or lets its next message put it there.
func (c *connection) setNamed(named bool) {
	c.mu.Lock()
	c.named = named
	c.mu.Unlock()
	if named {
		c.leave()
	}
}

func (c *connection) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reporter != nil {
		c.reporter.Leave()
		c.reporter = nil
	}
}

// subscribeListed is subscribe for a stream. One that has an end is not listed, since it follows nothing
// that it could lag behind.
func (a access) subscribeListed(ctx context.Context, c *connection, s feed.Subscription, handle func(feed.Batch) error) error {
	if s.Until > 0 || s.UntilHead {
		return a.subscribe(ctx, s, handle)
	}
	defer c.leave()
	return a.subscribe(ctx, s, func(b feed.Batch) error {
		if err := handle(b); err != nil {
			return err
		}
		c.sent(ctx, b.Position, func(p *host.Progress) {
			if len(b.Events) > 0 {
				p.LastSent = b.Events[len(b.Events)-1].ID
			}
		})
		return nil
	})
}

func (a access) subscribeRowsListed(ctx context.Context, c *connection, s feed.RowSubscription, handle func(feed.RowBatch) error) error {
	defer c.leave()
	return a.subscribeRows(ctx, s, func(b feed.RowBatch) error {
		if err := handle(b); err != nil {
			return err
		}
		c.sent(ctx, b.Position, func(p *host.Progress) {
			p.Copy = feed.Copy{}
			// A fill leaves the position where it is, and must not look stuck for that.
			if slices.ContainsFunc(b.Rows, func(rows feed.Rows) bool { return rows.Fill != nil }) {
				p.Copy.Phase = status.Filling
			}
		})
		return nil
	})
}

// client is what a stream and its consumer's reports have in common. Event types are no part of it, since
// a consumer may ask for more of them than it reports.
type client struct{ address, owner, reads string }

func (a access) client(address string, f feed.Filter) client {
	return client{address: cmp.Or(address, "unknown"), owner: a.owner(), reads: fmt.Sprintf("%q %q %q", f.Types, f.Tenants, f.Entities)}
}

// clients keeps the streams of a consumer that reports from being listed as connections too.
type clients struct {
	mu    sync.Mutex
	calls map[client]*calls
}

// calls are those that one client has open.
type calls struct {
	reports int
	streams map[*connection]bool
}

func newClients() *clients { return &clients{calls: map[client]*calls{}} }

// noteReports counts a stream of reports until done is called.
func (all *clients) noteReports(who client) (done func()) {
	all.change(who, func(open *calls) { open.reports++ })
	return func() { all.change(who, func(open *calls) { open.reports-- }) }
}

// noteStream is noteReports for a subscription.
func (all *clients) noteStream(c *connection) (done func()) {
	who := c.access.client(c.who.Name, c.who.Filter)
	all.change(who, func(open *calls) {
		open.streams[c] = true
		c.setNamed(open.reports > 0)
	})
	return func() { all.change(who, func(open *calls) { delete(open.streams, c) }) }
}

func (all *clients) change(who client, change func(*calls)) {
	all.mu.Lock()
	defer all.mu.Unlock()
	open := all.calls[who]
	if open == nil {
		open = &calls{streams: map[*connection]bool{}}
		all.calls[who] = open
	}
	wasNamed := open.reports > 0
	change(open)
	if named := open.reports > 0; named != wasNamed {
		for c := range open.streams {
			c.setNamed(named)
		}
	}
	if open.reports == 0 && len(open.streams) == 0 {
		delete(all.calls, who)
	}
}
