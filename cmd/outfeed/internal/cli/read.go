package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/consumer"
)

func tailCommand(a *app) *cobra.Command {
	flags := readFlags{bounds: consumer.Range{Follow: true}}
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Print new events as they commit",
		Long: `Print new events as they commit. It fails at once if the server cannot be reached, and
reconnects if it loses it later. For the JSON, see docs/api.md#an-event-as-json.`,
		Example: `  outfeed tail --type order --state
  outfeed tail --after 0 --json     # the whole history first`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			flags.config.FromNow = !cmd.Flags().Changed("after") && flags.since == ""
			announced := false
			err := flags.read(cmd, a, func(s consumer.Status) {
				if s.Connected && !announced {
					announced = true
					a.log.Info("following", "address", flags.client.address(), "head", s.Head)
				}
			})
			if cmd.Context().Err() != nil {
				return nil // An interrupt is how a tail ends.
			}
			return err
		},
	}
	flags.add(cmd, "begin after this `ID`, or with 0 at the oldest event (default: at the head)")
	return cmd
}

func replayCommand(a *app) *cobra.Command {
	var flags readFlags
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Print a range of history, and end at the head",
		Long: `Print a range of history. It ends at the head that it first saw, or further on if compaction
overtakes it. It connects as tail does.`,
		Example: `  outfeed replay --type order --entity 42
  outfeed replay --since 2h --json > recent.jsonl`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("until") && flags.bounds.Until < max(1, flags.bounds.After) {
				return usageError("--until is the last id to print: it must be at least 1, and not below --after")
			}
			bar := newReplayBar(a, flags.bounds)
			defer bar.clear()
			return flags.read(cmd, a, bar.observe)
		},
	}
	flags.add(cmd, "begin after this `ID` (default: at the oldest event)")
	cmd.Flags().Var((*idFlag)(&flags.bounds.Until), "until", "end after this `ID` (default: at the head)")
	return cmd
}

// readFlags are the flags that tail and replay share.
type readFlags struct {
	client clientFlags
	config consumer.Config
	bounds consumer.Range
	since  string
	json   bool
}

func (f *readFlags) add(cmd *cobra.Command, afterUsage string) {
	f.client.add(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.config.Types, "type", nil, "only this entity `TYPE`; repeat it, or use commas, for several")
	flags.StringArrayVar(&f.config.Tenants, "tenant", nil, "only this `TENANT`; repeat it for several")
	flags.StringArrayVar(&f.config.Entities, "entity", nil, "only the entity with this `ID`; repeat it for several")
	flags.StringSliceVar(&f.config.Changed, "changed", nil, "only updates of this `COLUMN`; repeat it, or use commas, for several")
	flags.Var((*idFlag)(&f.bounds.After), "after", afterUsage)
	flags.StringVar(&f.since, "since", "", "leave out events before this `TIME`: "+timeForms)
	flags.BoolVar(&f.config.State, "state", false, "add each entity's current state")
	flags.BoolVar(&f.json, "json", false, "print a line of JSON for each event, with its payload and metadata")
	flags.StringVar(&f.config.Service, "service", "", "the full `NAME` of the EventService, for a server that has only that")
}

// read prints the range. It fails at once if the server cannot be reached, and later reconnects.
func (f *readFlags) read(cmd *cobra.Command, a *app, observe func(consumer.Status)) (err error) {
	if cmd.Flags().Changed("type") && len(f.config.Types) == 0 || slices.Contains(f.config.Entities, "") {
		return usageError("--type and --entity cannot be empty")
	}
	if cmd.Flags().Changed("changed") && len(f.config.Changed) == 0 {
		return usageError("--changed cannot be empty")
	}
	if cmd.Flags().Changed("since") {
		if f.bounds.Since, err = parseTime(f.since, time.Now()); err != nil {
			return usageError("--since: %v", err)
		}
	}
	conn, err := f.client.dial(a.log)
	if err != nil {
		return err
	}
	defer conn.Close()

	ctx, giveUp := context.WithCancelCause(cmd.Context())
	defer giveUp(nil)
	reached := false
	f.config.Name, f.config.Logger = cmd.Name(), a.log
	f.config.Observe = func(s consumer.Status) {
		if reached = reached || s.Connected; !reached && s.ConnErr != nil {
			giveUp(s.ConnErr)
		}
		observe(s)
	}
	out := &eventPrinter{out: a.Stdout, format: consumer.AppendJSONLines}
	if !f.json {
		out.format = (&eventTable{state: f.config.State}).append
	}
	err = consumer.Replay(ctx, conn, f.config, f.bounds, out)
	if answer, ok := errors.AsType[serverAnswer](err); ok {
		return f.client.explain(answer)
	}
	return err
}

// serverAnswer is an error that came over gRPC.
type serverAnswer interface {
	error
	GRPCStatus() *status.Status
}
