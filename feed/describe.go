package feed

import (
	"context"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/store"
)

// Type is an entity type with its floor.
type Type = store.Type

// Skip is a range of ids that is never handed out.
type Skip = store.Skip

// Skips holds such ranges, lowest first. Its Count method takes the place of subtracting ids.
type Skips = store.Skips

// Description tells what a feed holds.
type Description struct {
	Name string
	// ID tells this feed from others. Its replicas and its backups have the same.
	ID   int64
	Head int64
	// Skips lists the ranges of ids that are left out, so that a restore reuses none.
	Skips Skips
	// Types lists, by name, the entity types that have events or a floor, or are tracked.
	Types []Type
	// Tracked holds those that are tracked. Their tables are not checked, so no Problem is set.
	Tracked map[string]Tracking
}

// Describe numbers what has committed, and describes the feed. If tenants are given, only their
// events and floors count.
func (f *Feed) Describe(ctx context.Context, tenants ...string) (Description, error) {
	return f.DescribeTypes(ctx, nil, tenants)
}

// DescribeTypes is Describe for only these types, unless there are none. For one type, it costs the same
// however many others the feed has.
func (f *Feed) DescribeTypes(ctx context.Context, names, tenants []string) (Description, error) {
	if err := checkFilter(Filter{Types: names, Tenants: tenants}); err != nil {
		return Description{}, err
	}
	v, err := f.tail.sync(ctx)
	if err != nil {
		return Description{}, fault.Wrap(ctx, err)
	}
	types, err := shared(ctx, f.reads, func(ctx context.Context) ([]Type, error) { return f.store.Types(ctx, tenants, names...) })
	if err != nil {
		return Description{}, err
	}
	tracks, err := shared(ctx, f.reads, func(ctx context.Context) ([]store.Track, error) { return f.store.Tracks(ctx, names...) })
	d := Description{Name: f.config.Name, ID: v.tip.Feed, Head: v.tip.Head, Skips: slices.Clone(v.skips), Types: types, Tracked: map[string]Tracking{}}
	for _, t := range tracks {
		if len(tenants) > 0 {
			t.Backfill.Rows = 0 // counts the rows of all tenants
		}
		d.Tracked[t.Type] = trackingOf(t)
		d.Types = withType(d.Types, t.Type)
	}
	return d, err
}

// withType adds a name to types, which are in order, unless it is there.
func withType(types []Type, name string) []Type {
	i, listed := slices.BinarySearchFunc(types, name, func(t Type, name string) int { return strings.Compare(t.Name, name) })
	if listed {
		return types
	}
	return slices.Insert(types, i, Type{Name: name})
}

// Position returns an id that covers every event that had committed before the call. Call it after your
// commit, and give the id to whoever must see the write: consumer.Store.Wait waits for it. It needs no Run.
func (f *Feed) Position(ctx context.Context) (int64, error) {
	v, err := f.tail.sync(ctx)
	if err != nil {
		return 0, fault.Wrap(ctx, err)
	}
	return v.tip.Head, nil
}
