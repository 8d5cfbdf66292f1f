package state

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
)

// OfTable returns the resolver that package feed uses for a tracked table. It reads a batch with one
// query through the primary key, and leaves a state over MaxBytes in the database.
func OfTable(db sqldb.Querier, t *table.Table) Resolver {
	return Func(func(ctx context.Context, keys []Key) ([]Entity, error) {
		ids := make([]string, len(keys))
		for i, key := range keys {
			ids[i] = key.ID
		}
		rows, err := t.Lookup(ctx, db, ids, MaxBytes)
		if err != nil {
			return nil, err
		}
		entities := make([]Entity, len(rows))
		for i, row := range rows {
			entities[i] = Entity{ID: row.ID, TenantID: row.Tenant, JSON: row.State, TooLarge: row.State == nil}
		}
		return entities, nil
	})
}
