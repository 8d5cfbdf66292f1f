package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/publish"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/connector/ingest"
	"github.com/outfeed/outfeed/internal/rpcerr"
	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
)

// exitRefusedLines tells a script that every line was handled, and that some were refused.
const exitRefusedLines = 3

func publishCommand(a *app) *cobra.Command {
	var (
		client           = clientFlags{defaultAddr: ingest.DefaultBind}
		job              publish.Job
		constants, paths []string
	)
	cmd := &cobra.Command{
		Use:   "publish [FILE]",
		Short: "Send JSON lines from a file or stdin to a grpc source, each as one event",
		Long: `Send each line of a file or of stdin to a grpc source, as the JSON payload of one event, in
order. See docs/sources.md#grpc.

The input is UTF-8, or UTF-16 with a byte order mark. Blank lines and the space around a
value are dropped. One indented document, or an array of objects, is refused with the jq
command that converts it. --attr-from takes a number as it is written, and refuses a line
without the path unless --attr gives a value to fall back on.

A line that is not JSON, or is refused, is reported with its number, and the rest are sent.
A full queue is waited for, for up to a minute. It ends with "published N, refused M".

Exit codes: 3 some lines were refused, and all others are committed; with 1 and 130, stderr
gives the --from-line to continue with, and the lines that are in doubt.`,
		Example: `  outfeed publish --stream order --attr-from entity_id=id orders.jsonl
  jq -c '.[]' orders.json | outfeed publish --stream order --attr event_type=imported`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if job.Attributes, err = pairs("--attr", "NAME=VALUE", constants); err != nil {
				return err
			}
			if job.AttributePaths, err = pairs("--attr-from", "NAME=PATH", paths); err != nil {
				return err
			}
			if err := job.Validate(); err != nil {
				return usageError("%w", err)
			}
			input, size := a.Stdin, int64(-1)
			if len(args) == 1 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
					size = info.Size()
				}
				input = file
			} else if file, ok := input.(*os.File); ok && len(args) == 0 && terminal.Is(file) {
				return usageError("name a file, pipe lines in, or give - to type them")
			}
			conn, err := client.dial(a.log)
			if err != nil {
				return err
			}
			defer conn.Close()

			meter := newPublishMeter(a, size)
			job.Progress, job.Refused = meter.show, meter.refused
			done, err := job.Run(cmd.Context(), ingestv1.NewIngestClient(conn), input)
			meter.clear()
			fmt.Fprintf(a.Stdout, "published %d, refused %d\n", done.Published, done.Refused)
			switch {
			case cmd.Context().Err() != nil:
				return exitError{exitInterrupted, fmt.Errorf("interrupted%s", resumeHint(done))}
			case rpcerr.Of(err) == rpcerr.Missing:
				return fmt.Errorf("%s has no ingest service; --addr must be the bind of a source of kind grpc, not the feed's address", client.address())
			case err != nil:
				return fmt.Errorf("%w%s", client.explain(err), resumeHint(done))
			case done.Refused > 0:
				return exitError{code: exitRefusedLines}
			}
			return nil
		},
	}
	client.add(cmd)
	cmd.Flags().StringVar(&job.Stream, "stream", "", "the `NAME` of the stream, which is the events' entity type (default: the source's id)")
	cmd.Flags().StringArrayVar(&constants, "attr", nil, "an attribute of every message, as `NAME=VALUE`, such as event_type=imported")
	cmd.Flags().StringArrayVar(&paths, "attr-from", nil, "an attribute taken from each line, as `NAME=PATH`, such as entity_id=order.id")
	cmd.Flags().IntVar(&job.FromLine, "from-line", 1, "skip the lines before line `N`")
	return cmd
}

func pairs(flag, form string, given []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range given {
		name, value, _ := strings.Cut(pair, "=")
		if name == "" || value == "" {
			return nil, usageError("%s: want %s, not %q", flag, form, pair)
		} else if values[name] != "" {
			return nil, usageError("%s: %s is given twice", flag, name)
		}
		values[name] = value
	}
	return values, nil
}

func resumeHint(p publish.Progress) string {
	hint := ""
	if p.Line > 0 {
		hint = fmt.Sprintf("\nthe lines up to %d are done: continue with --from-line %d", p.Line, p.Line+1)
	}
	if p.InDoubt > p.Line {
		hint += fmt.Sprintf("\nsome of lines %d to %d may be committed; with an idempotency_key attribute, sending them again is harmless", p.Line+1, p.InDoubt)
	}
	return hint
}

// publishMeter shows progress: a bar on a terminal, and otherwise a log line now and then.
type publishMeter struct {
	app    *app
	bar    *progressbar.ProgressBar
	logged time.Time
}

func newPublishMeter(a *app, size int64) *publishMeter {
	bar := progressbar.NewOptions64(size, progressbar.OptionSetWriter(a.Stderr), progressbar.OptionSetVisibility(terminal.Is(a.Stderr)),
		progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0))
	return &publishMeter{app: a, bar: bar, logged: time.Now()}
}

func (m *publishMeter) show(p publish.Progress) {
	if terminal.Is(m.app.Stderr) {
		m.bar.Describe(fmt.Sprintf("%d published", p.Published))
		_ = m.bar.Set64(p.Bytes)
	} else if time.Since(m.logged) > 2*time.Second {
		m.logged = time.Now()
		m.app.log.Info("publishing", "line", p.Line, "published", p.Published, "refused", p.Refused)
	}
}

func (m *publishMeter) refused(line int, cause string) {
	m.clear()
	fmt.Fprintf(m.app.Stderr, "line %d: %s\n", line, terminal.Printable(cause))
}

func (m *publishMeter) clear() {
	if terminal.Is(m.app.Stderr) {
		_ = m.bar.Clear()
	}
}
