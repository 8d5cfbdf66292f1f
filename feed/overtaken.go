package feed

import (
	"context"
	"math"
	"slices"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/store"
)

// Compaction leaves a newer event in the place of each that it removes. That is no loss to a reader that
// will get the newer one. Two kinds of reader may not: one whose filter can leave it out, and one that
// ends before it.

// picksEvents reports whether a filter can select one event of an entity and leave out a later one.
func picksEvents(f Filter) bool { return len(f.EventTypes)+len(f.Changed) > 0 }

// endingHead returns where a subscription with UntilHead ends, for now. resumed is its cursor, or zero.
func endingHead(s Subscription, resumed cursor, tip store.Tip) int64 {
	// A pruning since the read began may have moved its end.
	if s.FirstHead == 0 || tip.Prunes > resumed.prunes {
		return tip.Head
	}
	return min(max(s.FirstHead, resumed.began), tip.Head)
}

// checkOvertaken looks at what retention has removed ahead of the reader, by the time of the page. It fails
// if the reader has lost events by that, and moves an end at the head past the events that replaced them.
func (r *reader) checkOvertaken(ctx context.Context, page store.Page) error {
	picks := picksEvents(r.sub.Filter)
	known := r.prunesChecked
	if !picks {
		known = max(known, r.prunesAtStart)
	}
	if page.Tip.Prunes <= known || !picks && r.until == math.MaxInt64 {
		return nil
	}
	floors, err := shared(ctx, r.feed.reads, func(ctx context.Context) ([]store.Floor, error) {
		return r.feed.store.EventFloors(ctx, store.Filter(r.sub.Filter), r.at.position, known)
	})
	if err != nil {
		return err
	}
	r.prunesChecked = page.Tip.Prunes
	if picks {
		if floor, lost := r.origins.lost(floors, r.at); lost {
			return fault.ErrExpired.New("retention has removed events of type %q that this reader's filter selects, up to id %d, and the reader is at %d; start again from 0",
				floor.Type, floor.ID, r.origins.position(floor.Type, r.at))
		}
	}
	i := slices.IndexFunc(floors, func(f store.Floor) bool {
		return f.Compacted && f.Prunes > r.prunesAtStart && f.ID > r.origins.position(f.Type, r.at)
	})
	if i < 0 || page.PrunedAt <= r.until {
		return nil
	}
	if r.sub.Until > 0 && page.PrunedAt > r.sub.Until {
		return fault.ErrExpired.New("compaction of type %q overtook this read at id %d, and the events that it kept may lie beyond id %d, where the read ends; "+
			"read the range again for what is kept of it, or to the head for every entity", floors[i].Type, r.at.position, r.sub.Until)
	}
	r.until = page.PrunedAt
	return nil
}
