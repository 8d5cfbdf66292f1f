package migrations_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/feed/feedtest"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var allSets = []migrations.Set{migrations.Feed, migrations.Consumer, migrations.Sources}

func sqlite(t *testing.T, path, input string) string {
	t.Helper()
	cmd := exec.Command(testkit.Program(t, "sqlite3"), "-bail", path)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// copyOf loads a dump of a database into a new one.
func copyOf(t *testing.T, url string, rows bool) *gorm.DB {
	t.Helper()
	if dburl.IsPostgres(url) {
		target, args := dbtest.PostgresURL(t), []string{url}
		if !rows {
			args = append(args, "--schema-only")
		}
		dbtest.Psql(t, target, dbtest.Tool(t, "pg_dump", args...))
		return dbtest.Open(t, target)
	}
	target, command := dbtest.SQLitePath(t), ".dump"
	if !rows {
		command = ".schema --nosys"
	}
	sqlite(t, target, sqlite(t, url, command))
	return dbtest.Open(t, target)
}

// serveOne opens a feed, and returns it with the cursor after its only event.
func serveOne(t *testing.T, db *gorm.DB) (*feed.Feed, string) {
	t.Helper()
	f := feedkit.Open(t, db, feed.Config{})
	feedkit.Must(t, f.Append(db, feedkit.Events("order", 1)...))
	events, cursor, err := feedkit.Replay(t.Context(), f, feed.Subscription{})
	if err != nil || len(events) != 1 || events[0].ID != 1 {
		t.Fatalf("a new feed served %v, %v", feedkit.IDs(events), err)
	}
	return f, cursor
}

func expectForeign(t *testing.T, f *feed.Feed, cursor string) {
	t.Helper()
	_, _, err := feedkit.Replay(t.Context(), f, feed.Subscription{Start: feed.Start{Cursor: cursor}})
	if !errors.Is(err, feed.ErrForeignCursor) {
		t.Errorf("the other database's cursor: %v", err)
	}
}

func TestCopiesOfATemplateAreDifferentFeeds(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		feedkit.Must(t, migrations.Feed.Apply(t.Context(), dbtest.Open(t, url), ""))
		_, cursor := serveOne(t, copyOf(t, url, true))
		other, _ := serveOne(t, copyOf(t, url, true))
		expectForeign(t, other, cursor)
	})
}

func expectCurrent(t *testing.T, db *gorm.DB) {
	t.Helper()
	for _, set := range allSets {
		feedkit.Must(t, set.Apply(t.Context(), db, ""))
		if script, err := set.Pending(t.Context(), db, ""); script != "" || err != nil {
			t.Errorf("%s: still to do: %.40q, %v", set, script, err)
		}
	}
}

func TestSchemaWithoutRowsServesAsANewFeed(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		db := dbtest.Open(t, url)
		expectCurrent(t, db)
		f, cursor := serveOne(t, db)
		users := feed.Table{Type: "user", Columns: []string{"id"}}
		dbtest.Exec(t, db, "create table users (id integer primary key)")
		feedkit.Must(t, f.Track(t.Context(), "users", users))

		bare := copyOf(t, url, false)
		f, _ = serveOne(t, bare)
		expectForeign(t, f, cursor)
		expectCurrent(t, bare)

		// The dump has brought the triggers, but not the row that describes them.
		feedkit.Must(t, f.Track(t.Context(), "users", users))
		published := feedtest.Record(t, f)
		dbtest.Exec(t, bare, "insert into users values (7)")
		published.Expect("user 7 created")
	})
}

func TestReleasedSchemaWithoutRowsIsUpgraded(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		db := dbtest.Open(t, url)
		createFormatOne(t, db)
		bare := copyOf(t, url, false)
		serveOne(t, bare)
		expectCurrent(t, bare)
	})
}

func createFormatOne(t *testing.T, db *gorm.DB) {
	t.Helper()
	script := `create table outfeed_migrations (set_name text, version integer, primary key (set_name, version));
		insert into outfeed_migrations values ('feed', 3), ('consumer', 3), ('sources', 1);`
	if db.Name() == "postgres" {
		script = "create schema outfeed;" + strings.ReplaceAll(script, "outfeed_", "outfeed.")
	}
	for _, pattern := range []string{"feed/%s/000[1-3]_*", "consumer/%s/000[1-3]_*", "sources/%s/0001_*"} {
		script += readAll(t, fmt.Sprintf(pattern, db.Name()))
	}
	dbtest.Exec(t, db, script)
}

// A replica of format 1 sends these statements, and judges cursors by first_id.
func TestFormatOneReplicaGoesOnAfterTheUpgrade(t *testing.T) {
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	createFormatOne(t, db)
	number := func() []string {
		dbtest.Exec(t, db, `select outfeed.append('order', '1', 'created')`)
		return strings.Split(dbtest.Psql(t, url, `select * from outfeed.pass(0, 0, null, false)`), "|")
	}
	before := number()
	f := feedkit.Open(t, db, feed.Config{})
	if after := number(); len(after) != len(before) || after[0] != before[0] || after[1] != before[1] || after[2] != "2" {
		t.Errorf("the upgrade took the tip from %v to %v", before, after)
	}

	skip := feedkit.SkipYear(t, f, db)
	number()
	got := dbtest.Psql(t, url, `select head, (select id from outfeed.peek(2)), (select max(first_id) from outfeed.epochs) from outfeed.tip()`)
	if want := fmt.Sprintf("%[1]d|%[1]d|3\n", skip.Next); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func readAll(t *testing.T, pattern string) (text string) {
	t.Helper()
	names, err := filepath.Glob(pattern)
	feedkit.Must(t, err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		feedkit.Must(t, err)
		text += string(content)
	}
	return text
}

func TestRestoreUnderWayIsNotTakenForANewFeed(t *testing.T) {
	url, target := dbtest.PostgresURL(t), dbtest.PostgresURL(t)
	serveOne(t, dbtest.Open(t, url))
	dbtest.Psql(t, target, dbtest.Tool(t, "pg_dump", "--section=pre-data", url))
	_, err := feed.Open(t.Context(), dbtest.Open(t, target), feed.Config{})
	if err == nil || !strings.Contains(err.Error(), "is a restore running?") {
		t.Errorf("got %v", err)
	}
	dbtest.Psql(t, target, dbtest.Tool(t, "pg_dump", "--section=data", "--section=post-data", url))
}
