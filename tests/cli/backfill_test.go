package cli_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestBackfillCommand(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		f := feedkit.Open(t, db, feed.Config{})
		runOutfeed(t, "backfill", "--db", database).expect(t, exitFailure, "no table is tracked")

		for name, rows := range map[string]int{"ants": 2, "bees": 1200} {
			dbtest.Exec(t, db, "create table "+name+" (id int primary key, name text)", fmt.Sprintf(
				"insert into %s (id) with recursive n (i) as (select 1 union all select i + 1 from n where i < %d) select i from n", name, rows))
			feedkit.Must(t, f.Track(t.Context(), name, feed.Table{Type: name, Columns: []string{"name"}, NoBackfill: true}))
		}
		expectHead := func(want int64) {
			t.Helper()
			if d, err := f.Describe(t.Context()); err != nil || d.Head != want {
				t.Fatalf("the head is %d (%v), want %d", d.Head, err, want)
			}
		}
		runOutfeed(t, "backfill", "--db", database, "ants", "wasps").expect(t, exitUsage, "argument 2", `"bees"`)
		expectHead(0)

		startServe(t, "--db", database)
		if o := runOutfeed(t, "backfill", "--db", database).expect(t, 0); o.stdout != "ants: 2 rows\nbees: 1200 rows\n" || o.stderr != "" {
			t.Errorf("it printed %q and %q", o.stdout, o.stderr)
		}
		expectHead(1202)

		line := fmt.Sprintf("'%s' backfill --db '%s' bees", testkit.Binary(t), database)
		finished(testkit.Start(t, exec.Command("script", "-qec", line, "/dev/null"))).expect(t, 0, "/1200", "bees: 1200 rows")
		expectHead(2402)

		dbtest.Exec(t, db, "alter table ants drop column name")
		if o := runOutfeed(t, "backfill", "--db", database).expect(t, exitFailure, `no column "name"`); !strings.Contains(o.stdout, "bees: 1200") {
			t.Errorf("one broken type stopped the other: %q", o.stdout)
		}
	})
}
