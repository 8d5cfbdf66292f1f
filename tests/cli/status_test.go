package cli_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/internal/feedkit"
	"github.com/outfeed/outfeed/internal/status"
	"github.com/outfeed/outfeed/internal/testkit"
)

// runHere runs a command in this process, which has the kinds that a test has added.
func runHere(t *testing.T, args ...string) outcome {
	var stdout, stderr testkit.Buffer
	return outcome{Run(t.Context(), args, nil, &stdout, &stderr), stdout.String(), stderr.String()}
}

// awaitStatus returns the first status that passes the test, with its exit code.
func awaitStatus(t *testing.T, database, what string, test func(api.Status) bool) (s api.Status, code int) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		o := runHere(t, "status", "--db", database, "--json")
		s, code = api.Status{}, o.code
		return json.Unmarshal([]byte(o.stdout), &s) == nil && test(s)
	})
	return s, code
}

func TestStatusWithoutAServer(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	status := func(args ...string) outcome {
		return runOutfeed(t, append([]string{"status", "--db", database}, args...)...)
	}
	status().expect(t, exitFailure, "no current feed")
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, `create table rooms (id int primary key, name text)`, `insert into rooms values (1, 'a'), (2, 'b')`)
	s := startServe(t, "--db", database, "--track", "rooms")
	awaitStatus(t, database, "the backfill", func(s api.Status) bool { return len(s.Types) == 1 && s.Types[0].Backfill == "finished" })
	s.Stop()
	status().expect(t, 0, "ok", "public.rooms", "finished, 2 rows")

	dbtest.Exec(t, db, `insert into rooms values (3, 'c')`)
	status("--max-wait", "1h").expect(t, 0, "1 event")
	status("--max-wait", "0s").expect(t, 4, "1 event without an id") // so the last call did not number it

	f := feedkit.Open(t, db, feed.Config{})
	stop := feedkit.Run(t, f)
	feedkit.Must(t, f.Append(db, feed.Event{EntityType: "\x1b[2J\tx", EntityID: "1", Type: "a"}))
	a, err := f.Attend(t.Context(), feed.Identity{Name: "slow\n\x1b[31m"})
	feedkit.Must(t, err)
	a.Report(feed.Progress{Checkpoint: 1, Subscribed: true, Error: "was\r\n\u202e\u009bdown"})
	awaitStatus(t, database, "the report", func(s api.Status) bool { return len(s.Consumers) == 1 && s.Consumers[0].Lag.Events == 3 })
	status("--max-lag", "1h").expect(t, 0)
	for _, o := range []outcome{status("--max-lag", "0s").expect(t, 3, `slow\n\x1b[31m is behind by 3 events`, `was\r\n`), status("--json")} {
		if strings.ContainsAny(o.stdout, "\x1b\r\t\u202e\u009b") {
			t.Errorf("the output steers the terminal: %q", o.stdout)
		}
	}
	runOutfeed(t, "forget", "--db", database, "slow\n\x1b[31m").expect(t, exitFailure, "is running")
	stop()
	status().expect(t, 3, "is disconnected")
	runOutfeed(t, "forget", "--db", database, "other").expect(t, exitFailure, "no such consumer")
	runOutfeed(t, "forget", "--db", database, "slow\n\x1b[31m").expect(t, 0)
	status().expect(t, 0)

	dbtest.Exec(t, db, `alter table rooms disable trigger user`)
	status().expect(t, 4, "may miss changes")
}

func TestOperatingASinkFromTheCommandLine(t *testing.T) {
	r, database := addRecordingKind(t), dbtest.SQLitePath(t)
	const sink = `{ id: s, kind: record }`
	file := configFile(t, fmt.Sprintf("{ database: %q, sinks: [%s] }", database, sink))
	operate := func(args ...string) outcome {
		return runHere(t, append(append([]string{"sink"}, args...), "--config", file)...)
	}
	k, stop := serveSink(t, database, sink)
	appendEvents(t, database, feedkit.Events("room", 2)...)
	r.expect(t, "1 created", "2 created")
	time.Sleep(2 * time.Millisecond) // SQLite's clock has milliseconds
	between := time.Now().Format(time.RFC3339Nano)
	time.Sleep(2 * time.Millisecond)
	appendEvents(t, database, feedkit.Events("room", 1)...)
	r.expect(t, "3 created")
	awaitSink(t, k, connector.Running, 3)

	operate("rewind", "s", "--since", between).expect(t, 0, "was=3 now=2")
	r.expect(t, "3 created")
	appendEvents(t, database, feed.Event{EntityType: "room", EntityID: "poison", Type: "created"})
	s, code := awaitStatus(t, database, "a stuck sink", func(s api.Status) bool { return len(s.Sinks) == 1 && s.Sinks[0].State == status.Stuck })
	if code != 4 || len(s.Alerts) != 1 || !strings.Contains(s.Alerts[0].Message, "indigestible") {
		t.Errorf("exit code %d, alerts %+v", code, s.Alerts)
	}
	operate("rewind", "s", "--after", "4").expect(t, exitFailure, "would never get its events from 4 to 4")
	operate("rewind", "s", "--after", "5", "--skip").expect(t, exitFailure, "beyond the head")
	operate("rewind", "s", "--after", "4", "--skip").expect(t, 0)
	if _, code := awaitStatus(t, database, "health", func(s api.Status) bool { return s.Health == status.Healthy }); code != 0 {
		t.Errorf("exit code %d", code)
	}

	stop()
	runHere(t, "status", "--db", database).expect(t, 3, "sink s is down", "indigestible")
	operate("replay", "s", "--after", "0", "--until", "2").expect(t, 0)
	operate("replay", "s", "--since", between, "--until", "3").expect(t, 0)
	r.expect(t, "1 created", "2 created", "3 created")
	runHere(t, "checkpoint", "show", "--db", database, "--json").expect(t, 0, `"id":4`)
	operate("replay", "s", "--after", "4").expect(t, exitFailure, "the range is empty")
	operate("replay", "s").expect(t, exitUsage, "after")
	operate("replay", "s", "--since", "soon").expect(t, exitUsage, "--since")
	operate("replay", "t", "--after", "0").expect(t, exitFailure, "the configuration has s")
}
