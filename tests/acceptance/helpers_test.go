package acceptance

import (
	"encoding/json"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var must = feedkit.Must

// server is `outfeed serve` on an address that it keeps across restarts.
type server struct {
	*testkit.Process
	addr string
	args []string
}

func serve(t *testing.T, args ...string) *server {
	t.Helper()
	s := &server{addr: testkit.FreeAddr(t), args: args}
	s.start(t)
	return s
}

func (s *server) start(t *testing.T) {
	t.Helper()
	s.Process = testkit.Outfeed(t, append([]string{"serve", "--grpc", s.addr, "--http", "127.0.0.1:0"}, s.args...)...)
	s.WaitFor("msg=serving")
}

// run returns the stdout of a command that must succeed, however long it takes.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// jsonLines decodes the whole lines of text.
func jsonLines[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(text[:strings.LastIndex(text, "\n")+1]) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		values = append(values, value)
	}
	return values
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// replayed is a line of `outfeed replay --json`.
type replayed struct {
	ID         int64
	EntityType string `json:"entity_type"`
	EntityID   string `json:"entity_id"`
	EventType  string `json:"event_type"`
}
