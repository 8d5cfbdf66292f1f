package feed

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/store"
)

const (
	// Pages grow while the handler keeps taking them, so a reader that stalls early holds little.
	firstPageEvents = 256
	maxPageEvents   = 4096
	pageBodyBytes   = 1 << 20
	// One read covers at most this many ids, so heartbeats go on while a filter matches nothing.
	pageSpan = 1 << 20
	// A page that was read ahead is dropped if the handler takes longer than this over the one before.
	prefetchPatience = time.Second
)

// pager reads a subscription's pages from the table, one ahead of the handler.
type pager struct {
	feed  *Feed
	size  int
	ahead *prefetch
}

type prefetch struct {
	after int64
	page  chan store.Page // closed when the goroutine is done, whether it sent a page or not
}

func (p *pager) read(ctx context.Context, q store.Query) (store.Page, error) {
	return shared(ctx, p.feed.reads, func(ctx context.Context) (store.Page, error) {
		if page, ok := p.feed.readStandby(ctx, q); ok {
			return page, nil
		}
		return p.feed.store.Read(ctx, q)
	})
}

// next returns the page after the reader's position. It reads ahead unless the page reaches buffered,
// from where the buffer serves.
func (p *pager) next(ctx context.Context, r *reader, buffered int64) (store.Page, error) {
	limit := min(r.until, r.tip.Head)
	page, ok := p.take(r.at.position)
	if !ok {
		var err error
		if page, err = p.read(ctx, p.query(r, r.at.position, limit)); err != nil {
			return page, err
		}
	}
	p.size = min(max(2*p.size, 2*firstPageEvents), maxPageEvents, page.NextMaxEvents)
	if page.Through < min(limit, buffered) && p.feed.prefetches.TryAcquire(1) {
		p.ahead = &prefetch{after: page.Through, page: make(chan store.Page)}
		go p.fetch(ctx, p.query(r, page.Through, limit), p.ahead.page)
	}
	return page, nil
}

func (p *pager) query(r *reader, after, limit int64) store.Query {
	q := r.origins.query(after, min(limit, after+pageSpan))
	if q.MaxEvents = p.size; p.size == 0 {
		q.MaxEvents = firstPageEvents
	}
	if !r.sub.OmitPayloads || r.sub.State { // a payload can be the state
		q.MaxBodyBytes = pageBodyBytes
	}
	return q
}

// fetch offers a page for a while. An error is dropped: the reader meets it again when it reads itself.
func (p *pager) fetch(ctx context.Context, q store.Query, out chan<- store.Page) {
	defer close(out)
	defer p.feed.prefetches.Release(1)
	page, err := p.read(ctx, q)
	if err != nil {
		return
	}
	select {
	case out <- page:
	case <-ctx.Done():
	case <-time.After(prefetchPatience):
	}
}

// take waits for the prefetch, and returns its page if that is the one after position.
func (p *pager) take(position int64) (page store.Page, ok bool) {
	ahead := p.ahead
	if ahead == nil {
		return page, false
	}
	p.ahead = nil
	for page = range ahead.page {
		ok = true
	}
	return page, ok && ahead.after == position
}

// wait returns when no goroutine of the pager is left.
func (p *pager) wait() { p.take(-1) }
