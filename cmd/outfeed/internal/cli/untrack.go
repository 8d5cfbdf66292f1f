package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/store"
)

func untrackCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	cmd := &cobra.Command{
		Use:   "untrack TYPE|PATTERN",
		Short: "Remove the triggers of a tracked type or of a pattern's types, and keep the events",
		Long: `Remove the triggers and the stored definition of a tracked type, or of a pattern and its
types. The events stay. Take it out of --track or the file first, or the next start tracks
it again.

If a schema tool has dropped Outfeed's tables, the triggers that it left make your writes
fail. This command, with any type, then removes them all.`,
		Args: cobra.ExactArgs(1),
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
	attached, err := database.attach(ctx)
	if err != nil {
		return err
	}
	defer attached.close()
	remove := attached.feed.Untrack
	tracked, err := attached.feed.Tracked(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(tracked, func(t feed.Tracking) bool { return t.Type == entityType })
	if i < 0 && strings.Contains(entityType, "*") {
		remove = attached.feed.UntrackPattern
	}
	if err := remove(ctx, entityType); err != nil {
		return err
	}
	a.log.Info("no longer tracked", "type", entityType)
	if slices.ContainsFunc(attached.config.Track, func(t config.Track) bool { return cmp.Or(t.Type, t.Table) == entityType }) {
		a.log.Warn("the configuration still lists this type, so the next start will track it again")
	}
	if i >= 0 && tracked[i].Pattern != "" {
		a.log.Warn("the next start with this pattern will track the table again, unless you exclude it", "pattern", tracked[i].Pattern)
	}
	return nil
}

func removeOrphans(ctx context.Context, database *databaseFlags) ([]string, error) {
	file, db, err := database.open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = dburl.Close(db) }()
	return store.RemoveOrphans(ctx, db, file.Schema)
}
