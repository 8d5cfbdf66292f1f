package cli

import (
	"context"
	"fmt"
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
	app                *app
	config, db, schema setting
}

func (f *databaseFlags) add(cmd *cobra.Command) {
	f.config.add(cmd.Flags(), "config", "the configuration `FILE`")
	f.db.add(cmd.Flags(), "db", "a postgres:// `URL`, or the path of a SQLite file (default "+config.DefaultDatabase+")")
	f.schema.add(cmd.Flags(), "schema", "the `NAME` of the schema with Outfeed's tables (default outfeed)")
}

// load returns the file, if there is one, with flags and variables laid over it.
func (f *databaseFlags) load(more ...config.Override) (*config.File, config.Problems, error) {
	return config.Load(f.config.value, f.app.Kinds, slices.Concat(f.db.override("database"), f.schema.override("schema"), more)...)
}

// open loads the configuration and opens its database, which must exist. The caller closes it.
func (f *databaseFlags) open() (*config.File, *gorm.DB, error) {
	file, _, err := f.load()
	if err != nil {
		return nil, nil, err
	}
	db, err := openExisting(file.Database)
	return file, db, err
}

// attachment is an existing feed, opened for maintenance beside its servers.
type attachment struct {
	app    *app
	config *config.File
	db     *gorm.DB
	feed   *feed.Feed
}

// attach opens the feed without creating or migrating anything. The caller
// calls close.
func (f *databaseFlags) attach(ctx context.Context) (*attachment, error) {
	file, db, err := f.open()
	if err != nil {
		return nil, err
	}
	settings := file.Feed(f.app.log)
	settings.Attach = true
	opened, err := feed.Open(ctx, db, settings)
	if err != nil {
		_ = dburl.Close(db)
		return nil, fmt.Errorf("%s: %w", dburl.Redact(file.Database), err)
	}
	return &attachment{app: f.app, config: file, db: db, feed: opened}, nil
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

// withRunner lends use the configured connectors, none of which runs.
func (a *attachment) withRunner(use func(*connector.Runner) error) error {
	conn, err := api.Dial(a.feed)
	if err != nil {
		return err
	}
	defer conn.Close()
	runner, err := connector.New(connector.Config{
		Feed: a.feed, Conn: conn, Kinds: a.app.Kinds, Sources: a.config.Sources, Sinks: a.config.Sinks, Logger: a.app.log,
	})
	if err != nil {
		return err
	}
	defer runner.Close()
	return use(runner)
}
