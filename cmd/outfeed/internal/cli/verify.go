package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/mirrorsink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/internal/pace"
)

const (
	exitDiffers = 3
	exitStalled = 4
)

type verification struct {
	*app
	repair, asJSON bool
	wait           time.Duration
}

func verifyCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	v := verification{app: a}
	cmd := &cobra.Command{
		Use:   "verify [SINK]...",
		Short: "Compare the mirrors in a configuration file with their producers' rows",
		Example: `  outfeed verify --config outfeed.yaml
  outfeed verify --config outfeed.yaml --repair local-users`,
		RunE: func(cmd *cobra.Command, ids []string) error {
			file, _, err := database.load()
			if err != nil {
				return err
			}
			sinks, err := chooseMirrors(file, ids)
			if err != nil {
				return err
			}
			return v.all(cmd.Context(), file, sinks)
		},
	}
	database.add(cmd)
	cmd.Flags().BoolVar(&v.repair, "repair", false, "write the producer's rows over those that differ, and delete the extra ones")
	cmd.Flags().BoolVar(&v.asJSON, "json", false, "print a line of JSON for each difference")
	cmd.Flags().DurationVar(&v.wait, "wait", 5*time.Second, "how long a mirror that is behind has to show that it moves")
	return cmd
}

func chooseMirrors(file *config.File, ids []string) ([]connector.Sink, error) {
	mirrors := slices.DeleteFunc(slices.Clone(file.Sinks), func(s connector.Sink) bool { return s.Kind != "mirror" })
	if len(mirrors) == 0 {
		return nil, usageError("there is no sink of kind mirror; name the file that has it with --config")
	}
	var known []string
	for _, sink := range mirrors {
		known = append(known, sink.ID)
	}
	for _, id := range ids {
		if !slices.Contains(known, id) {
			return nil, usageError("there is no mirror %.40q; the file has %s", id, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(mirrors, func(s connector.Sink) bool { return len(ids) > 0 && !slices.Contains(ids, s.ID) }), nil
}

// all verifies every mirror, also after one has failed.
func (v verification) all(ctx context.Context, file *config.File, sinks []connector.Sink) (err error) {
	db, err := openExisting(file.Database)
	if err != nil {
		return err
	}
	defer dburl.Close(db)
	settings := connector.Config{DB: db, Schema: file.Schema, Kinds: v.Kinds, Sinks: file.Sinks, Logger: v.log}
	if slices.ContainsFunc(sinks, func(sink connector.Sink) bool { return sink.From.URI == nil }) {
		conn, err := dialOwnFeed(ctx, db, file.Feed(v.log))
		if err != nil {
			return err
		}
		defer conn.Close()
		settings.Conn = conn
	}
	runner, err := connector.New(settings)
	if err != nil {
		return err
	}
	defer runner.Close()
	var failures []error
	var codes []int
	for _, sink := range sinks {
		code, err := v.one(ctx, runner, sink)
		failures, codes = append(failures, err), append(codes, code)
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	for _, code := range []int{exitDiffers, exitStalled} {
		if slices.Contains(codes, code) {
			return exitError{code: code}
		}
	}
	return nil
}

func dialOwnFeed(ctx context.Context, db *gorm.DB, settings feed.Config) (*api.Conn, error) {
	settings.Attach = true
	own, err := feed.Open(ctx, db, settings)
	if err != nil {
		return nil, err
	}
	return api.Dial(own)
}

func (v verification) one(ctx context.Context, runner *connector.Runner, sink connector.Sink) (code int, err error) {
	env, err := runner.SinkEnv(sink.ID)
	if err != nil {
		return 0, err
	}
	copied, err := mirrorsink.New(ctx, env)
	if err != nil {
		return 0, err
	}
	var printErr error
	report, err := copied.Verify(ctx, consumer.Config{Name: sink.ID, Tenants: sink.From.Tenants},
		mirror.VerifyOptions{Repair: v.repair, Each: func(d mirror.Difference) { printErr = v.print(sink.ID, d) }})
	if err = errors.Join(err, printErr); err != nil {
		return 0, err
	}
	fmt.Fprintf(v.Stderr, "%s: %d rows compared, %d differences, %d repaired, %d behind\n",
		sink.ID, report.Rows, report.Differences, report.Repaired, report.Behind)
	switch {
	case report.Differences > report.Repaired:
		return exitDiffers, nil
	case report.Behind > 0:
		return v.awaitProgress(ctx, env, sink.ID, report.Checkpoint)
	}
	return 0, nil
}

func (v verification) print(sink string, d mirror.Difference) error {
	if v.asJSON {
		return printJSONLine(v.Stdout, struct {
			Sink string `json:"sink"`
			mirror.Difference
		}{sink, d})
	}
	line := fmt.Sprintf("%s: %s %s", sink, d.Kind, d.EntityID)
	if detail := strings.Join(d.Columns, ", ") + d.Reason; detail != "" {
		line += ": " + detail
	}
	if d.Repaired {
		line += " (repaired)"
	}
	_, err := fmt.Fprintln(v.Stdout, terminal.Printable(line))
	return err
}

// awaitProgress tells lag, which is no fault, from a mirror that has stopped.
func (v verification) awaitProgress(ctx context.Context, env connector.SinkEnv, id string, from int64) (code int, err error) {
	store, err := consumer.OpenStore(ctx, env.DB, env.Schema)
	if err != nil {
		return 0, err
	}
	deadline := time.Now().Add(v.wait)
	for {
		if now, err := store.Load(ctx, id); err != nil || now.ID != from {
			return 0, err
		}
		if time.Now().After(deadline) {
			fmt.Fprintf(v.Stderr, "%s: it is behind, and has stayed at id %d for %s: is it stopped or blocked?\n", id, from, v.wait)
			return exitStalled, nil
		}
		if err := pace.Sleep(ctx, 50*time.Millisecond); err != nil {
			return 0, err
		}
	}
}
