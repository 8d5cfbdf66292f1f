package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/store"
)

func untrackCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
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
	attached, err := database.attach(ctx)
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
