package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// sourceExample returns the one YAML block of a page under docs/ that holds marker.
func sourceExample(t testing.TB, page, marker string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", page))
	feedkit.Must(t, err)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], marker) {
			return block[1]
		}
	}
	t.Fatalf("%s has no example with %q", page, marker)
	return ""
}

// feedReader returns a function that reads all of a feed's events.
func feedReader(t testing.TB, database string) func() []feed.Event {
	f := feedkit.Open(t, dbtest.Open(t, database), feed.Config{Attach: true})
	return func() []feed.Event {
		t.Helper()
		events, _, err := feedkit.Replay(t.Context(), f, feed.Subscription{})
		feedkit.Must(t, err)
		return events
	}
}

// ingestServer is `outfeed serve` with a grpc source.
type ingestServer struct {
	served
	addr   string
	events func() []feed.Event
}

// startIngest takes further keys of the source's config, each followed by a comma.
func startIngest(t testing.TB, database, keys string) ingestServer {
	t.Helper()
	addr := testkit.FreeAddr(t)
	s := startServe(t, "--db", database, "--config", configFile(t, `sources: [{id: in, kind: grpc, config: {`+keys+` bind: "`+addr+`"}}]`))
	return ingestServer{s, addr, feedReader(t, database)}
}
