package feed

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/store"
)

// HistoryQuery asks for a page of events, newest first. The zero value asks for the latest 50.
type HistoryQuery struct {
	Filter Filter
	// Before, if above 0, leaves out this id and those above it.
	Before int64
	// Since leaves out older events, and Until later ones. Until also leaves out an earlier event whose
	// transaction stayed open while more than 5,000 later ones committed.
	Since, Until time.Time
	// TransactionID, if above 0, keeps only the events of that transaction.
	TransactionID int64
	// Limit is 50 by default and 1000 at most.
	Limit int
}

// HistoryPage holds events without payload, content type and metadata.
type HistoryPage struct {
	Events []Event
	// Next is the Before of the following page, or 0 after the last. A page can be short, even empty, and not the last.
	Next int64
}

// History is for people who look through the feed; consumers use Subscribe. It shows what retention has
// kept, and the work for a page does not grow with the feed.
func (f *Feed) History(ctx context.Context, q HistoryQuery) (HistoryPage, error) {
	q.Limit = cmp.Or(q.Limit, 50)
	if err := cmp.Or(checkFilter(q.Filter), inRange("events per page", q.Limit, 1, 1000)); err != nil {
		return HistoryPage{}, err
	}
	if err := f.checkChanged(ctx, q.Filter); err != nil {
		return HistoryPage{}, err
	}
	if q.Before < 0 {
		return HistoryPage{}, fault.ErrInvalid.New("the id to end before is %d; it must not be negative", q.Before)
	}
	return shared(ctx, f.reads, func(ctx context.Context) (page HistoryPage, err error) {
		var after, until int64
		if until, err = f.storedHead(ctx); err != nil {
			return page, err
		}
		if q.Before > 0 {
			until = min(until, q.Before-1)
		}
		if !q.Until.IsZero() {
			if until, err = f.store.Beyond(ctx, q.Until, until); err != nil {
				return page, err
			}
		}
		if !q.Since.IsZero() {
			if after, err = f.store.Before(ctx, q.Since, until); err != nil {
				return page, err
			}
		}
		if q.TransactionID > 0 {
			after = max(after, q.TransactionID-1)
			until, err = f.store.LastOfTransaction(ctx, q.TransactionID, until)
			if err != nil {
				return page, err
			}
		}
		events, next, err := f.store.Browse(ctx, store.Filter(q.Filter), q.Since, q.Until, after, until, q.Limit)
		page.Events = fromStore(events)
		if q.TransactionID > 0 { // an id inside a transaction names none
			page.Events = slices.DeleteFunc(page.Events, func(e Event) bool { return e.TransactionID != q.TransactionID })
		}
		if next > after {
			page.Next = next + 1
		}
		return page, err
	})
}

// Rates counts the events that are kept from the recent past.
type Rates struct {
	// Start begins the first of 60 periods of the length Step. The last one has only come as far as End.
	Start, End time.Time
	Step       time.Duration
	// Events holds, for each entity type that has any, its events in each period.
	Events map[string][]int64
	// Estimated says that the counts come from a sample, as they do beyond 2,000 events. Of each type,
	// tenant or entity that a filter names, the newest 10,000 are counted exactly.
	Estimated bool
}

// Rates counts the matching events of a window from 1 min to 7 days. Its cost does not grow with their number.
func (f *Feed) Rates(ctx context.Context, filter Filter, window time.Duration) (Rates, error) {
	const periods = 60
	if err := cmp.Or(checkFilter(filter), inRange("the window", window, time.Minute, 7*24*time.Hour)); err != nil {
		return Rates{}, err
	}
	r := Rates{Step: (window / periods).Truncate(time.Millisecond), Events: map[string][]int64{}}
	r.End = time.Now().UTC()
	first := r.End.UnixMilli()/r.Step.Milliseconds() - (periods - 1)
	r.Start = time.UnixMilli(first * r.Step.Milliseconds()).UTC()
	return shared(ctx, f.reads, func(ctx context.Context) (Rates, error) {
		head, err := f.storedHead(ctx)
		if err != nil {
			return r, err
		}
		after, err := f.store.Before(ctx, r.Start, head)
		if err != nil {
			return r, err
		}
		tallies, estimated, err := f.store.Tally(ctx, store.Filter(filter), after, head, r.Step)
		r.Estimated = estimated
		for _, t := range tallies {
			i := min(t.Period-first, periods-1) // the database's clock may be ahead
			if i < 0 {
				continue
			}
			if r.Events[t.Type] == nil {
				r.Events[t.Type] = make([]int64, periods)
			}
			r.Events[t.Type][i] += t.Events
		}
		return r, err
	})
}
