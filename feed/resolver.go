package feed

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
	"github.com/outfeed/outfeed/state"
)

// tableResolver serves a tracked table. It reads a batch with one query through the primary key, and
// leaves a state over state.MaxBytes in the database.
func tableResolver(db sqldb.Querier, t *table.Table) state.Resolver {
	return state.Func(func(ctx context.Context, keys []state.Key) ([]state.Entity, error) {
		ids := make([]string, len(keys))
		for i, key := range keys {
			ids[i] = key.ID
		}
		rows, err := t.Lookup(ctx, db, ids, state.MaxBytes)
		if err != nil {
			return nil, err
		}
		entities := make([]state.Entity, len(rows))
		for i, row := range rows {
			entities[i] = state.Entity{ID: row.ID, TenantID: row.Tenant, JSON: row.State, TooLarge: row.State == nil}
		}
		return entities, nil
	})
}
