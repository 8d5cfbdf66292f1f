package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
)

// databaseFlags are the flags of every command that opens the database.
type databaseFlags struct {
	config, db, schema setting
}

func (f *databaseFlags) add(cmd *cobra.Command) {
	f.config.add(cmd.Flags(), "config", "the configuration `FILE`")
	f.db.add(cmd.Flags(), "db", "a postgres:// `URL`, or the path of a SQLite file (default "+config.DefaultDatabase+")")
	f.schema.add(cmd.Flags(), "schema", "the `NAME` of the schema with Outfeed's tables (default outfeed)")
}

// load returns the file, if there is one, with flags and variables laid over it.
func (f *databaseFlags) load(more ...config.Override) (*config.File, config.Problems, error) {
	return config.Load(f.config.value, kinds, slices.Concat(f.db.override("database"), f.schema.override("schema"), more)...)
}

// attachment is an existing feed, opened for maintenance beside its servers.
type attachment struct {
	config *config.File
	db     *gorm.DB
	feed   *feed.Feed
}

// attach opens the feed without creating or migrating anything. The caller
// calls close.
func (f *databaseFlags) attach(ctx context.Context, log *slog.Logger) (*attachment, error) {
	file, _, err := f.load()
	if err != nil {
		return nil, err
	}
	db, err := openExisting(file.Database)
	if err != nil {
		return nil, err
	}
	settings := feedConfig(file, log)
	settings.Attach = true
	opened, err := feed.Open(ctx, db, settings)
	if err != nil {
		_ = dburl.Close(db)
		return nil, fmt.Errorf("%s: %w", dburl.Redact(file.Database), err)
	}
	return &attachment{file, db, opened}, nil
}

func (a *attachment) close() { _ = dburl.Close(a.db) }

// openExisting is dburl.Open, except that a mistyped path creates no file.
func openExisting(target string) (*gorm.DB, error) {
	if !dburl.IsPostgres(target) {
		if _, err := os.Stat(target); err != nil {
			return nil, fmt.Errorf("%w; name the database with --db or --config", err)
		}
	}
	return dburl.Open(target)
}

func feedConfig(file *config.File, log *slog.Logger) feed.Config {
	var retention []feed.Retention
	for _, r := range file.Retention {
		retention = append(retention, feed.Retention{Type: r.Type, CompactAfter: r.CompactAfter, DeleteAfter: r.DeleteAfter})
	}
	return feed.Config{
		Retention:         retention,
		Name:              file.Name,
		Schema:            file.Schema,
		Logger:            log,
		MaxSubscribers:    file.Limits.Subscribers,
		ReplayConnections: file.Limits.ReplayConnections,
	}
}

// runnerConfig describes the file's sources and sinks. The caller adds the feed or the database.
func runnerConfig(file *config.File, log *slog.Logger) connector.Config {
	return connector.Config{Kinds: kinds, Sources: file.Sources, Sinks: file.Sinks, Logger: log}
}

// withRunner lends use the configured connectors, none of which runs.
func (a *attachment) withRunner(log *slog.Logger, use func(*connector.Runner) error) error {
	conn, err := api.Dial(a.feed)
	if err != nil {
		return err
	}
	defer conn.Close()
	settings := runnerConfig(a.config, log)
	settings.Feed, settings.Conn = a.feed, conn
	runner, err := connector.New(settings)
	if err != nil {
		return err
	}
	defer runner.Close()
	return use(runner)
}
