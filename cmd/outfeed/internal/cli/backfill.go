package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/feed"
)

func backfillCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	cmd := &cobra.Command{
		Use:   "backfill [TYPE]...",
		Short: "Emit a snapshot event for each row of the tracked tables",
		Long: `Emit a snapshot event for each row of the named types, or of all that are tracked, and a
deleted event for each row that vanished without one. It is safe beside running servers and
live writes. A type whose backfill was interrupted carries on where it stopped, and any other
begins again. A type that fails does not stop the rest. See docs/tracking.md#backfill.`,
		Example: `  outfeed backfill --db postgres://owner@localhost/app
  outfeed backfill --config outfeed.yaml tenant`,
		RunE: func(cmd *cobra.Command, types []string) error {
			ctx := cmd.Context()
			attached, err := database.attach(ctx)
			if err != nil {
				return err
			}
			defer attached.close()
			if types, err = typesToBackfill(ctx, attached.feed, types); err != nil {
				return err
			}
			var failures []error
			for _, entityType := range types {
				if err := a.backfill(ctx, attached.feed, entityType); err != nil {
					failures = append(failures, fmt.Errorf("type %q: %w", entityType, err))
				}
			}
			return errors.Join(failures...)
		},
	}
	database.add(cmd)
	return cmd
}

// typesToBackfill checks all names before any work begins. No name means every type.
func typesToBackfill(ctx context.Context, f *feed.Feed, named []string) ([]string, error) {
	tracked, err := f.Tracked(ctx)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, t := range tracked {
		all = append(all, t.Type)
	}
	if len(all) == 0 {
		return nil, errors.New("no table is tracked in this database; `outfeed serve` installs those of --track or the configuration")
	}
	for i, name := range named {
		if !slices.Contains(all, name) {
			// The name is not shown, since it may be a URL that lacks its --db.
			return nil, usageError("argument %d is no tracked type; those are %q", i+1, all)
		}
	}
	return slices.DeleteFunc(all, func(name string) bool { return len(named) > 0 && !slices.Contains(named, name) }), nil
}

func (a *app) backfill(ctx context.Context, f *feed.Feed, entityType string) error {
	var bar *progressbar.ProgressBar
	var rows int64
	logged := time.Now()
	err := f.Backfill(ctx, entityType, func(done, total int64) {
		rows = done
		switch {
		case terminal.Is(a.Stderr):
			if bar == nil {
				bar = terminal.NewProgressBar(a.Stderr, entityType, total)
			}
			_ = bar.Set64(min(done, total))
		case time.Since(logged) > 10*time.Second:
			logged = time.Now()
			a.log.Info("backfilling", "type", entityType, "rows", done, "of", total)
		}
	})
	if bar != nil {
		_ = bar.Clear()
	}
	if err == nil {
		_, err = fmt.Fprintf(a.Stdout, "%s: %d rows\n", terminal.Printable(entityType), rows)
	}
	return err
}
