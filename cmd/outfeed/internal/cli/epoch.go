package cli

import (
	"github.com/spf13/cobra"
)

func newEpochCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	cmd := &cobra.Command{
		Use:   "new-epoch",
		Short: "Declare that the database may have lost history unnoticed",
		Long: `Begins an epoch. Ids skip ahead, and cursors and ids beyond the present head are
refused. Run it after reverting a virtual machine with its memory, or restoring
the whole folder of a SQLite file, before anything writes. Other restores,
restarts and failovers are noticed without it.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			at, err := database.attach(cmd.Context())
			if err != nil {
				return err
			}
			defer at.close()
			return at.feed.NewEpoch(cmd.Context())
		},
	}
	database.add(cmd)
	return cmd
}
