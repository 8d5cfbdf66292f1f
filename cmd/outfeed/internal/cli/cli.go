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
)

// Exit codes that all commands share. A command's own begin at 3.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// app is what every command works with. Data goes to stdout; logs and progress
// go to stderr.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// log is set by the time a command runs.
	log *slog.Logger
}

var commands []func(*app) *cobra.Command

// addCommand adds a command to the program. Call it from an init function.
func addCommand(build func(*app) *cobra.Command) { commands = append(commands, build) }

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
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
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
		fmt.Fprintln(stderr, printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
	if code == exitUsage {
		fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	return code
}

func (a *app) rootCommand() *cobra.Command {
	var level, format setting
	root := &cobra.Command{
		Use:           "outfeed",
		Short:         "Publish a database's changes to other services, with no broker",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			// cobra would check these later, when a failure is no longer known to be one of usage.
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			a.log, err = newLogger(a.stderr, level, format)
			return err
		},
	}
	level.add(root.PersistentFlags(), "log-level", "the least `LEVEL` to log: debug, info (default), warn or error")
	format.add(root.PersistentFlags(), "log-format", "the `FORMAT` of logs: text (default) or json")
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	for _, build := range commands {
		root.AddCommand(build(a))
	}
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
