package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// awaitStatus returns the first status that passes the test, with its exit code.
func awaitStatus(t *testing.T, database, what string, test func(api.Status) bool) (s api.Status, code int) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		o := runOutfeed(t, "status", "--db", database, "--json")
		s, code = api.Status{}, o.code
		return json.Unmarshal([]byte(o.stdout), &s) == nil && test(s)
	})
	return s, code
}

func TestStatusWithoutAServer(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	show := func(args ...string) outcome {
		return runOutfeed(t, append([]string{"status", "--db", database}, args...)...)
	}
	show().expect(t, exitFailure, "no current feed")
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, `create table rooms (id int primary key, name text)`, `insert into rooms values (1, 'a'), (2, 'b')`)
	s := startServe(t, "--db", database, "--track", "rooms")
	awaitStatus(t, database, "the backfill", func(s api.Status) bool { return len(s.Types) == 1 && s.Types[0].Backfill == "finished" })
	s.Stop()
	show().expect(t, 0, "ok", "public.rooms", "finished, 2 rows")

	dbtest.Exec(t, db, `insert into rooms values (3, 'c')`)
	show("--max-wait", "1h").expect(t, 0, "1 event")
	show("--max-wait", "0s").expect(t, 4, "1 event without an id") // so the last call did not number it

	f := feedkit.Open(t, db, feed.Config{})
	stop := feedkit.Run(t, f)
	feedkit.Must(t, f.Append(db, feed.Event{EntityType: "\x1b[2J\tx", EntityID: "1", Type: "a"}))
	a, err := host.NewReporter(t.Context(), f, feed.Identity{Name: "slow\n\x1b[31m"})
	feedkit.Must(t, err)
	a.Report(host.Progress{Checkpoint: 1, Subscribed: true, Error: "was\r\n\u202e\u009bdown"})
	awaitStatus(t, database, "the report", func(s api.Status) bool { return len(s.Consumers) == 1 && s.Consumers[0].Lag.Events == 3 })
	show("--max-lag", "1h").expect(t, 0)
	for _, o := range []outcome{show("--max-lag", "0s").expect(t, 3, `slow\n\x1b[31m is behind by 3 events`, `was\r\n`), show("--json")} {
		if strings.ContainsAny(o.stdout, "\x1b\r\t\u202e\u009b") {
			t.Errorf("the output steers the terminal: %q", o.stdout)
		}
	}
	runOutfeed(t, "forget", "--db", database, "slow\n\x1b[31m").expect(t, exitFailure, "is running")
	stop()
	show().expect(t, 3, "is disconnected")
	runOutfeed(t, "forget", "--db", database, "other").expect(t, exitFailure, "no such consumer")
	runOutfeed(t, "forget", "--db", database, "slow\n\x1b[31m").expect(t, 0)
	show().expect(t, 0)

	dbtest.Exec(t, db, `alter table rooms disable trigger user`)
	show().expect(t, 4, "may miss changes")
}
