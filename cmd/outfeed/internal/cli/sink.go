package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
)

func sinkCommand(a *app) *cobra.Command {
	return commandGroup("sink", "Send history to a configured sink again", sinkReplayCommand(a), sinkRewindCommand(a))
}

func sinkReplayCommand(a *app) *cobra.Command {
	flags := sinkFlags{database: databaseFlags{app: a}}
	var until idFlag
	cmd := &cobra.Command{
		Use:   "replay SINK --config FILE (--after ID | --since TIME) [--until ID]",
		Short: "Send a range of history to a sink again, and leave its checkpoint alone",
		Example: `  outfeed sink replay billing --config outfeed.yaml --after 1000 --until 2000
  outfeed sink replay billing --config outfeed.yaml --since 2h`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("until") && until <= flags.after {
				return usageError("--until is the last id to send: it must be above --after")
			}
			return flags.withSink(cmd.Context(), args[0], func(runner *connector.Runner, from connector.Start) error {
				bar := &replayBar{}
				if terminal.Is(a.Stderr) {
					bar.out = a.Stderr
				}
				replay, err := runner.ReplayHere(cmd.Context(), args[0], from, int64(until), func(r connector.Replay) {
					bar.bounds = consumer.Range{Until: r.Total}
					bar.observe(consumer.Status{Checkpoint: r.Done, Head: r.Total})
				})
				bar.clear()
				a.logReplay(cmd.Context(), args[0], replay)
				return err
			})
		},
	}
	flags.add(cmd)
	cmd.Flags().Var(&until, "until", "end with this `ID` (default: the head)")
	return cmd
}

// logReplay tells how far a replay came, however it ended.
func (a *app) logReplay(ctx context.Context, sink string, r connector.Replay) {
	level, message := slog.LevelWarn, "the replay has not succeeded"
	switch {
	case r.State == "": // It never began.
		return
	case r.State == connector.ReplayFinished && r.Rejected > 0:
		message = "replayed, but the rejected events are dead letters"
	case r.State == connector.ReplayFinished:
		level, message = slog.LevelInfo, "replayed"
	}
	a.log.Log(ctx, level, message, "sink", sink, "after", r.After, "until", r.Until, "position", r.Position, "delivered", r.Delivered, "rejected", r.Rejected)
}

func sinkRewindCommand(a *app) *cobra.Command {
	flags := sinkFlags{database: databaseFlags{app: a}}
	var skip bool
	cmd := &cobra.Command{
		Use:   "rewind SINK --config FILE (--after ID | --since TIME)",
		Short: "Move a sink's checkpoint back; a running one follows",
		Example: `  outfeed sink rewind billing --config outfeed.yaml --since 2026-03-01T09:00Z
  outfeed sink rewind billing --config outfeed.yaml --after 1042 --skip    # pass over event 1042`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.withSink(cmd.Context(), args[0], func(runner *connector.Runner, to connector.Start) error {
				was, now, err := runner.Rewind(cmd.Context(), args[0], to, skip)
				if err == nil {
					a.log.Info("moved the checkpoint", "sink", args[0], "was", was, "now", now)
				}
				return err
			})
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&skip, "skip", false, "allow a move forwards, past events that the sink has not had")
	return cmd
}

// sinkFlags name a sink's configuration, and a place in its feed.
type sinkFlags struct {
	database databaseFlags
	after    idFlag
	since    string
}

func (f *sinkFlags) add(cmd *cobra.Command) {
	f.database.add(cmd)
	cmd.Flags().Var(&f.after, "after", "begin after this `ID`, or with 0 at the oldest event")
	cmd.Flags().StringVar(&f.since, "since", "", "begin at this `TIME`: "+timeForms)
	cmd.MarkFlagsOneRequired("after", "since")
	cmd.MarkFlagsMutuallyExclusive("after", "since")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("since") && f.since == "" {
			return usageError("--since is empty")
		}
		return nil
	}
}

// withSink builds one sink of the configuration in this process, so that no server needs to run.
func (f *sinkFlags) withSink(ctx context.Context, id string, use func(*connector.Runner, connector.Start) error) (err error) {
	start := connector.Start{After: int64(f.after)}
	if f.since != "" {
		if start.Since, err = parseTime(f.since, time.Now()); err != nil {
			return usageError("--since: %v", err)
		}
	}
	attached, err := f.database.attach(ctx)
	if err != nil {
		return err
	}
	defer attached.close()
	sinks := attached.config.Sinks
	i := slices.IndexFunc(sinks, func(sink connector.Sink) bool { return sink.ID == id })
	if len(sinks) == 0 {
		return errors.New("no sinks are configured; name the server's file with --config")
	} else if i < 0 {
		var ids []string
		for _, sink := range sinks {
			ids = append(ids, sink.ID)
		}
		return fmt.Errorf("there is no sink %q; the configuration has %s", id, strings.Join(ids, ", "))
	}
	return attached.withRunner(func(runner *connector.Runner) error { return use(runner, start) })
}
