package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
)

func validateCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	var listen listenHost
	cmd := &cobra.Command{
		Use:   "validate --config FILE",
		Short: "Check a configuration file, without touching a network",
		Long: `Check a configuration file, and list up to 100 errors, each with its line. It connects to
nothing, so only serve can tell whether tables and columns exist. It prints no secret. A
YAML syntax error is reported alone, since nothing after it can be trusted.

A type that differs from a tracked one only in case would match no event. That is an error
in the from of a sink that reads this feed, and a warning in a token or in retention. A
tracked table's name in place of its type is a warning.`,
		Args: noArgs,
		RunE: func(*cobra.Command, []string) error {
			if database.config.value == "" {
				return usageError("name the file with --config or OUTFEED_CONFIG")
			}
			file, warnings, err := database.load(listen.defaults()...)
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				fmt.Fprintln(a.Stderr, terminal.Printable(warning.String()))
			}
			if err := errors.Join(checkTLS("grpc", file.GRPC.Listener, a.log), checkTLS("http", file.HTTP, a.log)); err != nil {
				return err
			}
			_, err = fmt.Fprintf(a.Stdout, "%s is valid\n", terminal.Printable(database.config.value))
			return err
		},
	}
	database.add(cmd)
	listen.add(cmd)
	return cmd
}

// checkTLS reads a listener's certificates, which loading the configuration
// does not: a maintenance command need not be able to read the server's key.
func checkTLS(key string, listener config.Listener, log *slog.Logger) error {
	if listener.TLS == nil {
		return nil
	}
	if _, err := listener.TLS.Config(log); err != nil {
		return fmt.Errorf("%s.tls: %w", key, err)
	}
	return nil
}

func configSchemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "config-schema",
		Short: "Print the JSON Schema of the configuration file",
		Long: `Print the JSON Schema of the configuration file. An editor with the YAML language server finds
it through a first line of "# yaml-language-server: $schema=outfeed.schema.json".`,
		Args: noArgs,
		RunE: func(*cobra.Command, []string) error {
			schema, err := config.Schema(a.Kinds)
			if err != nil {
				return err
			}
			out := json.NewEncoder(a.Stdout)
			out.SetIndent("", "  ")
			return out.Encode(schema)
		},
	}
}
