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
	client         clientFlags
	db             *gorm.DB
	schema         string
	repair, asJSON bool
	wait           time.Duration
}

func verifyCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	v := verification{app: a}
	cmd := &cobra.Command{
		Use:   "verify [MIRROR]...",
		Short: "Compare mirrors with their producers' rows",
		Long: `Compare mirrors with their producers' rows, value by value. With --db it takes the mirrors
that have run in that database and the producer at --addr; with --config, the file's sinks.
See docs/mirror.md#verifying.

Exit codes: 0 no difference is left; 3 some are; 4 none, but rows are behind and the
checkpoint did not move within --wait; 1 no comparison, since the producer is away, or the
mirror has not run, is filling or must resync.`,
		Example: `  outfeed verify --db postgres://localhost/copy
  outfeed verify --config outfeed.yaml
  outfeed verify --config outfeed.yaml --repair local-users`,
		RunE: func(cmd *cobra.Command, ids []string) error {
			file, _, err := database.load()
			if err != nil {
				return err
			}
			if database.config.value == "" && database.db.value == "" {
				return usageError("name the copy with --db, or the file that has a sink of kind mirror with --config")
			}
			if database.config.value == "" {
				return v.stored(cmd.Context(), file, ids)
			}
			return v.configured(cmd.Context(), file, ids)
		},
	}
	database.add(cmd)
	v.client.add(cmd)
	cmd.Flags().BoolVar(&v.repair, "repair", false, "write the producer's rows over those that differ, and delete the extra ones")
	cmd.Flags().BoolVar(&v.asJSON, "json", false, "print a line of JSON for each difference")
	cmd.Flags().DurationVar(&v.wait, "wait", 5*time.Second, "how long a mirror that is behind has to show that it moves")
	return cmd
}

// choose returns the mirrors with these names, or all if there are none.
func choose[T any](all []T, name func(T) string, names []string, where string) ([]T, error) {
	var known []string
	for _, m := range all {
		known = append(known, name(m))
	}
	for _, wanted := range names {
		if !slices.Contains(known, wanted) {
			return nil, usageError("there is no mirror %.40q; %s has %s", wanted, where, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(all, func(m T) bool { return len(names) > 0 && !slices.Contains(names, name(m)) }), nil
}

// stored verifies the mirrors that have run in a database, against the server that the flags name.
func (v verification) stored(ctx context.Context, file *config.File, names []string) (err error) {
	v.schema = file.Schema
	v.db, err = openExisting(file.Database)
	if err != nil {
		return err
	}
	defer dburl.Close(v.db)
	mirrors, err := mirror.List(ctx, v.db, v.schema)
	if errors.Is(err, consumer.ErrNoStore) || err == nil && len(mirrors) == 0 {
		return fmt.Errorf("no mirror has run in %s; give the copy's database to --db", dburl.Redact(file.Database))
	}
	if err == nil {
		mirrors, err = choose(mirrors, func(m mirror.Stored) string { return m.Consumer.Name }, names, "the database")
	}
	if err != nil {
		return err
	}
	conn, err := v.client.dial(v.log)
	if err != nil {
		return err
	}
	defer conn.Close()
	var all outcomes
	for _, m := range mirrors {
		all.add(v.one(ctx, mirror.New(v.db, conn, m.Config), m))
	}
	return all.worst()
}

// configured verifies the sinks of kind mirror in a file.
func (v verification) configured(ctx context.Context, file *config.File, ids []string) (err error) {
	sinks := slices.DeleteFunc(slices.Clone(file.Sinks), func(s connector.Sink) bool { return s.Kind != "mirror" })
	if len(sinks) == 0 {
		return usageError("there is no sink of kind mirror; name the file that has it with --config")
	}
	sinks, err = choose(sinks, func(s connector.Sink) string { return s.ID }, ids, "the file")
	if err != nil {
		return err
	}
	db, err := openExisting(file.Database)
	if err != nil {
		return err
	}
	defer dburl.Close(db)
	v.db, v.schema = db, file.Schema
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
	var all outcomes
	for _, sink := range sinks {
		all.add(v.sink(ctx, runner, sink))
	}
	return all.worst()
}

// outcomes lets every mirror be verified, also after one has failed.
type outcomes struct {
	codes    []int
	failures []error
}

func (o *outcomes) add(code int, err error) {
	o.codes = append(o.codes, code)
	o.failures = append(o.failures, err)
}

func (o *outcomes) worst() error {
	if err := errors.Join(o.failures...); err != nil {
		return err
	}
	for _, code := range []int{exitDiffers, exitStalled} {
		if slices.Contains(o.codes, code) {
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

func (v verification) sink(ctx context.Context, runner *connector.Runner, sink connector.Sink) (code int, err error) {
	env, err := runner.SinkEnv(sink.ID)
	if err != nil {
		return 0, err
	}
	copied, err := mirrorsink.New(ctx, env)
	if err != nil {
		return 0, err
	}
	settings, _ := sink.Config.(mirror.Config) // which mirrorsink has checked
	return v.one(ctx, copied, mirror.Stored{Consumer: consumer.Config{Name: sink.ID, Types: sink.From.Types, Tenants: sink.From.Tenants}, Config: settings})
}

func (v verification) one(ctx context.Context, copied *mirror.Sink, m mirror.Stored) (code int, err error) {
	name := m.Consumer.Name
	var printErr error
	report, err := copied.Verify(ctx, m.Consumer, mirror.VerifyOptions{Repair: v.repair, Each: func(d mirror.Difference) {
		if m.Config.Table != "" {
			d.Type = "" // It has only one.
		}
		printErr = v.print(name, d)
	}})
	if err = errors.Join(err, printErr); err != nil {
		return 0, err
	}
	fmt.Fprintf(v.Stderr, "%s: %d rows compared, %d differences, %d repaired, %d behind\n",
		terminal.Printable(name), report.Rows, report.Differences, report.Repaired, report.Behind)
	switch {
	case report.Differences > report.Repaired:
		return exitDiffers, nil
	case report.Behind > 0:
		return v.awaitProgress(ctx, name, report.Checkpoint)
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
	if d.Type != "" {
		line = fmt.Sprintf("%s: %s %s %s", sink, d.Kind, d.Type, d.EntityID)
	}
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
func (v verification) awaitProgress(ctx context.Context, id string, from int64) (code int, err error) {
	store, err := consumer.OpenStore(ctx, v.db, v.schema)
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
