package track

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// Check fails if an entry of next that is not among those installed does not fit its table. It changes nothing.
// A pattern skips what does not fit.
func (in Installer) Check(ctx context.Context, installed, next []config.Track) error {
	db, err := sqldb.New(in.DB, in.Schema)
	if err != nil {
		return err
	}
	for _, track := range next {
		if track.IsPattern() || slices.ContainsFunc(installed, func(t config.Track) bool { return reflect.DeepEqual(t, track) }) {
			continue
		}
		if _, err := table.Describe(ctx, db.Pool, db.Dialect, definitionOf(track)); err != nil {
			return fmt.Errorf("tracking type %q: %w", track.Type, err)
		}
	}
	return nil
}

func definitionOf(track config.Track) table.Definition {
	return table.Definition{
		Name: track.Table, Columns: track.Columns, Tenant: track.Tenant, SoftDelete: track.SoftDelete, Where: track.Where, Changes: track.Changes,
	}
}
