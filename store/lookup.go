package store

import (
	"context"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Get returns those of the events that exist, whole and in id order. It fails if several have over
// 4 MiB of payloads and metadata in all.
func (s *Store) Get(ctx context.Context, ids []int64) (events []Event, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	var args sqldb.Args
	query := s.db.Q("select " + thinColumns + bodyColumns + " from outfeed.events where id in " + sqldb.List(&args, ids) + " order by id")
	err = sqldb.WhileBusy(ctx, func() error {
		var cut bool
		if events, cut, err = scanEvents(ctx, s.db.Pool, 4<<20, query, args...); cut {
			events, err = nil, fault.ErrLimit.New("the payloads of these events take more than 4 MiB in all")
		}
		return err
	})
	return events, err
}

// Type describes an entity type.
type Type struct {
	Name string
	// Floor is the highest id dropped by age, or 0.
	Floor int64
}

// Types returns, by name, the entity types that have events or a floor. If tenants are given, only
// their events and floors count.
// With names, it looks for those alone.
func (s *Store) Types(ctx context.Context, tenants []string, names ...string) ([]Type, error) {
	// Hopping from type to type in the index costs one probe for each, however many events there are.
	query := `with recursive types (name) as (
		select min(entity_type) from outfeed.events
		union all
		select (select min(entity_type) from outfeed.events where entity_type > name) from types where name is not null
	) select name from types where name is not null`
	var args sqldb.Args
	if len(names) > 0 {
		var rows []string
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			rows = append(rows, "(cast("+args.Add(name)+" as text))")
		}
		query = "with types (name) as (values " + strings.Join(rows, ", ") + `) select name from types
			where (select min(entity_type) from outfeed.events where entity_type >= name) = name`
	}
	if len(tenants) > 0 {
		filter := Filter{Tenants: tenants}
		query += " and exists (select 1 from outfeed.events where entity_type = name" + filter.where(s.log, &args) + ")"
	}
	types, err := readAll(ctx, s, func(t *Type) []any { return []any{&t.Name} }, query, args...)
	if err != nil {
		return nil, err
	}
	page, err := s.Read(ctx, Query{Filter: Filter{Tenants: tenants}, MaxEvents: 1})
	if err != nil {
		return nil, err
	}
	for _, floor := range page.Floors {
		if !allows(names, floor.Type) {
			continue
		}
		i := slices.IndexFunc(types, func(t Type) bool { return t.Name == floor.Type })
		if i < 0 {
			i, types = len(types), append(types, Type{Name: floor.Type})
		}
		types[i].Floor = max(types[i].Floor, floor.ID)
	}
	slices.SortFunc(types, func(a, b Type) int { return strings.Compare(a.Name, b.Name) })
	return types, nil
}
