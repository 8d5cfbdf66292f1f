package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// EventFloors returns, for each entity type, the highest id above after that compaction has removed of the
// filter's event types, and the highest dropped by age from the events appended to a tracked type. It
// looks only at floors that a pruning has touched since Tip.Prunes was prunes.
func (s *Store) EventFloors(ctx context.Context, filter Filter, after, prunes int64) ([]Floor, error) {
	var args sqldb.Args
	query := fmt.Sprintf("select entity_type, max(id), compacted, max(prunes) from outfeed.event_floors where id > %d and prunes > %d", after, prunes)
	among := func(column string, values []string) {
		if len(values) > 0 {
			query += " and " + column + " in " + sqldb.List(&args, values)
		}
	}
	among("entity_type", filter.Types)
	among("event_type", filter.EventTypes)
	if len(filter.Changed) > 0 {
		among("event_type", []string{"updated"})
	}
	among("tenant_id", indexedPrefixes(filter.Tenants))
	floors, err := readAll(ctx, s, floorFields, query+" group by entity_type, compacted", args...)
	if err != nil {
		return nil, fmt.Errorf("reading the floors of event types: %w", err)
	}
	return floors, nil
}

// floorKind says whether a step raises a table of floors, and how it marks them.
type floorKind int

const (
	noFloor floorKind = iota
	// agedFloor expires every reader that it overtakes.
	agedFloor
	// compactedFloor spares a replay the events that existed when it began.
	compactedFloor
)

// floorKey is a row of either table, within one entity type. A row of floors has no event type.
type floorKey struct{ tenant, eventType string }

// floorsPerStatement is small because the SQLite driver's time to bind grows with the square of the parameters.
const floorsPerStatement = 50

// raiseFloors records a step's removed events, after feed.prunes has been raised for them.
func (p pruner) raiseFloors(ctx context.Context, tx sqldb.Querier, st step, removed []Event) error {
	err := p.raise(ctx, tx, st.floor, false, removed)
	if err != nil {
		return err
	}
	return p.raise(ctx, tx, st.eventFloor, true, removed)
}

func (p pruner) raise(ctx context.Context, tx sqldb.Querier, kind floorKind, byEventType bool, removed []Event) error {
	if kind == noFloor {
		return nil
	}
	table, key := "outfeed.floors", "entity_type, compacted, tenant_id"
	if byEventType {
		table, key = "outfeed.event_floors", key+", event_type"
	}
	highest := map[floorKey]int64{}
	for _, e := range removed {
		k := floorKey{tenant: e.TenantID}
		if byEventType {
			k.eventType = e.Type
		}
		highest[k] = max(highest[k], e.ID)
	}
	for keys := range slices.Chunk(slices.Collect(maps.Keys(highest)), floorsPerStatement) {
		args := sqldb.Args{p.policy.Type, kind == compactedFloor}
		rows := make([]string, len(keys))
		for i, k := range keys {
			values := args.Add(k.tenant)
			if byEventType {
				values += ", " + args.Add(k.eventType)
			}
			rows[i] = fmt.Sprintf("($1, $2, %s, %d, (select prunes from outfeed.feed))", values, highest[k])
		}
		statement := fmt.Sprintf(`insert into %[1]s as f (%[2]s, id, prunes) values %[3]s
			on conflict (%[2]s) do update set id = %[4]s(f.id, excluded.id), prunes = excluded.prunes`,
			table, key, strings.Join(rows, ", "), p.log.greatest())
		if _, err := tx.ExecContext(ctx, p.db.Q(statement), args...); err != nil {
			return err
		}
	}
	return nil
}
