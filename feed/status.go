package feed

import (
	"context"

	"github.com/outfeed/outfeed/store"
)

// Backlog counts events that wait for an id, or for a consumer.
type Backlog = store.Backlog

// Status is a feed as it stands in the database.
type Status struct {
	Name string
	Head int64
	// Waiting holds the committed events without an id. It stays near zero while any process runs the feed.
	Waiting Backlog
	// Types lists, by name, the entity types that have events or a floor, or are tracked.
	Types   []Type
	Tracked []Tracking
	// Patterns are the stored ones, with their warnings as of the last look at the tables.
	Patterns        []Pattern
	PatternWarnings []PatternWarning
}

// Status looks at the feed and changes nothing: unlike Describe, it numbers no events. It needs no Run,
// and its cost does not grow with the feed. If tenants are given, only their events and floors count
// towards Types.
func (f *Feed) Status(ctx context.Context, tenants ...string) (Status, error) {
	if err := checkFilter(Filter{Tenants: tenants}); err != nil {
		return Status{}, err
	}
	return shared(ctx, f.reads, func(ctx context.Context) (s Status, err error) {
		s.Name = f.config.Name
		if s.Head, err = f.storedHead(ctx); err != nil {
			return s, err
		}
		if s.Waiting, err = f.store.Waiting(ctx); err != nil {
			return s, err
		}
		if s.Types, err = f.store.Types(ctx, tenants); err != nil {
			return s, err
		}
		patterns, err := f.store.Patterns(ctx)
		if err != nil {
			return s, err
		}
		s.Patterns = patterns.List
		s.PatternWarnings = patterns.Warnings
		s.Tracked, err = f.Tracked(ctx)
		for _, t := range s.Tracked {
			s.Types = withType(s.Types, t.Type)
		}
		return s, err
	})
}

func (f *Feed) lag(ctx context.Context, filter Filter, after int64) (Backlog, error) {
	return shared(ctx, f.reads, func(ctx context.Context) (Backlog, error) { return f.store.Lag(ctx, store.Filter(filter), after) })
}

// storedHead reads the head without a pass.
func (f *Feed) storedHead(ctx context.Context) (int64, error) {
	page, err := f.store.Read(ctx, store.Query{MaxEvents: 1})
	return page.Tip.Head, err
}
