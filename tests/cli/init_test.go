package cli_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestOutputOfInitServesAsItIs(t *testing.T) {
	t.Parallel()
	names := []string{
		"User", "null", "007", "*", "a.b", "a: b # c", "${env:HOME}", "$${x", `q"u'o\te`, "two\nlines\t\x1b[1m", "é😀\u2028\u0085\ufeff\U000e0001", " [a], {b} ", "~", "<<",
	}
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		pool, err := db.DB()
		feedkit.Must(t, err)
		want := map[string][]string{}
		for _, name := range names {
			_, err := pool.Exec(fmt.Sprintf(`create table %[1]s (id int primary key, %[1]s text, %[2]s text)`, sqldb.Quote(name), sqldb.Quote(name+"\npassword")))
			feedkit.Must(t, err)
			want[name] = []string{"id", name}
		}
		dbtest.Exec(t, db, "create table \"no\nkey\" (line text)", `create table logins (token text primary key, who text)`)
		if db.Name() == "postgres" {
			dbtest.Exec(t, db, `create schema hr`, `create table hr."User" (id int primary key, "User" text)`)
		}
		before := schemaDump(t, database)
		written := runOutfeed(t, "init", "--db", database).expect(t, 0, "no primary key", "logins is left out", "named like secrets").stdout
		expectSchema(t, database, before)
		file := configFile(t, written)
		runOutfeed(t, "validate", "--config", file).expect(t, 0)
		startServe(t, "--config", file).Stop()

		tracked, err := feedkit.Open(t, db, feed.Config{}).Tracked(t.Context())
		feedkit.Must(t, err)
		for _, got := range tracked {
			name := strings.TrimPrefix(strings.TrimPrefix(got.TableName, "public."), "hr.")
			if !slices.Equal(got.Columns, want[name]) {
				t.Errorf("table %q has the columns %q", name, got.Columns)
			}
		}
		if count := map[string]int{"sqlite": len(names), "postgres": len(names) + 1}[db.Name()]; len(tracked) != count {
			t.Errorf("%d tables are tracked, want %d:\n%s", len(tracked), count, written)
		}
		if again := runOutfeed(t, "init", "--db", database).stdout; again != written {
			t.Errorf("with Outfeed's tables there, init writes\n%s", again)
		}
	})
}

func TestInitOfAnEmptyOrAHugeDatabaseValidates(t *testing.T) {
	t.Parallel()
	database := dbtest.SQLitePath(t)
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, `create view nothing_to_track as select 1`)
	validates := func(want string) {
		t.Helper()
		written := runOutfeed(t, "init", "--db", database).expect(t, 0, want).stdout
		runOutfeed(t, "validate", "--config", configFile(t, written)).expect(t, 0)
	}
	validates("no table to track")
	columns := "id int primary key"
	for n := range 20 {
		columns += fmt.Sprintf(", c%d%s", n, strings.Repeat("x", 60_000))
	}
	dbtest.Exec(t, db, "create table wide ("+columns+")")
	validates(`- table: "*"`)
}

func TestDryRunShowsTheTriggers(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		dbtest.Exec(t, db, `create table users (id int primary key, name text, notes text)`, `create table logs (line text)`)
		if db.Name() == "postgres" {
			dbtest.Exec(t, db, `create table orders (id int primary key, total int) partition by range (id)`, `create table orders_1 partition of orders default`)
		} else {
			dbtest.Exec(t, db, `create table orders (id int primary key, total int)`)
		}
		file := configFile(t, "database: "+strconv.Quote(database)+`
track:
  - { type: user, table: users, columns: [id, name], history: true }
  - { table: "*" }`)
		dryRun := []string{"migrate", "--config", file, "--dry-run", "--triggers"}
		before := schemaDump(t, database)
		script := runOutfeed(t, dryRun...).expect(t, 0, `Type "user"`, `Type "orders"`, "no primary key").stdout
		expectSchema(t, database, before)
		if strings.Contains(script, `Type "users"`) {
			t.Error("the pattern takes a table that is tracked by name")
		}

		// What a DBA has read is what the command installs.
		pool, err := db.DB()
		feedkit.Must(t, err)
		_, err = pool.Exec(script)
		feedkit.Must(t, err)
		dbtest.Exec(t, db, `insert into orders values (1, 2)`)
		withoutPartitions := func(dump string) string { return knownPartitions.ReplaceAllString(dump, "") }
		shown := withoutPartitions(schemaDump(t, database))
		runOutfeed(t, "migrate", "--config", file, "--triggers").expect(t, 0)
		if withoutPartitions(schemaDump(t, database)) != shown {
			t.Error("the installed triggers differ from those that were shown")
		}
		if again := runOutfeed(t, dryRun...).expect(t, 0, "triggers are up to date"); again.stdout != "" {
			t.Errorf("with all in place, it prints %s", again.stdout)
		}
		dbtest.Exec(t, db, `alter table orders add note text`)
		if changed := runOutfeed(t, dryRun...).expect(t, 0, `"note"`); strings.Contains(changed.stdout, `Type "user"`) {
			t.Errorf("it prints a type that is in order: %s", changed.stdout)
		}
	})
}

func TestDryRunShowsTheTriggersOfAWhereAndOfChanges(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		dbtest.Exec(t, db, `create table users (id int primary key, name text, age int)`)
		file := configFile(t, "database: "+strconv.Quote(database)+`
track: [{ type: user, table: users, columns: [id, name], where: age > 17, changes: true }]`)
		dryRun := []string{"migrate", "--config", file, "--dry-run", "--triggers"}
		runOutfeed(t, dryRun...).expect(t, 0, `Type "user"`)
		runOutfeed(t, "migrate", "--config", file).expect(t, 0)
		before := schemaDump(t, database)
		script := runOutfeed(t, dryRun...).expect(t, 0, "> 17").stdout
		expectSchema(t, database, before)

		pool, err := db.DB()
		feedkit.Must(t, err)
		_, err = pool.Exec(script)
		feedkit.Must(t, err)
		shown := schemaDump(t, database)
		runOutfeed(t, "migrate", "--config", file, "--triggers").expect(t, 0)
		expectSchema(t, database, shown)
		runOutfeed(t, dryRun...).expect(t, 0, "triggers are up to date")
	})
}

var knownPartitions = regexp.MustCompile(`'\{[0-9, ]*\}'::oid\[\]`)
