package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
)

func pruneCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Apply the configured retention now",
		Long: `Apply the configured retention now. It is safe beside running servers, which prune by
themselves. --dry-run reads all old events. See docs/retention.md.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			at, err := database.attach(cmd.Context())
			if err != nil {
				return err
			}
			defer at.close()
			if len(at.config.Retention) == 0 {
				return usageError("there is no retention to apply: give --config a file with a retention section")
			}
			prune, heading := at.feed.Prune, "TYPE\tCOMPACTED\tEXPIRED"
			if dryRun {
				prune, heading = at.feed.Prunable, "TYPE\tWOULD COMPACT\tWOULD EXPIRE"
			}
			results, err := prune(cmd.Context())
			table := terminal.NewTable(a.Stdout)
			fmt.Fprintln(table, heading)
			for _, r := range results {
				fmt.Fprintf(table, "%s\t%d\t%d\n", terminal.Printable(r.Type), r.Compacted, r.Expired)
			}
			return errors.Join(err, table.Flush())
		},
	}
	database.add(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "count what would be removed, and remove nothing")
	return cmd
}
