package feed

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/outfeed/outfeed/store"
)

const (
	standbyTimeout = 5 * time.Second
	// After a read that was of no use, the standby is spared reads like it for this long.
	standbyRest = 10 * time.Second
)

// standby is the optional source of old pages.
type standby struct {
	store *store.Standby
	miss  atomic.Pointer[standbyMiss]
}

// standbyMiss says that the standby had nothing after an id.
type standbyMiss struct {
	after int64
	at    time.Time
}

// readStandby returns false if the page must come from the primary.
func (f *Feed) readStandby(ctx context.Context, q store.Query) (store.Page, bool) {
	miss := f.standby.miss.Load()
	if f.standby.store == nil || q.After >= q.Until || miss != nil && q.After >= miss.after && time.Since(miss.at) < standbyRest {
		return store.Page{}, false
	}
	limited, cancel := context.WithTimeout(ctx, standbyTimeout)
	defer cancel()
	page, err := f.standby.store.Read(limited, q)
	switch primary := f.tail.view.Load().tip; {
	case ctx.Err() != nil:
	case err != nil:
		f.log.WarnContext(ctx, "replaying from the primary for now", "error", err)
		f.standby.miss.Store(&standbyMiss{at: time.Now()})
	case page.Tip.Epoch != primary.Epoch || page.Tip.Erasures < primary.Erasures || page.Tip.Prunes < primary.Prunes:
		f.standby.miss.Store(&standbyMiss{at: time.Now()})
	case page.Through == q.After:
		f.standby.miss.Store(&standbyMiss{after: page.Tip.Head, at: time.Now()})
	default:
		return page, true
	}
	return store.Page{}, false
}
