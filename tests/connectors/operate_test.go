package connectors

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// picky is a target that rejects the events whose payload has a long "Pad", until it is mended.
type picky struct {
	// sink is the kind and config of its entry under `sinks:`.
	sink string
	// delivered lists what has taken effect, in order.
	delivered func() []delivery
	mend      func()
}

// pickyBytes is the size of a message above which a picky target rejects it.
const pickyBytes = 20_000

// operated is a running sink named "s", and the two ways in which an operator reaches it.
type operated struct {
	t       *testing.T
	to      picky
	server  replica
	config  string
	history []int
}

// runOperations replays, rewinds and handles dead letters, each from the command line and through the
// dashboard's routes.
func runOperations(t *testing.T, to picky) {
	p := newProducer(t, dbtest.PostgresURL(t))
	config := fmt.Sprintf("database: %q\nsinks: [{ id: s, dead_letters: true, %s }]", p.url, to.sink)
	o := &operated{t: t, to: to, server: p.serve("%s", config), config: testkit.WriteFile(t, "outfeed.yaml", config)}
	add := func(n, pad int) {
		payload := fmt.Appendf(nil, `{"N":%d,"Pad":%q}`, n, strings.Repeat("x", pad))
		p.add(feed.Event{EntityType: "counter", EntityID: "0", Type: "counted", Payload: payload})
	}
	for n := 1; n <= 3; n++ {
		add(n, 0)
	}
	o.expect(3, 1, 2, 3)

	o.command("sink", "replay", "s", "--after", "0", "--until", "2")
	o.expect(3, 1, 2)
	o.request(http.MethodPost, "sinks/replay?sink=s&after=1")
	o.expect(3, 2, 3)

	o.command("sink", "rewind", "s", "--after", "0")
	o.expect(3, 1, 2, 3)
	o.request(http.MethodPost, "sinks/rewind?sink=s&after=2")
	o.expect(3, 3)

	for n := 4; n <= 7; n++ {
		add(n, 2*pickyBytes)
	}
	add(8, 0)
	o.expect(8, 8)
	listed := o.command("dead-letters", "list", "s", "--json")
	shown := o.request(http.MethodGet, "dead-letters?consumer=s")
	if strings.Count(listed, "\n") != 4 || strings.Count(shown, `"attempts"`) != 4 {
		t.Fatalf("want 4 dead letters; the command lists %d, and the route shows %s", strings.Count(listed, "\n"), shown)
	}
	to.mend()
	o.command("dead-letters", "drop", "s", "4")
	o.request(http.MethodPost, "dead-letters/drop?consumer=s&id=5")
	o.command("dead-letters", "retry", "s", "6")
	o.expect(8, 6)
	o.request(http.MethodPost, "dead-letters/retry?consumer=s&all=true")
	o.expect(8, 7)
	testkit.Eventually(t, "no dead letters", func() bool {
		return !strings.Contains(o.request(http.MethodGet, "dead-letters?consumer=s"), `"attempts"`)
	})
	add(9, 0)
	o.expect(9, 9)
}

// expect waits for exactly these further deliveries, and for the checkpoint.
func (o *operated) expect(checkpoint int64, more ...int) {
	o.t.Helper()
	o.history = append(o.history, more...)
	var got []int
	testkit.Eventually(o.t, fmt.Sprint("the deliveries ", o.history), func() bool {
		got = nil
		for _, d := range o.to.delivered() {
			got = append(got, d.N)
		}
		return len(got) >= len(o.history)
	})
	if !slices.Equal(got, o.history) {
		o.t.Fatalf("delivered %v, want %v", got, o.history)
	}
	testkit.Eventually(o.t, fmt.Sprint("the checkpoint ", checkpoint), func() bool {
		var status api.Status
		feedkit.Must(o.t, json.Unmarshal([]byte(o.request(http.MethodGet, "status")), &status))
		return len(status.Sinks) == 1 && status.Sinks[0].Checkpoint == checkpoint
	})
}

func (o *operated) command(args ...string) string {
	o.t.Helper()
	return testkit.Outfeed(o.t, append(args, "--config", o.config)...).Output()
}

func (o *operated) request(method, route string) string {
	o.t.Helper()
	request, err := http.NewRequestWithContext(o.t.Context(), method, "http://"+o.server.http+"/v1/"+route, nil)
	feedkit.Must(o.t, err)
	reply, err := http.DefaultClient.Do(request)
	feedkit.Must(o.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	feedkit.Must(o.t, err)
	if reply.StatusCode != http.StatusOK {
		o.t.Fatalf("%s %s: %s %s", method, route, reply.Status, body)
	}
	return string(body)
}

// expectMistakes has `validate` read sinks, each given as its entry and the start of its one error.
func expectMistakes(t *testing.T, mistakes [][2]string) {
	t.Helper()
	file := "sinks:\n"
	for i, mistake := range mistakes {
		file += fmt.Sprintf("  - { id: s%d, %s }\n", i, mistake[0])
	}
	p := testkit.Outfeed(t, "validate", "--config", testkit.WriteFile(t, "outfeed.yaml", file))
	code := p.Wait()
	output := p.Stdout() + p.Stderr()
	for i, mistake := range mistakes {
		if want := fmt.Sprintf("sinks[%d].config.%s", i, mistake[1]); !strings.Contains(output, want) {
			t.Errorf("no %q", want)
		}
	}
	if t.Failed() || code == 0 || strings.Contains(output, "hunter2") || strings.Count(output, "sinks[") != len(mistakes) {
		t.Errorf("exit code %d:\n%s", code, output)
	}
}
