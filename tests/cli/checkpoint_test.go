package cli_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestOperatingARunningConsumer(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db, producer := dbtest.Open(t, database), dbtest.Open(t, dbtest.SQLitePath(t))
		run := func(line string) outcome { return runOutfeed(t, append(strings.Fields(line), "--db", database)...) }
		run("checkpoint show").expect(t, exitFailure, "no current checkpoint tables")

		f := feedkit.Start(t, producer)
		feedkit.Must(t, f.Append(producer, feedkit.Events("order", 4)...))
		var fixed atomic.Bool
		var handled, checkpoint atomic.Int64
		sink := effectsink.New(db, 1, func(_ context.Context, e consumer.Event) error {
			if e.ID > 1 && !fixed.Load() {
				return errors.New("no\x1b[31m\tway")
			}
			handled.Add(1)
			return nil
		})
		config := consumer.Config{
			Name: "billing", DeadLetterAfter: 1, Heartbeat: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
			Observe: func(s consumer.Status) { checkpoint.Store(s.Checkpoint) },
		}
		ctx, cancel := context.WithCancel(t.Context())
		conn, done := feedkit.Serve(t, f), make(chan error)
		go func() { done <- consumer.Run(ctx, conn, config, sink) }()
		defer func() { cancel(); feedkit.Must(t, <-done) }()
		testkit.Eventually(t, "the checkpoint", func() bool { return checkpoint.Load() == 4 })

		run("checkpoint show").expect(t, 0, "CONSUMER", "billing   4")
		run("checkpoint show billing --json").expect(t, 0, `{"consumer":"billing","id":4,`, `"dead_letters":3}`)
		run("dead-letters list").expect(t, 0, `no\x1b[31m\tway`, "billing   4")
		run("dead-letters list billing --json").expect(t, 0, `"event":{"id":2,`, `"attempts":1`)
		for line, want := range map[string]string{
			"checkpoint show biling":            "no checkpoint",
			"checkpoint reset biling --after 0": "--create",
			"dead-letters list biling":          "neither",
			"dead-letters drop biling --all":    "neither",
			"dead-letters retry billing 1":      "no such dead letter",
		} {
			run(line).expect(t, exitFailure, want)
		}
		for _, line := range []string{"checkpoint reset billing", "dead-letters drop billing", "dead-letters drop billing 2 --all", "dead-letters drop billing 2 x"} {
			run(line).expect(t, exitUsage)
		}
		runOutfeed(t, "checkpoint", "rest").expect(t, exitUsage, "unknown command")

		fixed.Store(true)
		run("dead-letters drop billing 2").expect(t, 0, "dead_letters=1")
		run("dead-letters retry billing --all").expect(t, 0, "dead_letters=2")
		testkit.Eventually(t, "the retries", func() bool { return handled.Load() == 3 && run("dead-letters list --json").stdout == "" })

		run("checkpoint reset billing --after 1").expect(t, 0, "was=4 now=1")
		testkit.Eventually(t, "events 2 to 4 again", func() bool { return handled.Load() == 6 })
		run("checkpoint reset new --after 7 --create").expect(t, 0)
		run("checkpoint show new --json").expect(t, 0, `"id":7`)
	})
}
