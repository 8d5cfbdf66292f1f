package cli

import "github.com/spf13/cobra"

func init() { addCommand(newEpochCommand) }

func newEpochCommand(a *app) *cobra.Command {
	var database databaseFlags
	cmd := &cobra.Command{
		Use:   "new-epoch",
		Short: "Declare that the database may have lost history unnoticed",
		Long: `Begins an epoch. Ids skip ahead, and cursors and ids beyond the present head are
refused. Run it after reverting a virtual machine with its memory, or restoring
the whole folder of a SQLite file, before anything writes. Other restores,
restarts and failovers are noticed without it.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			at, err := database.attach(cmd.Context(), a.log)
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
