package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func printedIDs(t *testing.T, lines string) (ids []int64) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var e struct{ ID int64 }
		feedkit.Must(t, json.Unmarshal([]byte(line), &e))
		ids = append(ids, e.ID)
	}
	return ids
}

func TestReplayCommand(t *testing.T) {
	t.Parallel()
	database := dbtest.SQLitePath(t)
	s := startServe(t, "--db", database)
	replay := func(args ...string) outcome {
		return runOutfeed(t, append([]string{"replay", "--addr", s.grpc}, args...)...)
	}
	if empty := replay().expect(t, 0); empty.stdout+empty.stderr != "" {
		t.Errorf("an empty feed printed %+v", empty)
	}
	appendEvents(t, database, feedkit.Events("user", 10)...)
	appendEvents(t, database,
		feed.Event{EntityType: "order", EntityID: `["a",1]`, Type: "paid", TenantID: "acme", Payload: []byte("{\n\"n\": 9007199254740993}")},
		feed.Event{EntityType: "note", EntityID: "\x1b[2J\nfake row", Type: "created"})

	for args, want := range map[string][]int64{
		"":                                  feedkit.Range(1, 12),
		"--after 010":                       {11, 12},
		"--after 2 --until 4":               {3, 4},
		"--type order --type note":          {11, 12},
		"--type order,note":                 {11, 12},
		"--tenant acme":                     {11},
		`--entity ["a",1] --entity 3`:       {3, 11},
		"--since 1h --until 2":              {1, 2},
		"--since 2999-01-01":                nil,
		"--service outfeed.v1.EventService": feedkit.Range(1, 12),
	} {
		got := replay(append(strings.Fields(args), "--json")...).expect(t, 0)
		if ids := printedIDs(t, got.stdout); !slices.Equal(ids, want) || got.stderr != "" {
			t.Errorf("%s: printed %v and %q, want %v", args, ids, got.stderr, want)
		}
	}
	replay("--json", "--state", "--after", "10").expect(t, 0, `"payload":{"n":9007199254740993}`, `"state_status":"found","state":{`, `"state_status":"none"}`)
	table := replay("--state", "--after", "10").expect(t, 0, "ENTITY", "STATE", "9007199254740993", `\x1b[2J\nfake row`).stdout
	if rows := strings.Split(table, "\n"); len(rows) != 4 || strings.Index(rows[0], "TENANT") != strings.Index(rows[1], "acme") {
		t.Errorf("the table is\n%s", table)
	}

	replay("--after", "99").expect(t, exitFailure, "beyond the head")
	replay("--after", "-1").expect(t, exitUsage, "--after")
	replay("--after", "5", "--until", "4").expect(t, exitUsage, "--until")
	replay("--until", "0").expect(t, exitUsage, "--until")
	replay("--since", "01/02/2026").expect(t, exitUsage, "--since", "not a time")
	replay("--type", "").expect(t, exitUsage, "cannot be empty")

	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	feedkit.Must(t, err)
	defer full.Close()
	cmd := testkit.Command(t, "replay", "--addr", s.grpc)
	cmd.Stdout = full
	finished(testkit.Start(t, cmd)).expect(t, exitFailure, "no space left")

	// script gives the command a terminal.
	file := filepath.Join(t.TempDir(), "events")
	line := fmt.Sprintf("'%s' replay --json --addr %s > '%s'", testkit.Binary(t), s.grpc, file)
	finished(testkit.Start(t, exec.Command("script", "-qec", line, "/dev/null"))).expect(t, 0, "replaying", "/12")
	written, err := os.ReadFile(file)
	if err != nil || len(printedIDs(t, string(written))) != 12 {
		t.Errorf("beside the progress bar it wrote %q, %v", written, err)
	}
}

func TestTailFollowsAcrossARestart(t *testing.T) {
	t.Parallel()
	database := dbtest.SQLitePath(t)
	s := startServe(t, "--db", database)
	appendEvents(t, database, feedkit.Events("old", 2)...)
	now, all := testkit.Outfeed(t, "tail", "--addr", s.grpc, "--json"), testkit.Outfeed(t, "tail", "--addr", s.grpc, "--json", "--after", "0")
	misspelled := testkit.Outfeed(t, "tail", "--addr", s.grpc, "--type", "Old")
	misspelled.WaitFor(`no table or event of type \"Old\" (it has \"old\")`)
	now.WaitFor("msg=following")
	all.WaitFor(`"id":2`)
	s.Kill()
	appendEvents(t, database, feedkit.Events("new", 2)...)
	startServe(t, "--db", database, "--grpc", s.grpc)
	for first, tail := range map[int64]*testkit.Process{3: now, 1: all} {
		tail.WaitFor(`"id":4`)
		if code := tail.Stop(); code != 0 || !slices.Equal(printedIDs(t, tail.Stdout()), feedkit.Range(first, 4)) {
			t.Errorf("exit code %d after\n%s", code, tail.Stdout())
		}
	}
}

func TestReadingWithoutAServerFailsAtOnce(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"tail", "replay"} {
		if got := runOutfeed(t, name, "--addr", testkit.FreeAddr(t)).expect(t, exitFailure, "check that the server runs"); strings.Count(got.stderr, "\n") != 1 {
			t.Errorf("%s said %s", name, got.stderr)
		}
	}
}
