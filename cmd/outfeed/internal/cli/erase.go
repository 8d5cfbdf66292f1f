package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/feed"
)

func eraseCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var filter feed.Filter
	var wait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "erase",
		Short: "Remove the stored payloads and metadata of an entity or a tenant",
		Long: `Remove the stored payloads and metadata of an entity or a tenant, and append an erased event
for each entity. Delete or change the row itself first. If it is interrupted, run it again.
See docs/guides/erase-a-person.md.`,
		Example: `  outfeed erase --type user --entity 42
  outfeed erase --tenant acme --wait`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case timeout <= 0 || cmd.Flags().Changed("timeout") && !wait:
				return usageError("--timeout must be above 0, and needs --wait")
			case len(filter.Entities) > 0 && len(filter.Types) == 0:
				return usageError("--entity needs --type")
			case slices.Contains(slices.Concat(filter.Tenants, filter.Entities), ""):
				// As from --tenant "$UNSET", which would select every event that has no tenant.
				return usageError("--tenant or --entity is empty")
			}
			at, err := database.attach(cmd.Context())
			if err != nil {
				return err
			}
			defer at.close()
			n, err := at.feed.Erase(cmd.Context(), filter)
			if errors.Is(err, feed.ErrInvalidRequest) || errors.Is(err, feed.ErrLimit) {
				return usageError("%v", err)
			}
			if err != nil {
				return fmt.Errorf("stopped after %d events; run it again: %w", n, err)
			}
			_, err = fmt.Fprintf(a.Stdout, "Events erased: %d\n", n)
			if err != nil || !wait {
				return err
			}
			return awaitReceipts(cmd.Context(), a.Stdout, at.feed, timeout)
		},
	}
	database.add(cmd)
	cmd.Flags().StringArrayVar(&filter.Types, "type", nil, "an entity `TYPE`; repeatable")
	cmd.Flags().StringArrayVar(&filter.Entities, "entity", nil, "an entity's `ID`; repeatable")
	cmd.Flags().StringArrayVar(&filter.Tenants, "tenant", nil, "a `TENANT`; repeatable")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until every known consumer and sink has passed the erasure")
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "give up waiting after this `TIME`")
	cmd.MarkFlagsOneRequired("entity", "tenant")
	return cmd
}
