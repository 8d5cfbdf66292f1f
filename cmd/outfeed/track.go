package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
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
		if track.Columns, err = s.defaultColumns(ctx, track.Table, before); err != nil {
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

// defaultColumns returns all of a table's columns the first time, and never
// more afterwards: a restart must not publish a column that was added since.
func (s *server) defaultColumns(ctx context.Context, name string, before feed.Tracking) ([]string, error) {
	db, err := sqldb.New(s.db, s.config.Schema)
	if err != nil {
		return nil, err
	}
	columns, err := table.AllColumns(ctx, db, name)
	if err != nil || !strings.HasSuffix("."+before.TableName, "."+name) {
		return columns, err
	}
	if private := slices.DeleteFunc(slices.Clone(columns), func(c string) bool { return slices.Contains(before.Columns, c) }); len(private) > 0 {
		s.log.Info("keeping columns private; to publish them, list the columns with :columns=", "table", name, "private", strings.Join(private, ","))
	}
	return slices.DeleteFunc(slices.Clone(before.Columns), func(c string) bool { return !slices.Contains(columns, c) }), nil
}

func untrackCommand(a *app) *cobra.Command {
	var database databaseFlags
	cmd := &cobra.Command{
		Use:   "untrack TYPE",
		Short: "Remove a tracked type's triggers, and keep its events",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			attached, err := database.attach(cmd.Context(), a.log)
			if err != nil {
				return err
			}
			defer attached.close()
			if err := attached.feed.Untrack(cmd.Context(), args[0]); err != nil {
				return err
			}
			a.log.Info("no longer tracked", "type", args[0])
			if slices.ContainsFunc(attached.config.Track, func(t config.Track) bool { return t.Type == args[0] }) {
				a.log.Warn("the configuration still lists this type, so the next start will track it again")
			}
			return nil
		},
	}
	database.add(cmd)
	return cmd
}
