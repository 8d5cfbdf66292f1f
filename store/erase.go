package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// Erasure is what Erase did, and what it could not do.
type Erasure struct {
	// Events and DeadLetters count those that were emptied, and Rejects those that were deleted.
	Events, DeadLetters, Rejects int64
	// NamelessRejects counts the rejects that name no entity, and so may hold anyone's data.
	NamelessRejects int64
	// Unreachable lists the schemas with dead letters that this role may not change.
	Unreachable []string
}

// Erase removes the payload, content type and metadata of every committed event that the filter selects,
// and of the events about the same rows under other types, and marks them. It does the same to their dead
// letters in this database, and deletes their rejects. It numbers waiting events first, so those are
// included. Last, unless the filter has event types, it appends an event of type "erased" for each entity.
// It works in batches; after an error, call it again.
//
// feedOf returns the feed that handed out a checkpoint's cursor, or 0. A type that nothing in the database
// has is refused before anything is erased. An id that no event has and no row can have is an error once
// all else is done.
func (s *Store) Erase(ctx context.Context, filter Filter, feedOf func(cursor string) int64) (Erasure, error) {
	tip, err := s.Pass(ctx, Tip{})
	if err != nil {
		return Erasure{}, err
	}
	e := &eraser{Store: s, head: tip.Head}
	e.tracks, err = s.Tracks(ctx)
	if err != nil {
		return Erasure{}, err
	}
	if err := e.findCopies(ctx, tip.Feed, feedOf); err != nil {
		return Erasure{}, fmt.Errorf("looking for dead letters and rejects: %w", err)
	}
	if err := e.checkTypes(ctx, filter.Types); err != nil {
		return Erasure{}, err
	}
	if err := s.tracks().eraseNotes(ctx); err != nil {
		return Erasure{}, err
	}
	if err := e.eraseAll(ctx, filter); err != nil {
		return e.done, err
	}
	var strays []string
	filter.Entities, strays = e.sortOut(filter)
	if len(filter.EventTypes) == 0 {
		e.subjects.addNamed(filter)
		err = e.announce(ctx)
	}
	if err == nil && len(strays) > 0 {
		err = fault.ErrInvalid.New("no event of %.64q has the entity id %.64q, and no row can; give the row's key as its events spell it", filter.Types, strays[0])
		if len(filter.Entities) > 0 {
			err = fmt.Errorf("%w (the valid ids are erased)", err)
		}
	}
	return e.done, err
}

type eraser struct {
	*Store
	head    int64
	tracks  []Track
	letters []letterTable
	// rejects says that the sources' rejects are there, with the names of their entities.
	rejects  bool
	done     Erasure
	subjects subjects
}

func (e *eraser) checkTypes(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	known, err := e.typesOfCopies(ctx)
	if err != nil {
		return err
	}
	types, err := e.Types(ctx, nil)
	if err != nil {
		return err
	}
	for _, t := range types {
		known = append(known, t.Name)
	}
	for _, t := range e.tracks {
		known = append(known, t.Type)
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for _, name := range names {
		if !slices.Contains(known, name) {
			const listed = 20
			return fault.ErrInvalid.New("the feed has no type %.64q, so nothing was erased; its types include %.64q", name, known[:min(len(known), listed)])
		}
	}
	return nil
}

// sortOut divides the filter's ids. A stray is one that no event had and no row can have, such as an email
// address in place of a key. To announce it would keep it in the feed.
func (e *eraser) sortOut(filter Filter) (valid, strays []string) {
	met := map[string]bool{}
	for _, one := range e.subjects.list {
		met[one.entityID] = true
	}
	for _, id := range filter.Entities {
		canHave := func(entityType string) bool {
			t := e.tableOf(entityType)
			return t == nil || t.CanHaveID(id)
		}
		if met[id] || slices.ContainsFunc(filter.Types, canHave) {
			valid = append(valid, id)
		} else {
			strays = append(strays, id)
		}
	}
	return valid, strays
}

// tableOf returns nil for a type that is not tracked.
func (e *eraser) tableOf(entityType string) *table.Table {
	i := slices.IndexFunc(e.tracks, func(t Track) bool { return t.Type == entityType })
	if i < 0 {
		return nil
	}
	return e.tracks[i].Table
}

// sameTable returns the types that are tracked on a type's table, itself among them. Their entities have the
// same ids. Those in alike also take the tenant from the same column.
func (e *eraser) sameTable(entityType string) (alike, others []string) {
	own := e.tableOf(entityType)
	if own == nil {
		return nil, nil
	}
	for _, t := range e.tracks {
		switch {
		case t.Table.Quoted() != own.Quoted():
		case t.Table.Tenant.Name == own.Tenant.Name:
			alike = append(alike, t.Type)
		default:
			others = append(others, t.Type)
		}
	}
	return alike, others
}

func (e *eraser) eraseAll(ctx context.Context, filter Filter) error {
	types := slices.Clone(filter.Types)
	for _, name := range filter.Types {
		alike, others := e.sameTable(name)
		types = append(types, alike...)
		if len(filter.Tenants) == 0 {
			types = append(types, others...)
		}
	}
	slices.Sort(types)
	filter.Types = slices.Compact(types)
	return e.erase(ctx, filter, func(events []Event) error {
		if len(filter.Tenants) == 0 {
			return nil
		}
		return e.eraseRowsOf(ctx, events, filter.EventTypes)
	})
}

// eraseRowsOf erases what a tenant's name does not find about the tracked rows of its events: the events that
// were appended without a tenant, and those of the types that take their tenant from elsewhere or have none.
func (e *eraser) eraseRowsOf(ctx context.Context, events []Event, eventTypes []string) error {
	entities := map[string][]string{}
	for _, event := range events {
		entities[event.EntityType] = append(entities[event.EntityType], event.EntityID)
	}
	for _, name := range slices.Sorted(maps.Keys(entities)) {
		alike, others := e.sameTable(name)
		ids := slices.Compact(slices.Sorted(slices.Values(entities[name])))
		for _, filter := range []Filter{{Types: alike, Tenants: []string{""}}, {Types: others}} {
			if len(filter.Types) == 0 {
				continue
			}
			filter.EventTypes = eventTypes
			for filter.Entities = range slices.Chunk(ids, maxBranches) {
				if err := e.erase(ctx, filter, func([]Event) error { return nil }); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// erase erases exactly what the filter selects, and shows visit each page of its events.
func (e *eraser) erase(ctx context.Context, filter Filter, visit func([]Event) error) error {
	q := Query{Until: e.head, Filter: filter, MaxEvents: pruneBatch}
	for q.After < q.Until {
		page, err := e.Read(ctx, q)
		if err != nil {
			return err
		}
		if err := e.eraseEvents(ctx, page.Events); err != nil {
			return fmt.Errorf("erasing payloads: %w", err)
		}
		for _, event := range page.Events {
			e.subjects.add(subject{event.EntityType, event.EntityID, event.TenantID})
		}
		if err := visit(page.Events); err != nil {
			return err
		}
		q.After = page.Through
	}
	return e.eraseCopies(ctx, filter)
}

func (e *eraser) eraseEvents(ctx context.Context, events []Event) error {
	if len(events) == 0 {
		return nil
	}
	ids := make([]int64, len(events))
	for i := range events {
		ids[i] = events[i].ID
	}
	args := sqldb.Args{erased.Metadata}
	erase := e.db.Q(`update outfeed.events set payload = null, content_type = null, metadata = $1
		where (payload is not null or content_type is not null or metadata <> $1) and id in ` + sqldb.List(&args, ids))
	var n int64
	err := e.db.Write(ctx, func(tx sqldb.Querier) error {
		if err := e.log.lockRemoval(ctx, tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, e.db.Q(`update outfeed.feed set erasures = erasures + 1`)); err != nil {
			return err
		}
		result, err := tx.ExecContext(ctx, erase, args...)
		if err != nil {
			return err
		}
		n, err = result.RowsAffected()
		return err
	})
	if err == nil {
		e.done.Events += n
	}
	return err
}
