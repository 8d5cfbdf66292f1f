package cli

import (
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/store"
)

func uninstallCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var yes bool
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Outfeed's triggers and tables from a database, with all events and checkpoints",
		Long: `Remove Outfeed's triggers, functions, views and tables under one --schema, with all events,
checkpoints and dead letters. It cannot be undone. Your tables stay, and so do those that a
mirror created. First stop every server and consumer that uses the database, and take out
your own calls of Append.

Without --yes it lists what it would remove, and exits with 2. If a view, foreign key,
trigger or function of yours uses one of Outfeed's objects, it names them and removes nothing.

On PostgreSQL it also drops the schema, if that is then empty and is outfeed or came with the
tables. It holds up your writers for 200 ms at a time, until it has had each table's lock. On
SQLite it deletes Outfeed's files beside the database; the table sqlite_sequence and the
space that the events took stay until a VACUUM.`,
		Example: `  outfeed uninstall --db postgres://owner@localhost/app
  outfeed uninstall --db postgres://owner@localhost/app --yes`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, db, err := database.open()
			if err != nil {
				return err
			}
			defer func() { _ = dburl.Close(db) }()
			name := dburl.Redact(file.Database)
			removal, err := store.PlanRemoval(cmd.Context(), db, file.Schema)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			if removal.Empty() {
				a.log.Info("found nothing of Outfeed's; name another schema with --schema", "database", name)
				return nil
			}
			if err := printRemoval(a.Stdout, name, removal); err != nil {
				return err
			}
			if err := removal.Refusal(); err != nil {
				return fmt.Errorf("nothing was removed: %w", err)
			}
			if !yes {
				return usageError("nothing was removed: stop whatever uses Outfeed in this database, and run this again with --yes")
			}
			waiting := sync.OnceFunc(func() { a.log.Warn("waiting for transactions that hold locks on the tables") })
			if err := store.Remove(cmd.Context(), db, file.Schema, waiting); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			a.log.Info("uninstalled", "database", name)
			return nil
		},
	}
	database.add(cmd)
	cmd.Flags().BoolVar(&yes, "yes", false, "remove what is listed; without it, nothing changes")
	return cmd
}

func printRemoval(out io.Writer, database string, r store.Removal) error {
	var text strings.Builder
	fmt.Fprintf(&text, "To remove from %s:\n", terminal.Printable(database))
	list := func(kind string, names ...string) {
		for _, name := range names {
			fmt.Fprintf(&text, "  %s %s\n", kind, terminal.Printable(name))
		}
	}
	list("Outfeed's triggers on", r.Triggered...)
	list("table", r.Tables...)
	list("view", r.Views...)
	list("function", r.Functions...)
	if r.Schema != "" {
		list("schema", r.Schema)
	}
	list("file", r.Files...)
	_, err := io.WriteString(out, text.String())
	return err
}
