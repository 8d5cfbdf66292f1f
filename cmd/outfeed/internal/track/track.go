// Package track installs the triggers that a configuration asks for.
package track

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// Installer tracks tables in a feed. DB and Schema are the feed's.
type Installer struct {
	Feed   *feed.Feed
	DB     *gorm.DB
	Schema string
	Log    *slog.Logger
}

// Install installs or updates the triggers of tracks, and removes none. It can be repeated.
func (in Installer) Install(ctx context.Context, tracks []config.Track) error {
	tracked, err := in.Feed.Tracked(ctx)
	if err != nil {
		return err
	}
	for _, track := range tracks {
		var before feed.Tracking
		if i := slices.IndexFunc(tracked, func(t feed.Tracking) bool { return t.Type == track.Type }); i >= 0 {
			before = tracked[i]
			tracked = slices.Delete(tracked, i, i+1)
		}
		err := in.trackTable(ctx, track, before)
		// The host's migration broke what used to work. The other types must not go down with it.
		if errors.Is(err, feed.ErrInvalidTable) && before.Problem != "" {
			in.Log.Error("serving without a tracked table that has changed", "type", track.Type, "error", err)
		} else if err != nil {
			return err
		}
	}
	for _, other := range tracked {
		in.Log.Info("also serving a type that was tracked elsewhere or earlier; `outfeed untrack` ends that", "type", other.Type, "table", other.TableName)
	}
	return nil
}

// trackTable takes before, the type's stored definition or the zero value.
func (in Installer) trackTable(ctx context.Context, track config.Track, before feed.Tracking) (err error) {
	if track.Columns == nil {
		if track.Columns, err = in.defaultColumns(ctx, track, before); err != nil {
			return fmt.Errorf("tracking type %q: %w", track.Type, err)
		}
	}
	err = in.Feed.Track(ctx, track.Table, feed.Table{
		Type:       track.Type,
		Columns:    track.Columns,
		Tenant:     track.Tenant,
		SoftDelete: track.SoftDelete,
		History:    track.History,
		NoBackfill: track.Backfill != nil && !*track.Backfill,
	})
	if err == nil {
		in.Log.Info("publishing", "type", track.Type, "columns", strings.Join(track.Columns, ","))
	}
	return err
}

// defaultColumns returns the columns of a stored type, so that a restart publishes none that was added
// since. A new type gets all of its table's, except those that are named like secrets.
func (in Installer) defaultColumns(ctx context.Context, track config.Track, before feed.Tracking) ([]string, error) {
	db, err := sqldb.New(in.DB, in.Schema)
	if err != nil {
		return nil, err
	}
	all, err := table.AllColumns(ctx, db, track.Table)
	published := before.Columns
	// A stored type's table may have been renamed, which Track follows.
	if before.Type == "" {
		if err != nil {
			return nil, err
		}
		keyed, err := table.Describe(ctx, db.Pool, db.Dialect, table.Definition{Name: track.Table})
		if err != nil {
			return nil, err
		}
		inEveryEvent := append(table.Names(keyed.Key), track.Tenant)
		published = slices.DeleteFunc(slices.Clone(all), func(c string) bool { return table.LooksSecret(c) && !slices.Contains(inEveryEvent, c) })
	}
	private := slices.DeleteFunc(all, func(c string) bool { return slices.Contains(published, c) })
	if len(private) > 0 {
		in.Log.Info("keeping columns private; to publish them, list the columns with :columns=", "table", track.Table, "private", strings.Join(private, ","))
	}
	return published, nil
}
