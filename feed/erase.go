package feed

import (
	"context"
	"strings"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/store"
)

// Erase removes the payload, content type, metadata and changes of every committed event that the filter
// selects, marks those that had any as Erased, and returns their number. Ids, order and the other fields
// stay. Every process that runs the feed drops its copies at its next pass.
//
// It also reaches the events about the same rows under other tracked types, and the dead letters and
// the rejects in the feed's database. It logs what it did to those.
//
// Unless the filter has EventTypes, it then appends an event of type "erased" for each entity, which is
// marked too. [Consumer.PendingErasure] tells who has yet to pass those.
//
// The filter must name a tenant, or an entity with its type, so that no slip erases a whole feed. A type
// that the database does not know is ErrInvalidRequest, so that no slip erases nothing. So is an id that no
// event has and that cannot be a key of the tracked table.
func (f *Feed) Erase(ctx context.Context, filter Filter) (int64, error) {
	if err := checkFilter(filter); err != nil {
		return 0, err
	}
	if len(filter.Entities) == 0 && len(filter.Tenants) == 0 || len(filter.Entities) > 0 && len(filter.Types) == 0 {
		return 0, fault.ErrInvalid.New("to erase, name a tenant, or an entity with its type")
	}
	// The feed's own pass takes any backlog, since the caller's leaving would cancel that of the store.
	if _, err := f.tail.sync(ctx); err != nil {
		return 0, err
	}
	if len(filter.Changed) > 0 {
		return 0, fault.ErrInvalid.New("erasure cannot choose by changed columns, since other events hold their values too")
	}
	done, err := f.store.Erase(ctx, store.Filter(filter), feedOfCheckpoint)
	f.logErasure(ctx, done)
	if err == nil {
		_, err = f.tail.sync(ctx)
	}
	return done.Events, err
}

// feedOfCheckpoint returns the feed that a consumer's stored cursor names, or 0. A checkpoint inside a batch
// of release 0.1 has two cursors, with a space between them, and marks follow a semicolon.
func feedOfCheckpoint(stored string) int64 {
	first, _, _ := strings.Cut(stored, " ")
	first, _, _ = strings.Cut(first, ";")
	c, err := parseCursor(first)
	if err != nil {
		return 0
	}
	return c.feed
}

func (f *Feed) logErasure(ctx context.Context, done store.Erasure) {
	if done.DeadLetters+done.Rejects > 0 {
		f.log.InfoContext(ctx, "emptied dead letters and deleted rejects", "dead_letters", done.DeadLetters, "rejects", done.Rejects)
	}
	if done.NamelessRejects > 0 {
		f.log.WarnContext(ctx, "some rejects name no entity, so they may hold its data; look through the table source_rejects", "rejects", done.NamelessRejects)
	}
	for _, schema := range done.Unreachable {
		f.log.WarnContext(ctx, "this role may not erase the dead letters of a schema; if they are this feed's, erase again with one that may", "schema", schema)
	}
}
