// Package cli holds the commands of outfeed. To add one, write a function like [versionCommand] in a file
// of its own, and list it in [app.commands]. `make generate` writes docs/cli.md from their help.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/connector"
)

// Exit codes that all commands share. A command's own begin at 3.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// Program is the outfeed command.
type Program struct {
	// Kinds are the sources and sinks that a configuration may name.
	Kinds []connector.Kind
	// Release is the version, if the build gave one.
	Release string
	// Data goes to Stdout; logs and progress go to Stderr.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// app is what every command works with.
type app struct {
	Program
	// log is set by the time a command runs.
	log *slog.Logger
}

// commands lists them all. Making one opens and starts nothing, so their help can be read from them.
func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		backfillCommand(a),
		checkpointCommand(a),
		configSchemaCommand(a),
		deadLettersCommand(a),
		demoCommand(a),
		eraseCommand(a),
		forgetCommand(a),
		getCommand(a),
		initCommand(a),
		migrateCommand(a),
		mirrorCommand(a),
		newEpochCommand(a),
		pruneCommand(a),
		publishCommand(a),
		replayCommand(a),
		serveCommand(a),
		sinkCommand(a),
		statusCommand(a),
		tailCommand(a),
		uninstallCommand(a),
		untrackCommand(a),
		validateCommand(a),
		verifyCommand(a),
		versionCommand(a),
	}
}

// commandGroup is a command that only holds others. On its own, cobra would answer a mistyped one with success.
func commandGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	group.AddCommand(commands...)
	return group
}

// exitError ends the program with a chosen code. With a nil err, silently.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// usageError is a mistake on the command line.
func usageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// Run runs a command line, without the program's name, and returns its exit code.
func (p Program) Run(ctx context.Context, args []string) int {
	a := &app{Program: p}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // for nil, cobra would read os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code := exitFailure
	if exit, ok := errors.AsType[exitError](err); ok {
		code = exit.code
	} else if a.log == nil { // the command line was not understood
		code = exitUsage
	} else if ctx.Err() != nil {
		code, err = exitInterrupted, errors.New("interrupted")
	}
	message := strings.TrimRight(err.Error(), "\n")
	if _, located := errors.AsType[config.Problems](err); !located && message != "" {
		message = "outfeed: " + message
	}
	for line := range strings.Lines(message) {
		fmt.Fprintln(p.Stderr, terminal.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
	if code == exitUsage {
		fmt.Fprintf(p.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	return code
}

// Command returns the tree of commands, for reading their help.
func (p Program) Command() *cobra.Command {
	return (&app{Program: p}).rootCommand()
}

func (a *app) rootCommand() *cobra.Command {
	var level, format setting
	root := &cobra.Command{
		Use:   "outfeed",
		Short: "Publish a database's changes to other services, with no broker",
		Long: `Outfeed publishes a database's changes to other services, with no broker.

Data goes to stdout, and logs and progress to stderr. Control characters in users' text are
printed as escapes.

A flag wins over its variable, which wins over the configuration file. An empty variable
counts as unset, and an empty flag is an error. Other users of a machine can see a command
line, so give passwords and tokens by variable.

Exit codes: 0 success, or serve was asked to stop; 1 failure; 2 a mistake on the command
line; 130 interrupted. Codes from 3 up are answers, which each command describes.`,
		Version:       a.version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			// cobra would check these later, when a failure is no longer known to be one of usage.
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			a.log, err = newLogger(a.Stderr, level, format)
			return err
		},
	}
	level.add(root.PersistentFlags(), "log-level", "the least `LEVEL` to log: debug, info (default), warn or error")
	format.add(root.PersistentFlags(), "log-format", "the `FORMAT` of logs: text (default) or json")
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.AddCommand(a.commands()...)
	return root
}

func newLogger(w io.Writer, level, format setting) (*slog.Logger, error) {
	var least slog.Level
	if least.UnmarshalText([]byte(cmp.Or(level.value, "info"))) != nil {
		return nil, fmt.Errorf("%s: want debug, info, warn or error", level.origin)
	}
	switch options := (&slog.HandlerOptions{Level: least}); format.value {
	case "", "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("%s: want text or json", format.origin)
}

// noArgs is cobra.NoArgs without the quotation, which may be a URL with a password.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, such as --config FILE", cmd.Name())
	}
	return nil
}
