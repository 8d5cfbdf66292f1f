package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dburl"
)

func checkpointCommand(a *app) *cobra.Command {
	return commandGroup("checkpoint", "Show or reset the checkpoints in a consumer's database", checkpointShowCommand(a), checkpointResetCommand(a))
}

func checkpointShowCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show [CONSUMER]",
		Short: "Print how far each consumer, or one, has come",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return database.withConsumerStore(cmd.Context(), func(store *consumer.Store) error {
				checkpoints, err := store.Checkpoints(cmd.Context())
				if err != nil {
					return err
				}
				if len(args) == 1 {
					i := slices.IndexFunc(checkpoints, func(c consumer.StoredCheckpoint) bool { return c.Consumer == args[0] })
					if i < 0 {
						return noCheckpoint(args[0])
					}
					checkpoints = checkpoints[i : i+1]
				}
				letters, err := store.CountDeadLetters(cmd.Context())
				if err != nil {
					return err
				}
				return printCheckpoints(a.Stdout, checkpoints, letters, asJSON)
			})
		},
	}
	database.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each consumer")
	return cmd
}

func printCheckpoints(out io.Writer, checkpoints []consumer.StoredCheckpoint, letters map[string]int, asJSON bool) error {
	if asJSON {
		for _, c := range checkpoints {
			err := printJSONLine(out, struct {
				Consumer    string    `json:"consumer"`
				ID          int64     `json:"id"`
				MovedAt     time.Time `json:"moved_at"`
				DeadLetters int       `json:"dead_letters"`
			}{c.Consumer, c.ID, c.MovedAt, letters[c.Consumer]})
			if err != nil {
				return err
			}
		}
		return nil
	}
	table := terminal.NewTable(out)
	fmt.Fprintln(table, "CONSUMER\tID\tMOVED\tDEAD LETTERS")
	for _, c := range checkpoints {
		fmt.Fprintf(table, "%s\t%d\t%s\t%d\n", cell(c.Consumer), c.ID, c.MovedAt.Format(time.RFC3339), letters[c.Consumer])
	}
	return table.Flush()
}

func printJSONLine(out io.Writer, value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(out, terminal.PrintableJSON(string(line)))
	}
	return err
}

func checkpointResetCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var after idFlag
	var create bool
	cmd := &cobra.Command{
		Use:   "reset CONSUMER --after ID",
		Short: "Make a consumer continue after another id; a running one follows",
		Example: `  outfeed checkpoint reset billing --after 0       # handle everything again
  outfeed checkpoint reset billing --after 1042    # pass over event 1042`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return database.withConsumerStore(cmd.Context(), func(store *consumer.Store) error {
				was, err := store.Load(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				if !was.Valid && !create {
					return fmt.Errorf("%w, and --create makes one", noCheckpoint(args[0]))
				}
				if err := store.Reset(cmd.Context(), args[0], int64(after)); err != nil {
					return err
				}
				a.log.Info("reset the checkpoint", "consumer", args[0], "was", was.ID, "now", int64(after))
				return nil
			})
		},
	}
	database.add(cmd)
	cmd.Flags().Var(&after, "after", "continue after this `ID`, or with 0 from the oldest event")
	cmd.Flags().BoolVar(&create, "create", false, "allow a consumer that has no checkpoint yet")
	_ = cmd.MarkFlagRequired("after")
	return cmd
}

func noCheckpoint(name string) error {
	return fmt.Errorf("consumer %q has no checkpoint in this database; 'outfeed checkpoint show' lists those that have", name)
}

// withConsumerStore opens the checkpoints and dead letters of a database, and creates nothing.
func (f *databaseFlags) withConsumerStore(ctx context.Context, use func(*consumer.Store) error) error {
	file, db, err := f.open()
	if err != nil {
		return err
	}
	defer dburl.Close(db)
	name := dburl.Redact(file.Database)
	store, err := consumer.AttachStore(ctx, db, file.Schema)
	if errors.Is(err, consumer.ErrNoStore) {
		return fmt.Errorf("%s has no current checkpoint tables: name the consumer's database, or run 'outfeed migrate --tables consumer'", name)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return use(store)
}
