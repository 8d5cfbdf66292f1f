package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/consumer"
)

func deadLettersCommand(a *app) *cobra.Command {
	return commandGroup("dead-letters", "List, retry or drop the events that a consumer gave up on",
		deadLettersListCommand(a),
		letterChange{
			name: "retry", short: "Have the consumer try dead letters again, now or when it next runs", done: "marked for retry",
			one: (*consumer.Store).Retry, all: (*consumer.Store).RetryAll,
		}.command(a),
		letterChange{
			name: "drop", short: "Remove dead letters for good", done: "dropped",
			one: (*consumer.Store).Drop, all: (*consumer.Store).DropAll,
		}.command(a))
}

func deadLettersListCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list [CONSUMER]",
		Short: "Print the dead letters of all consumers, or of one",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := append(args, "")[0]
			return database.withConsumerStore(cmd.Context(), func(store *consumer.Store) error {
				if err := checkConsumer(cmd.Context(), store, name); name != "" && err != nil {
					return err
				}
				if asJSON {
					return eachLetter(cmd.Context(), store, name, func(l consumer.DeadLetter) error { return printLetterJSON(a.Stdout, l) })
				}
				table := terminal.NewTable(a.Stdout)
				fmt.Fprintln(table, "CONSUMER\tID\tTYPE\tENTITY\tEVENT\tATTEMPTS\tFAILED\tRETRY\tERROR")
				err := eachLetter(cmd.Context(), store, name, func(l consumer.DeadLetter) error {
					retry := "-"
					if l.Retry {
						retry = "waiting"
					}
					_, err := fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", cell(l.Consumer), l.Event.ID, cell(l.Event.EntityType),
						cell(l.Event.EntityID), cell(l.Event.Type), l.Attempts, l.FailedAt.Format(time.RFC3339), retry, cell(l.Error))
					return err
				})
				return errors.Join(err, table.Flush())
			})
		},
	}
	database.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each, with the whole event")
	return cmd
}

// checkConsumer tells a mistyped name from a consumer without dead letters.
func checkConsumer(ctx context.Context, store *consumer.Store, name string) error {
	if checkpoint, err := store.Load(ctx, name); err != nil || checkpoint.Valid {
		return err
	}
	if letters, err := store.CountDeadLetters(ctx); err != nil || letters[name] > 0 {
		return err
	}
	return fmt.Errorf("consumer %q has neither a checkpoint nor dead letters in this database", name)
}

func eachLetter(ctx context.Context, store *consumer.Store, name string, visit func(consumer.DeadLetter) error) error {
	for after := int64(0); ; {
		letters, err := store.DeadLetters(ctx, name, after, 100)
		if err != nil || len(letters) == 0 {
			return err
		}
		for _, letter := range letters {
			if err := visit(letter); err != nil {
				return err
			}
			after = letter.Event.ID
		}
	}
}

func printLetterJSON(out io.Writer, l consumer.DeadLetter) error {
	return printJSONLine(out, struct {
		Consumer string          `json:"consumer"`
		Event    json.RawMessage `json:"event"`
		Error    string          `json:"error"`
		Attempts int             `json:"attempts"`
		FailedAt time.Time       `json:"failed_at"`
		Retry    bool            `json:"retry"`
	}{l.Consumer, l.Event.AppendJSON(nil), l.Error, l.Attempts, l.FailedAt, l.Retry})
}

// letterChange is a command that does one thing to some or all of a consumer's dead letters.
type letterChange struct {
	name, short, done string

	one func(*consumer.Store, context.Context, string, int64) error
	all func(*consumer.Store, context.Context, string) (int64, error)
}

func (c letterChange) command(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var all bool
	cmd := &cobra.Command{
		Use:   c.name + " CONSUMER (ID... | --all)",
		Short: c.short,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || all == (len(args) > 1) {
				return usageError("name the consumer, and then either its events' ids or --all")
			}
			ctx, name, ids := cmd.Context(), args[0], make([]idFlag, len(args)-1)
			for i, text := range args[1:] {
				if err := ids[i].Set(text); err != nil {
					return usageError("%q: %v", text, err)
				}
			}
			return database.withConsumerStore(ctx, func(store *consumer.Store) (err error) {
				var changed int64
				if all {
					if err = checkConsumer(ctx, store, name); err == nil {
						changed, err = c.all(store, ctx, name)
					}
				}
				for _, id := range ids {
					failure := c.one(store, ctx, name, int64(id))
					if err = errors.Join(err, failure); failure == nil {
						changed++
					}
				}
				if changed > 0 || err == nil {
					a.log.Info(c.done, "consumer", name, "dead_letters", changed)
				}
				return err
			})
		},
	}
	database.add(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "all of the consumer's dead letters")
	return cmd
}
