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
		Args:  noArgs,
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
		Args:  noArgs,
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
