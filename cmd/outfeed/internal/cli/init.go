package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/track"
	"github.com/outfeed/outfeed/internal/dburl"
)

func initCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	cmd := &cobra.Command{
		Use:   "init --db URL",
		Short: "Print a configuration that lists a database's tables and columns",
		Long: `Print a commented configuration that lists a database's tables, with every column but those
named like secrets. It changes nothing. Read the lists, and delete what must stay private.

A table that cannot be tracked, or whose key is named like a secret, is a comment with the
reason. Tables of one name in several schemas get schema.table as their types. A database
with more columns than a file can list gets patterns.

The file holds the URL as you gave it. To keep a password out of it, give the URL in
OUTFEED_DB, and the file reads that variable.`,
		Example: `  outfeed init --db postgres://localhost/app > outfeed.yaml`,
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if database.db.value == "" {
				return usageError("name the database with --db or OUTFEED_DB")
			}
			file, db, err := database.open()
			if err != nil {
				return err
			}
			defer func() { _ = dburl.Close(db) }()
			draft := config.Draft{Database: file.Database, Schema: file.Schema}
			draft.Tables, err = track.Survey(cmd.Context(), db, file.Schema)
			if err != nil {
				return fmt.Errorf("%s: %w", dburl.Redact(file.Database), err)
			}
			switch {
			case !dburl.IsPostgres(file.Database):
				draft.Database, err = filepath.Abs(file.Database)
			case !strings.HasPrefix(database.db.origin, "-"):
				draft.DatabaseVariable = database.db.origin
			case dburl.Redact(file.Database) != file.Database:
				a.log.Warn("the configuration holds the whole URL; to keep a password out of it, give the URL in OUTFEED_DB")
			}
			if err != nil {
				return err
			}
			_, err = io.WriteString(a.Stdout, draft.String())
			return err
		},
	}
	database.db.add(cmd.Flags(), "db", "a postgres:// `URL`, or the path of a SQLite file")
	database.schema.add(cmd.Flags(), "schema", "the `NAME` of the schema for Outfeed's tables (default outfeed)")
	return cmd
}
