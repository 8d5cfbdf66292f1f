package feed

import (
	"context"

	"github.com/outfeed/outfeed/internal/fault"
)

// Erase removes the payload, content type and metadata of every committed event that the filter
// selects, and returns how many had any. Ids, order and the other fields stay. Every process that runs
// the feed drops its copies at its next pass.
//
// The filter must name a tenant, or an entity with its type, so that no slip erases a whole feed.
func (f *Feed) Erase(ctx context.Context, filter Filter) (int64, error) {
	if err := checkFilter(filter); err != nil {
		return 0, err
	}
	if len(filter.Entities) == 0 && len(filter.Tenants) == 0 || len(filter.Entities) > 0 && len(filter.Types) == 0 {
		return 0, fault.ErrInvalid.New("to erase, name a tenant, or an entity with its type")
	}
	n, err := f.store.Erase(ctx, filter)
	if err == nil {
		_, err = f.tail.sync(ctx)
	}
	return n, err
}
