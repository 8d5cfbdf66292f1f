package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/internal/status"
)

// The exit codes of status.
var healthCodes = map[string]int{status.Warning: 3, status.Critical: 4}

func statusCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var asJSON bool
	var timeout time.Duration
	limits := status.DefaultLimits
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the feed, its consumers, sources and sinks, and what needs attention",
		Long: `Show the feed, its consumers, sources and sinks, and what needs attention. It only reads the
database, so no server needs to run. See docs/monitoring.md.

Exit codes: 0 healthy; 3 a warning; 4 critical; 1 the database has no current feed, or does
not answer.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if limits.Lag < 0 || limits.Wait < 0 || timeout <= 0 {
				return usageError("--max-lag and --max-wait cannot be negative, and --timeout must be above 0")
			}
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, fmt.Errorf("the database has not answered in %s", timeout))
			defer cancel()
			s, err := database.status(ctx, limits)
			switch {
			case err != nil && ctx.Err() != nil:
				return context.Cause(ctx)
			case err != nil:
				return err
			case asJSON:
				err = printJSONLine(a.Stdout, s)
			default:
				err = printStatus(a.Stdout, s)
			}
			if err == nil && s.Health != status.Healthy {
				return exitError{code: healthCodes[s.Health]}
			}
			return err
		},
	}
	database.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one line of JSON")
	cmd.Flags().DurationVar(&limits.Lag, "max-lag", limits.Lag, "warn of a consumer that has an unhandled event of this `AGE`")
	cmd.Flags().DurationVar(&limits.Wait, "max-wait", limits.Wait, "count an event of this `AGE` that has no id as critical")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "give up on the database after this `TIME`")
	return cmd
}

func (f *databaseFlags) status(ctx context.Context, limits status.Limits) (status.Status, error) {
	attached, err := f.attach(ctx)
	if err != nil {
		return status.Status{}, err
	}
	defer attached.close()
	var s status.Status
	err = attached.withRunner(func(runner *connector.Runner) (err error) {
		s, err = api.ReadStatus(ctx, attached.feed, runner, limits)
		return err
	})
	return s, err
}

func forgetCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var owner string
	cmd := &cobra.Command{
		Use:   "forget CONSUMER",
		Short: "Take a consumer that is gone for good off the status; its checkpoint stays",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			attached, err := database.attach(cmd.Context())
			if err != nil {
				return err
			}
			defer attached.close()
			consumers, err := attached.feed.Consumers(cmd.Context())
			if err != nil {
				return err
			}
			var owners []string
			for _, c := range consumers {
				if c.Name == args[0] && !c.Connection && (c.Owner == owner || !cmd.Flags().Changed("owner")) {
					if owners = append(owners, c.Owner); c.Copies > 0 {
						return fmt.Errorf("consumer %q is running, and would report again; stop it first", args[0])
					}
				}
			}
			if len(owners) == 0 {
				return fmt.Errorf("there is no such consumer as %q; 'outfeed status' lists them", args[0])
			} else if len(owners) > 1 {
				return fmt.Errorf("the tokens %q each have a consumer %q; choose with --owner", owners, args[0])
			}
			if err := attached.feed.ForgetConsumer(cmd.Context(), owners[0], args[0]); err != nil {
				return err
			}
			a.log.Info("forgot the consumer", "consumer", args[0])
			return nil
		},
	}
	database.add(cmd)
	cmd.Flags().StringVar(&owner, "owner", "", "the `NAME` of its token, if several have a consumer of that name")
	return cmd
}
