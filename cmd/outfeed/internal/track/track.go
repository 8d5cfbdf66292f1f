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

// Install installs or updates the triggers of tracks, and removes only those that a pattern lets go.
// Unless tracks is empty, its patterns replace the stored ones. It can be repeated.
func (in Installer) Install(ctx context.Context, tracks []config.Track) error {
	tracked, err := in.Feed.Tracked(ctx)
	if err != nil {
		return err
	}
	var patterns []feed.Pattern
	for _, track := range tracks {
		if track.IsPattern() {
			patterns = append(patterns, track.Pattern())
			continue
		}
		var before feed.Tracking
		if i := slices.IndexFunc(tracked, func(t feed.Tracking) bool { return t.Type == track.Type }); i >= 0 {
			before = tracked[i]
		}
		err := in.trackTable(ctx, track, before)
		// The host's migration broke what used to work. The other types must not go down with it.
		if errors.Is(err, feed.ErrInvalidTable) && before.Problem != "" {
			in.Log.Error("serving without a tracked table that has changed", "type", track.Type, "error", err)
		} else if err != nil {
			return err
		}
	}
	if len(tracks) > 0 {
		if err := in.Feed.TrackPatterns(ctx, patterns...); err != nil {
			return err
		}
	}
	return in.logOthers(ctx, tracks)
}

// Update is Install for a server that has installed other tracks. It also removes the last of their patterns.
func (in Installer) Update(ctx context.Context, installed, next []config.Track) error {
	if len(next) == 0 && slices.ContainsFunc(installed, config.Track.IsPattern) {
		if err := in.Feed.TrackPatterns(ctx); err != nil {
			return err
		}
	}
	return in.Install(ctx, next)
}

// logOthers names what is published although tracks does not ask for it.
func (in Installer) logOthers(ctx context.Context, tracks []config.Track) error {
	status, err := in.Feed.Status(ctx)
	if err != nil {
		return err
	}
	for _, p := range status.Patterns {
		if !slices.ContainsFunc(tracks, config.Track{Table: p.Tables}.Same) {
			in.Log.Info("also following a pattern that was given elsewhere or earlier; `outfeed untrack` ends that", "pattern", p.Tables)
		}
	}
	for _, other := range status.Tracked {
		followed := slices.ContainsFunc(status.Patterns, func(p feed.Pattern) bool { return p.Tables == other.Pattern })
		if !followed && !slices.ContainsFunc(tracks, config.Track{Type: other.Type}.Same) {
			in.Log.Info("also serving a type that was tracked elsewhere or earlier; `outfeed untrack` ends that", "type", other.Type, "table", other.TableName)
		}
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
		Where:      track.Where,
		Changes:    track.Changes,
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
