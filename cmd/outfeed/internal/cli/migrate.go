package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/track"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/migrations"
)

func migrateCommand(a *app) *cobra.Command {
	var (
		database         = databaseFlags{app: a}
		printSQL, dryRun bool
		triggers         bool
		dialect, tables  string
		from             int
	)
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade Outfeed's tables, or print the SQL that does",
		Long: `Create or upgrade Outfeed's tables, under a lock, or print the SQL that does. The server
migrates by itself: use this where its role may not create tables, or a DBA reviews changes.
See docs/security.md#least-database-privileges.

There are three sets of tables, each with its own version in the table migrations: feed is
the outbox, consumer holds checkpoints and dead letters, and sources holds offsets and
idempotency keys. With --from, only the set that --tables names is printed.

The triggers' SQL from --dry-run is for review. Install them with --triggers, which also
stores their definitions. On PostgreSQL, a type with a where is shown only once the tables
are migrated.`,
		Example: `  outfeed migrate --db postgres://owner@localhost/app
  outfeed migrate --db postgres://owner@localhost/app --dry-run
  outfeed migrate --config outfeed.yaml --dry-run --triggers
  outfeed migrate --print > outfeed.sql`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !printSQL && (cmd.Flags().Changed("dialect") || cmd.Flags().Changed("from")) {
				return usageError("--dialect and --from go with --print")
			}
			file, _, err := database.load()
			if err != nil {
				return err
			}
			sets := []migrations.Set{migrations.Set(tables)}
			if sets[0] != migrations.Feed && sets[0] != migrations.Consumer && sets[0] != migrations.Sources {
				return usageError("--tables: want feed, consumer or sources")
			}
			// Each set counts its own versions, so --from can mean only one.
			if len(file.Sinks) > 0 && !cmd.Flags().Changed("tables") && from == 0 {
				sets = append(sets, migrations.Consumer)
			}
			if len(file.Sources) > 0 && !cmd.Flags().Changed("tables") && from == 0 {
				sets = append(sets, migrations.Sources)
			}
			if triggers && len(file.Track) == 0 {
				return usageError("--triggers needs a --config that lists tables under track")
			}
			if !printSQL {
				if err := a.migrate(cmd.Context(), file, sets, dryRun); err != nil || !triggers {
					return err
				}
				if dryRun {
					return a.printTriggers(cmd.Context(), file)
				}
				return a.installTriggers(cmd.Context(), &database)
			}
			if dialect == "" {
				dialect = "postgres"
				if named := database.db.value != "" || database.config.value != ""; named && !dburl.IsPostgres(file.Database) {
					dialect = "sqlite"
				}
			}
			for _, set := range sets {
				script, err := set.Script(dialect, file.Schema, from)
				if err != nil {
					return err
				}
				if _, err := io.WriteString(a.Stdout, script); err != nil {
					return err
				}
			}
			return nil
		},
	}
	database.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "print the SQL that this database lacks, and change nothing")
	flags.BoolVar(&printSQL, "print", false, "print the SQL without opening a database")
	flags.StringVar(&dialect, "dialect", "", "with --print, the `NAME` of the dialect: postgres or sqlite (default that of --db or --config, else postgres)")
	flags.IntVar(&from, "from", 0, "with --print, the `VERSION` that the tables are at (default none)")
	flags.StringVar(&tables, "tables", string(migrations.Feed), "the `SET` of tables: feed, consumer or sources; a configuration with sinks or sources gets theirs too")
	flags.BoolVar(&triggers, "triggers", false, "also install the triggers for the configuration's tracked tables; with --dry-run, print their SQL")
	cmd.MarkFlagsMutuallyExclusive("print", "dry-run")
	cmd.MarkFlagsMutuallyExclusive("print", "triggers")
	return cmd
}

// installTriggers does the tracking of a server whose own role may not.
func (a *app) installTriggers(ctx context.Context, database *databaseFlags) error {
	attached, err := database.attach(ctx)
	if err != nil {
		return err
	}
	defer attached.close()
	tables := track.Installer{Feed: attached.feed, DB: attached.db, Schema: attached.config.Schema, Log: a.log}
	return tables.Install(ctx, attached.config.Track)
}

func (a *app) printTriggers(ctx context.Context, file *config.File) error {
	db, err := openExisting(file.Database)
	if err != nil {
		return err
	}
	defer func() { _ = dburl.Close(db) }()
	script, err := track.Preview(ctx, db, file, a.log)
	if err != nil {
		return err
	}
	if script == "" {
		a.log.Info("the triggers are up to date")
		return nil
	}
	const head = "\n-- The triggers, for review. Install them with `outfeed migrate --triggers`, which also stores their definitions.\n"
	_, err = io.WriteString(a.Stdout, head+script)
	return err
}

func (a *app) migrate(ctx context.Context, file *config.File, sets []migrations.Set, dryRun bool) error {
	open := dburl.Open
	if dryRun {
		open = openExisting
	}
	db, err := open(file.Database)
	if err != nil {
		return err
	}
	defer dburl.Close(db)
	name := dburl.Redact(file.Database)
	for _, set := range sets {
		script, err := set.Pending(ctx, db, file.Schema)
		switch {
		case err != nil:
		case script == "":
			a.log.Info("already up to date", "tables", set, "database", name)
		case dryRun:
			_, err = io.WriteString(a.Stdout, script)
		default:
			if err = set.Apply(ctx, db, file.Schema); err == nil {
				a.log.Info("migrated", "tables", set, "database", name)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
