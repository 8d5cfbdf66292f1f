package store

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// The bounds of a cut, all of which is in memory until it has been sent.
const (
	cutEvents  = 32768
	cutIDBytes = 2 << 20
	cutRoom    = 16 << 20
)

// Changes is what became of the entities that have events after a position.
type Changes struct {
	Instant
	Rows []TypeRows
	// Through is the id up to which every event's entity is in these rows or in earlier ones.
	Through int64
	// Cut says that no entity is left out, not even one whose event has no id yet. Whoever applies the
	// rows then holds those of the snapshot.
	Cut bool
	// Unnumbered says that the rows may show changes whose events were beyond Tip.Head.
	Unnumbered bool
	// Events counts the numbered ones whose entities are read.
	Events int
	// Floors is as in a Page.
	Floors []Floor
}

// TypeRows is a piece of a type's rows.
type TypeRows struct {
	Type string
	table.Rows
}

// touched holds the entities of some events, each once.
type touched struct {
	ids map[string][]string
	// through is the id up to which it holds every event's.
	through int64

	seen map[[2]string]bool
	// events counts those that were read, and covered those of surveyed types.
	events, covered, bytes int
}

// Changes reads the entities of the events with after < id <= until, or of the first of those. If that takes
// it to the head, it adds those of the committed events that have no id. passed is the tip of an earlier
// pass. The next call must begin at the result's Through, unless a Survey comes between.
func (r *RowReader) Changes(ctx context.Context, after, until int64, passed Tip) (Changes, error) {
	var c Changes
	var owed touched
	at, err := r.read(ctx, nil, func(tx *sql.Conn, tip Tip) (err error) {
		c = Changes{Through: after, Unnumbered: true}
		owed = r.owed
		owed.ids = maps.Clone(owed.ids)
		if len(owed.ids) == 0 {
			owed, err = r.findTouched(ctx, tx, &c, Query{After: after, Until: max(after, min(until, tip.Head))}, tip, passed)
			if err != nil {
				return err
			}
		}
		return r.readTouched(ctx, tx, &c, owed)
	})
	if err != nil {
		return Changes{}, err
	}
	c.Instant = at
	c.Cut = c.Cut && len(owed.ids) == 0
	if len(owed.ids) == 0 {
		c.Through = owed.through
	}
	r.owed = touched{ids: owed.ids, through: owed.through}
	return c, nil
}

// findTouched fills in all of c that does not depend on the rows.
func (r *RowReader) findTouched(ctx context.Context, tx sqldb.Querier, c *Changes, q Query, tip, passed Tip) (touched, error) {
	s := r.store
	found := touched{ids: map[string][]string{}, seen: map[[2]string]bool{}}
	var err error
	if tip.Prunes > 0 {
		query, args := s.floorsSQL(q.After, r.scope.Tenants)
		c.Floors, err = sqldb.All(ctx, tx, floorFields, query, args...)
		if err != nil {
			return found, err
		}
	}

	// A snapshot event tells of no change, unless compaction has kept it in the place of one.
	const numbered = `select id, entity_type, entity_id from outfeed.events
		where id > $1 and id <= $2 and (event_type <> 'snapshot' or id <= (select pruned_head from outfeed.feed))`
	filter := Filter{Types: r.scope.Types, Tenants: r.scope.Tenants}
	args := sqldb.Args{q.After, q.Until}
	query := fmt.Sprintf("%s%s order by id limit %d", numbered, filter.where(s.log, &args), cutEvents)
	whole, err := r.addTouched(ctx, tx, &found, s.db.Q(query), args)
	c.Events = found.covered
	if err != nil || !whole {
		return found, err
	}
	found.through = q.Until
	if q.Until < tip.Head {
		return found, nil
	}

	if passed.Epoch != tip.Epoch {
		passed = Tip{}
	}
	args = nil
	query = r.dialect.unnumberedSQL(passed, &args)
	c.Cut = true
	if query != "" {
		query = fmt.Sprintf("%s%s limit %d", query, filter.where(s.log, &args), cutEvents-found.events)
		// If they are too many, they are read once they have ids.
		numberedIDs := maps.Clone(found.ids)
		c.Cut, err = r.addTouched(ctx, tx, &found, s.db.Q(query), args)
		found.through = q.Until
		if !c.Cut {
			found.ids = numberedIDs
		}
	}
	c.Unnumbered = !c.Cut || found.covered > c.Events
	return found, err
}

// addTouched runs a query for the id, entity type and entity id of events. It reports false if it has reached a bound.
func (r *RowReader) addTouched(ctx context.Context, tx sqldb.Querier, found *touched, query string, args sqldb.Args) (bool, error) {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return false, err
	}
	defer func() { _ = rows.Close() }()
	var entityType, id string
	for rows.Next() {
		if err := rows.Scan(&found.through, &entityType, &id); err != nil {
			return false, err
		}
		found.events++
		entity := [2]string{entityType, id}
		covered := r.tables[entityType] != nil
		if covered {
			found.covered++
		}
		if covered && !found.seen[entity] {
			found.seen[entity] = true
			found.ids[entityType] = append(found.ids[entityType], id)
			found.bytes += len(id)
		}
		if found.events == cutEvents || found.bytes >= cutIDBytes {
			return false, nil
		}
	}
	return true, rows.Err()
}

// readTouched moves entities from owed to c, while there is room.
func (r *RowReader) readTouched(ctx context.Context, tx *sql.Conn, c *Changes, owed touched) error {
	room := cutRoom
	for _, name := range slices.Sorted(maps.Keys(owed.ids)) {
		if room <= 0 {
			return nil
		}
		t := r.tables[name]
		pieces, err := t.Lookup(ctx, tx, owed.ids[name], room)
		for _, piece := range pieces {
			c.Rows = append(c.Rows, TypeRows{Type: name, Rows: piece})
			room -= len(piece.Lines)
		}
		owed.ids[name] = owed.ids[name][pieces[len(pieces)-1].Answered:]
		if len(owed.ids[name]) == 0 {
			delete(owed.ids, name)
		}
		if err := t.explain(err); err != nil {
			return err
		}
	}
	return nil
}
