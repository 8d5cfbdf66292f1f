package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/status"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestEraseWaitsForWhoeverHasNotPassedIt(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Start(t, db)
	feedkit.Must(t, f.Append(db, feedkit.Events("user", 1)...))
	reporter, err := host.NewReporter(t.Context(), f, feed.Identity{Name: "mail"})
	feedkit.Must(t, err)
	testkit.Eventually(t, "the consumer to be known", func() bool {
		all, _ := f.Consumers(t.Context())
		return len(all) == 1
	})
	_, err = f.Erase(t.Context(), feed.Filter{Types: []string{"user"}, Entities: []string{"1"}})
	feedkit.Must(t, err)

	var out strings.Builder
	err = awaitReceipts(t.Context(), &out, f, time.Nanosecond)
	if err == nil || !strings.Contains(err.Error(), `"mail"`) || out.String() != "Waiting for: \"mail\"\n" {
		t.Fatalf("printed %q, and returned %v", out.String(), err)
	}
	s, err := api.ReadStatus(t.Context(), f, nil, status.DefaultLimits)
	feedkit.Must(t, err)
	feedkit.Must(t, printStatus(&out, s))
	if _, rest, _ := strings.Cut(out.String(), "YET TO PASS AN ERASURE"); !strings.Contains(rest, "mail") {
		t.Errorf("the status is:\n%s", out.String())
	}
	reporter.Report(host.Progress{Checkpoint: 2})
	feedkit.Must(t, awaitReceipts(t.Context(), &out, f, testkit.Patience))
}
