package track

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
	"github.com/outfeed/outfeed/store"
)

func init() { addCommand(untrackCommand) }

const trackOptions = ":type=NAME:columns=A,B:tenant=COLUMN:soft_delete=COLUMN:history=true:backfill=false"

// parseTracks reads the values of --track. Columns stays nil unless it is given.
func parseTracks(values []string) ([]config.Track, error) {
	var tracks []config.Track
	for i, value := range values {
		track, err := parseTrack(value)
		if err != nil {
			// The value is not shown, since it may be a URL that lacks its --db.
			return nil, usageError("--track number %d: %v; want TABLE, then any of %s", i+1, err, trackOptions)
		}
		if slices.ContainsFunc(tracks, func(t config.Track) bool { return t.Type == track.Type }) {
			return nil, usageError("--track: two tables would have the type %q; give one another with :type=NAME", track.Type)
		}
		tracks = append(tracks, track)
	}
	return tracks, nil
}

func parseTrack(value string) (config.Track, error) {
	parts := strings.Split(value, ":")
	name := parts[0]
	track := config.Track{Table: name, Type: name[strings.LastIndex(name, ".")+1:]}
	if track.Type == "" {
		return track, errors.New("the table's name is missing")
	}
	seen := map[string]bool{}
	for _, option := range parts[1:] {
		key, value, _ := strings.Cut(option, "=")
		isBool := value == "true" || value == "false"
		switch {
		case value == "" || seen[key]:
			return track, errors.New("an option is repeated or has no value")
		case key == "type":
			track.Type = value
		case key == "columns":
			track.Columns = strings.Split(value, ",")
		case key == "tenant":
			track.Tenant = value
		case key == "soft_delete":
			track.SoftDelete = value
		case key == "history" && isBool:
			track.History = value == "true"
		case key == "backfill" && isBool:
			track.Backfill = new(value == "true")
		default:
			return track, errors.New("an option is not understood")
		}
		seen[key] = true
	}
	return track, nil
}

// trackTables installs the configured triggers.
func (s *server) trackTables(ctx context.Context) error {
	return s.untilDatabaseAnswers(ctx, func() error {
		tracked, err := s.feed.Tracked(ctx)
		if err != nil {
			return err
		}
		for _, track := range s.config.Track {
			var before feed.Tracking
			if i := slices.IndexFunc(tracked, func(t feed.Tracking) bool { return t.Type == track.Type }); i >= 0 {
				before = tracked[i]
				tracked = slices.Delete(tracked, i, i+1)
			}
			err := s.trackTable(ctx, track, before)
			// The host's migration broke what used to work. The other types must not go down with it.
			if errors.Is(err, feed.ErrInvalidTable) && before.Problem != "" {
				s.log.Error("serving without a tracked table that has changed", "type", track.Type, "error", err)
			} else if err != nil {
				return err
			}
		}
		for _, other := range tracked {
			s.log.Info("also serving a type that was tracked elsewhere or earlier; `outfeed untrack` ends that", "type", other.Type, "table", other.TableName)
		}
		return nil
	})
}

// trackTable takes before, the type's stored definition or the zero value.
func (s *server) trackTable(ctx context.Context, track config.Track, before feed.Tracking) (err error) {
	if track.Columns == nil {
		if track.Columns, err = s.defaultColumns(ctx, track, before); err != nil {
			return fmt.Errorf("tracking type %q: %w", track.Type, err)
		}
	}
	err = s.feed.Track(ctx, track.Table, feed.Table{
		Type:       track.Type,
		Columns:    track.Columns,
		Tenant:     track.Tenant,
		SoftDelete: track.SoftDelete,
		History:    track.History,
		NoBackfill: track.Backfill != nil && !*track.Backfill,
	})
	if err == nil {
		s.log.Info("publishing", "type", track.Type, "columns", strings.Join(track.Columns, ","))
	}
	return err
}

// defaultColumns returns the columns of a stored type, so that a restart publishes none that was added
// since. A new type gets all of its table's, except those that are named like secrets.
func (s *server) defaultColumns(ctx context.Context, track config.Track, before feed.Tracking) ([]string, error) {
	db, err := sqldb.New(s.db, s.config.Schema)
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
		s.log.Info("keeping columns private; to publish them, list the columns with :columns=", "table", track.Table, "private", strings.Join(private, ","))
	}
	return published, nil
}

func untrackCommand(a *app) *cobra.Command {
	var database databaseFlags
	cmd := &cobra.Command{
		Use:   "untrack TYPE",
		Short: "Remove a tracked type's triggers, and keep its events",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := untrack(cmd.Context(), a, &database, args[0])
			if err == nil {
				return nil
			}
			// The feed's tables may have been dropped from under the triggers.
			tables, orphansErr := removeOrphans(cmd.Context(), &database)
			if errors.Is(orphansErr, store.ErrBusy) {
				return orphansErr
			}
			if len(tables) == 0 {
				return err
			}
			a.log.Info("removed triggers whose definitions are gone", "tables", strings.Join(tables, ","))
			return nil
		},
	}
	database.add(cmd)
	return cmd
}

func untrack(ctx context.Context, a *app, database *databaseFlags, entityType string) error {
	attached, err := database.attach(ctx, a.log)
	if err != nil {
		return err
	}
	defer attached.close()
	if err := attached.feed.Untrack(ctx, entityType); err != nil {
		return err
	}
	a.log.Info("no longer tracked", "type", entityType)
	if slices.ContainsFunc(attached.config.Track, func(t config.Track) bool { return t.Type == entityType }) {
		a.log.Warn("the configuration still lists this type, so the next start will track it again")
	}
	return nil
}

func removeOrphans(ctx context.Context, database *databaseFlags) ([]string, error) {
	file, _, err := database.load()
	if err != nil {
		return nil, err
	}
	db, err := openExisting(file.Database)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dburl.Close(db) }()
	return store.RemoveOrphans(ctx, db, file.Schema)
}
