package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/status"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// recordingKind is `kind: record`, which notes "ID TYPE" for each event but those of the entity "poison".
type recordingKind struct {
	mu   sync.Mutex
	seen []string
}

// expect waits for the next events, and forgets them.
func (r *recordingKind) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	testkit.Eventually(t, fmt.Sprint(want), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got, r.seen = append(got, r.seen...), nil
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("delivered %q, want %q", got, want)
	}
}

func (r *recordingKind) kind() connector.Kind {
	return connector.SinkKind[struct{}]{
		Name: "record",
		Open: func(_ context.Context, env connector.SinkEnv, _ struct{}) (consumer.Sink, func(), error) {
			return effectsink.New(env.DB, 1, r.handle), nil, nil
		},
	}
}

func (r *recordingKind) handle(_ context.Context, e consumer.Event) error {
	if e.EntityID == "poison" {
		return errors.New("indigestible")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, fmt.Sprint(e.ID, " ", e.Type))
	return nil
}

// outcome is how a command ended.
type outcome struct {
	code           int
	stdout, stderr string
}

// runWith runs a command in this process, as a program that has only one kind.
func runWith(ctx context.Context, kind connector.Kind, args ...string) outcome {
	var stdout, stderr testkit.Buffer
	code := Program{Kinds: []connector.Kind{kind}, Stdout: &stdout, Stderr: &stderr}.Run(ctx, args)
	return outcome{code, stdout.String(), stderr.String()}
}

func (o outcome) expect(t *testing.T, code int, texts ...string) {
	t.Helper()
	lacks := func(text string) bool { return !strings.Contains(o.stdout+o.stderr, text) }
	if o.code != code || slices.ContainsFunc(texts, lacks) {
		t.Errorf("want exit code %d and %q; got %d after\n%s%s", code, texts, o.code, o.stdout, o.stderr)
	}
}

func TestOperatingASinkFromTheCommandLine(t *testing.T) {
	r, database := &recordingKind{}, dbtest.SQLitePath(t)
	db := dbtest.Open(t, database)
	producer := feedkit.Open(t, db, feed.Config{})
	add := func(events ...feed.Event) { feedkit.Must(t, producer.Append(db, events...)) }
	file := testkit.WriteFile(t, "outfeed.yaml", fmt.Sprintf("{ database: %q, sinks: [{ id: s, kind: record }] }", database))
	run := func(args ...string) outcome { return runWith(t.Context(), r.kind(), args...) }
	operate := func(args ...string) outcome {
		return run(slices.Concat([]string{"sink"}, args, []string{"--config", file})...)
	}
	awaitStatus := func(what string, test func(status.Status) bool) (s status.Status, code int) {
		t.Helper()
		testkit.Eventually(t, what, func() bool {
			o := run("status", "--db", database, "--json")
			s, code = status.Status{}, o.code
			return json.Unmarshal([]byte(o.stdout), &s) == nil && test(s)
		})
		return s, code
	}
	serving, cancel := context.WithCancel(t.Context())
	served := make(chan outcome, 1)
	go func() {
		served <- runWith(serving, r.kind(), "serve", "--config", file, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0")
	}()
	stop := sync.OnceFunc(func() {
		cancel()
		(<-served).expect(t, 0)
	})
	t.Cleanup(stop)

	add(feedkit.Events("room", 2)...)
	r.expect(t, "1 created", "2 created")
	time.Sleep(2 * time.Millisecond) // SQLite's clock has milliseconds
	between := time.Now().Format(time.RFC3339Nano)
	time.Sleep(2 * time.Millisecond)
	add(feedkit.Events("room", 1)...)
	r.expect(t, "3 created")
	awaitStatus("the checkpoint", func(s status.Status) bool { return len(s.Sinks) == 1 && s.Sinks[0].Checkpoint == 3 })

	operate("rewind", "s", "--since", between).expect(t, 0, "was=3 now=2")
	r.expect(t, "3 created")
	add(feed.Event{EntityType: "room", EntityID: "poison", Type: "created"})
	s, code := awaitStatus("a stuck sink", func(s api.Status) bool { return len(s.Sinks) == 1 && s.Sinks[0].State == status.Stuck })
	if code != 4 || len(s.Alerts) != 1 || !strings.Contains(s.Alerts[0].Message, "indigestible") {
		t.Errorf("exit code %d, alerts %+v", code, s.Alerts)
	}
	operate("rewind", "s", "--after", "4").expect(t, exitFailure, "would never get its events from 4 to 4")
	operate("rewind", "s", "--after", "5", "--skip").expect(t, exitFailure, "beyond the head")
	operate("rewind", "s", "--after", "4", "--skip").expect(t, 0)
	if _, code := awaitStatus("health", func(s api.Status) bool { return s.Health == status.Healthy }); code != 0 {
		t.Errorf("exit code %d", code)
	}

	stop()
	run("status", "--db", database).expect(t, 3, "sink s is down", "indigestible")
	operate("replay", "s", "--after", "0", "--until", "2").expect(t, 0)
	operate("replay", "s", "--since", between, "--until", "3").expect(t, 0)
	r.expect(t, "1 created", "2 created", "3 created")
	run("checkpoint", "show", "--db", database, "--json").expect(t, 0, `"id":4`)
	operate("replay", "s", "--after", "4").expect(t, exitFailure, "the range is empty")
	operate("replay", "s").expect(t, exitUsage, "after")
	operate("replay", "s", "--since", "soon").expect(t, exitUsage, "--since")
	operate("replay", "t", "--after", "0").expect(t, exitFailure, "the configuration has s")
}

func TestAReplayFromTheCommandLineTellsWhatWasRejected(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		after  string
		code   int
		output []string
	}{
		{"0", 0, []string{"position=2 delivered=1 rejected=1", "dead letters"}},
		{"1", exitFailure, []string{"position=2 delivered=0 rejected=1", "rejected every event"}},
	} {
		t.Run("after "+c.after, func(t *testing.T) {
			t.Parallel()
			r, database := &recordingKind{}, dbtest.SQLitePath(t)
			db := dbtest.Open(t, database)
			events := feedkit.Events("room", 2)
			events[1].EntityID = "poison"
			feedkit.Must(t, feedkit.Open(t, db, feed.Config{}).Append(db, events...))
			file := testkit.WriteFile(t, "outfeed.yaml", fmt.Sprintf("{ database: %q, sinks: [{ id: s, kind: record, dead_letters: true }] }", database))
			runWith(t.Context(), r.kind(), "sink", "replay", "s", "--after", c.after, "--config", file).expect(t, c.code, c.output...)
		})
	}
}
