package cli

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/demo"
)

func demoCommand(a *app) *cobra.Command {
	var binds bindFlags
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show a live feed, a subscriber and a mirror, with nothing to set up",
		Long: `Show a live feed on SQLite, a subscriber and a mirror that resume after an outage, and the
dashboard. After about fifteen seconds it prints commands to try. Ctrl-C ends it and removes
its temporary folder.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A closed terminal or pipe must also leave no files behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			file, _, err := config.Load("", nil, binds.overrides()...)
			if err != nil {
				return err
			}
			if err := demo.Run(ctx, file, a.Stdout, a.Stderr); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
	binds.add(cmd)
	return cmd
}
