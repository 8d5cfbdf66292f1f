package feed

import (
	"context"
	"slices"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/store"
)

// Tracking describes a tracked type.
type Tracking struct {
	Table
	// TableName is the table's name, on PostgreSQL with its schema.
	TableName string
	// Pattern is the one that tracked the type, if one did.
	Pattern string
	// Key is the primary key's columns. With several, an entity id is a JSON array in this order.
	Key []string
	// TextKey is those of them that are strings in the state even where an id reads as a number or a boolean.
	TextKey  []string
	Backfill Backfill
	// Generation rises whenever rows may have changed without an event, or the definition gives them
	// another form. A copy that was taken from the rows at an earlier one must be taken again.
	Generation int64
	// Problem says why changes are, or were, not captured: the table, a column or a trigger has gone, or a
	// trigger is disabled. It is empty if all is well.
	Problem string
	// Disagreement is set while a running replica asks for another definition than this one.
	Disagreement string
}

func trackingOf(t store.Track) Tracking {
	return Tracking{
		Table: Table{
			Type: t.Type, Columns: table.PublishedNames(t.Table.Columns), Tenant: t.Table.Tenant.Published(), SoftDelete: t.Table.SoftDelete.Published(),
			Where: t.Table.Where.Text, Changes: t.Table.Changes, History: t.History, NoBackfill: t.NoBackfill,
		},
		Pattern:   t.Pattern,
		TableName: t.Table.String(), Key: table.PublishedNames(t.Table.Key), TextKey: t.Table.TextKey(), Backfill: t.Backfill, Generation: t.Generation,
	}
}

// Tracked returns the tracked types by name, whichever process tracked them, and checks each against its
// table. It writes nothing, and waits for no lock on those tables.
func (f *Feed) Tracked(ctx context.Context) ([]Tracking, error) {
	_, all, err := f.checkTracked(ctx)
	return all, err
}

// checkTracked returns each tracked type in two forms.
func (f *Feed) checkTracked(ctx context.Context) ([]store.Health, []Tracking, error) {
	checked, err := f.store.Check(ctx)
	var others map[string][]store.Request
	if err == nil && len(checked) > 0 {
		others, err = f.requests.others(ctx)
	}
	if err != nil {
		return nil, nil, fault.Wrap(ctx, err)
	}
	all := make([]Tracking, len(checked))
	for i, h := range checked {
		all[i] = trackingOf(h.Track)
		all[i].Problem = h.Problem
		all[i].Disagreement = f.requests.disagreement(h.Track, others[h.Type])
		if h.Stale {
			all[i].Backfill = Backfill{Status: BackfillRunning}
		}
	}
	return checked, all, nil
}

// knownTracks holds the definitions as they were at one count of their changes, or later.
type knownTracks struct {
	epoch, count int64
	tracks       []store.Track
}

// trackedTable returns nil if the type is not tracked. The definition is at least as new as the event
// with the given id, and usually costs no query.
func (f *Feed) trackedTable(ctx context.Context, entityType string, eventID int64) (*table.Table, error) {
	known := f.tracks.Load()
	look := f.tail.recent
	if known == nil || f.tail.view.Load().tip.Head < eventID {
		look = f.tail.sync
	}
	v, err := look(ctx)
	if err != nil {
		return nil, err
	}
	if known == nil || known.epoch != v.tip.Epoch || known.count != v.tip.Tracks {
		known = &knownTracks{epoch: v.tip.Epoch, count: v.tip.Tracks}
		if known.tracks, err = f.store.Tracks(ctx); err != nil {
			return nil, err
		}
		f.tracks.Store(known)
	}
	if i := slices.IndexFunc(known.tracks, func(t store.Track) bool { return t.Type == entityType }); i >= 0 {
		return known.tracks[i].Table, nil
	}
	return nil, nil
}

// checkChanged refuses a filter that names a column which none of its types can change, since it would
// select nothing for ever.
func (f *Feed) checkChanged(ctx context.Context, filter Filter) error {
	if len(filter.Changed) == 0 {
		return nil
	}
	tracks, err := shared(ctx, f.reads, func(ctx context.Context) ([]store.Track, error) { return f.store.Tracks(ctx, filter.Types...) })
	if err != nil {
		return err
	}
	var known []string
	for _, t := range tracks {
		if t.Table.Changes {
			known = append(known, t.Table.Definition().Columns...)
		}
	}
	for _, column := range filter.Changed {
		switch {
		case len(known) == 0:
			return fault.ErrInvalid.New("no event has %.64q as a changed column: none of the filter's types is tracked with changes", column)
		case !slices.Contains(known, column):
			return fault.ErrInvalid.New("no event has %.64q as a changed column: none of the filter's types with changes publishes it", column)
		}
	}
	return nil
}
