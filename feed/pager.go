package feed

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/store"
)

const (
	// Pages grow while the handler keeps taking them, so a reader that stalls early holds little.
	firstPageEvents = 256
	maxPageEvents   = 2048
	// A few readers at a time are wide: they get pages at which a query's own cost no longer shows, and
	// read two at once, because one of the database's processes is slower than all that follows it.
	widePageEvents = 16384
	wideReaders    = 2
	pageBodyBytes  = 1 << 20
	// One read covers at most this many ids that are not skipped, so heartbeats go on while a filter matches nothing.
	pageSpan = 1 << 20
	// A page that was read ahead is dropped if the handler takes longer than this over those before.
	prefetchPatience = time.Second
)

// pager reads a subscription's pages from the table, ahead of the handler. A page that was read ahead
// is used only if it begins at the reader's position, so a wrong guess costs time and never an event.
type pager struct {
	feed  *Feed
	size  int
	ahead []prefetch
	wide  bool          // holds one of feed.widePages
	last  []store.Event // the array of the page before, which the handler has finished with by the next call
}

type prefetch struct {
	after, until int64
	page         chan store.Page // closed when the goroutine is done, whether it sent a page or not
}

func (p *pager) read(ctx context.Context, q store.Query) (store.Page, error) {
	return shared(ctx, p.feed.reads, func(ctx context.Context) (store.Page, error) {
		if page, ok := p.feed.readStandby(ctx, q); ok {
			return page, nil
		}
		return p.feed.store.Read(ctx, q)
	})
}

// next returns the page after the reader's position. It reads ahead up to buffered, from where the
// buffer serves.
func (p *pager) next(ctx context.Context, r *reader, buffered int64) (store.Page, error) {
	limit := min(r.until, r.tip.Head)
	page, ok := p.take(r.at.position)
	if !ok {
		var err error
		if page, err = p.read(ctx, p.query(r, r.at.position, limit)); err != nil {
			return page, err
		}
	}
	p.dropUnless(page.Through)
	end := min(limit, buffered)
	if page.Through >= end {
		p.rest()
	} else if !p.wide && len(page.Events) == maxPageEvents {
		p.wide = p.feed.widePages.TryAcquire(1)
	}
	most := maxPageEvents
	if p.wide {
		most = widePageEvents
	}
	p.size = min(max(2*p.size, 2*firstPageEvents), most, page.NextMaxEvents)

	depth, span := 1, int64(pageSpan)
	if p.size == widePageEvents {
		// Where a page will end is known only if it does not fill, so ask for a little less than fits.
		depth, span = 2, max(1, r.first.skips.Count(r.at.position, page.Through)*widePageEvents*7/8/int64(max(1, len(page.Events))))
	}
	spare, after := p.last, page.Through
	for p.last = nil; len(p.ahead) < depth; spare = nil {
		if n := len(p.ahead); n > 0 {
			after = p.ahead[n-1].until
		}
		if after >= end || !p.feed.prefetches.TryAcquire(1) {
			break
		}
		q := p.query(r, after, min(limit, r.first.skips.Advance(after, span)))
		q.Into, p.last = spare, page.Events
		ahead := prefetch{after: after, until: q.Until, page: make(chan store.Page)}
		p.ahead = append(p.ahead, ahead)
		go p.fetch(ctx, q, ahead.page)
	}
	return page, nil
}

func (p *pager) query(r *reader, after, limit int64) store.Query {
	q := r.origins.query(after, min(limit, r.first.skips.Advance(after, pageSpan)))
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
	clear(page.Events[len(page.Events):cap(page.Events)]) // what an earlier page left may since have been erased
	select {
	case out <- page:
	case <-ctx.Done():
	case <-time.After(prefetchPatience):
	}
}

// take returns the page after position, if that was read ahead.
func (p *pager) take(position int64) (page store.Page, ok bool) {
	if p.dropUnless(position); len(p.ahead) == 0 {
		return page, false
	}
	return p.pop()
}

// dropUnless drops the pages that are being read ahead, unless the first begins at position.
func (p *pager) dropUnless(position int64) {
	if len(p.ahead) > 0 && p.ahead[0].after != position {
		for len(p.ahead) > 0 {
			p.pop()
		}
	}
}

// pop waits for the first prefetch to end.
func (p *pager) pop() (page store.Page, ok bool) {
	for page = range p.ahead[0].page {
		ok = true
	}
	p.ahead = p.ahead[1:]
	return page, ok
}

// rest gives up what only a long replay needs.
func (p *pager) rest() {
	if p.wide {
		p.feed.widePages.Release(1)
	}
	p.wide, p.last = false, nil
}

// wait returns when no goroutine of the pager is left.
func (p *pager) wait() {
	p.dropUnless(-1)
	p.rest()
}
