package feed

import (
	"context"
	"log/slog"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/store"
)

// Description tells what a feed holds.
type Description struct {
	Name string
	Head int64
	// Types lists, by name, the entity types that have events or a floor.
	Types []store.Type
}

// Describe numbers what has committed, and describes the feed. If tenants are given, only their
// events and floors count.
func (f *Feed) Describe(ctx context.Context, tenants ...string) (Description, error) {
	if err := checkFilter(Filter{Tenants: tenants}); err != nil {
		return Description{}, err
	}
	v, err := f.tail.sync(ctx)
	if err != nil {
		return Description{}, fault.Wrap(ctx, err)
	}
	types, err := shared(ctx, f, func() ([]store.Type, error) { return f.store.Types(ctx, tenants) })
	return Description{Name: f.config.Name, Head: v.tip.Head, Types: types}, err
}

// Logger returns the logger that the feed writes to, for the transports and connectors around it.
func (f *Feed) Logger() *slog.Logger { return f.log }
