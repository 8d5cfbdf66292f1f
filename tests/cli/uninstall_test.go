package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// schemaDump leaves out SQLite's own table of sequences, which only a VACUUM removes.
func schemaDump(t *testing.T, database string) string {
	t.Helper()
	if dburl.IsPostgres(database) {
		dump := dbtest.Tool(t, "pg_dump", "--schema-only", "--dbname", database)
		return regexp.MustCompile(`(?m)^\\(un)?restrict .*`).ReplaceAllString(dump, "")
	}
	var statements []string
	const query = `select sql from sqlite_master where sql is not null and name <> 'sqlite_sequence' order by name`
	feedkit.Must(t, dbtest.Open(t, database).Raw(query).Scan(&statements).Error)
	return strings.Join(statements, "\n")
}

func expectSchema(t *testing.T, database, want string) {
	t.Helper()
	if got := schemaDump(t, database); got != want {
		t.Fatalf("the schema is\n%.3000s\nwant\n%.3000s", got, want)
	}
}

func TestUninstallLeavesTheSchemaAsItWas(t *testing.T) {
	t.Parallel()
	for _, schema := range []string{"outfeed", "feed2"} {
		t.Run(schema, func(t *testing.T) {
			dbtest.EachURL(t, func(t *testing.T, database string) {
				db := dbtest.Open(t, database)
				dbtest.Exec(t, db, `create table users (id int primary key)`, `insert into users values (1)`)
				if db.Name() == "postgres" {
					dbtest.Exec(t, db, `create table logs (id int primary key) partition by range (id)`, `create table logs_1 partition of logs default`)
				}
				before := schemaDump(t, database)
				s := startServe(t, "--db", database, "--schema", schema, "--track", "*")
				s.WaitFor("finished a backfill")
				s.Stop()
				feedkit.Must(t, migrations.Consumer.Apply(t.Context(), db, schema))
				feedkit.Must(t, migrations.Sources.Apply(t.Context(), db, schema))
				installed := schemaDump(t, database)

				command := []string{"uninstall", "--db", database, "--schema", schema}
				runOutfeed(t, command...).expect(t, 2, "triggers on", "users", "checkpoints", "source_keys", "feed_version", "--yes")
				expectSchema(t, database, installed)
				runOutfeed(t, append(command, "--yes")...).expect(t, 0, "checkpoints")
				expectSchema(t, database, before)
				dbtest.Exec(t, db, `insert into users values (2)`)
				if left, _ := filepath.Glob(database + "-[of]*"); len(left) > 0 {
					t.Errorf("the files %q are left", left)
				}
				runOutfeed(t, append(command, "--yes")...).expect(t, 0, "found nothing")
			})
		})
	}
}

func TestUninstallDropsNothingOfTheUsers(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		name := func(sql string) string { return sql }
		dependents := []string{
			`create view my_view as select id from outfeed.events`,
			`create table my_table (event bigint references outfeed.events (id))`,
		}
		drops := []string{`drop view my_view`, `drop table my_table`}
		if db.Name() == "postgres" {
			dependents = append(dependents, `create function my_code() returns void language plpgsql as $$ begin delete from outfeed.pending; end $$`)
			drops = append(drops, `drop function my_code`)
		} else {
			name = func(sql string) string { return strings.ReplaceAll(sql, "outfeed.", "outfeed_") }
			dependents = append(dependents, `create trigger my_code after insert on users begin delete from outfeed.events; end`)
			drops = append(drops, `drop trigger my_code`)
		}
		dbtest.Exec(t, db, `create table users (id int primary key)`)
		startServe(t, "--db", database, "--schema", "outfeed_2", "--track", "users").Stop()
		if db.Name() == "postgres" {
			dbtest.Exec(t, db, `create schema outfeed`, `create function outfeed.try_cast(mine int) returns int language sql return 1`)
		}
		dbtest.Exec(t, db, name(`create table outfeed.checkpoints (mine int)`))
		before := schemaDump(t, database)

		startServe(t, "--db", database, "--track", "users").Stop()
		for _, statement := range dependents {
			dbtest.Exec(t, db, name(statement))
		}
		installed := schemaDump(t, database)
		runOutfeed(t, "uninstall", "--db", database, "--yes").expect(t, exitFailure, "nothing was removed", "my_view", "my_table", "my_code")
		expectSchema(t, database, installed)

		dbtest.Exec(t, db, drops...)
		runOutfeed(t, "uninstall", "--db", database, "--yes").expect(t, 0)
		expectSchema(t, database, before)
		if _, err := os.Stat(database + "-outfeed_2-head"); err != nil && db.Name() != "postgres" {
			t.Errorf("the other feed has lost its file: %v", err)
		}
		runOutfeed(t, "uninstall", "--db", database, "--yes").expect(t, 0, "found nothing")
		expectSchema(t, database, before)
	})
}

func TestUninstallWaitsForABusyTable(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, `create table busy (id int primary key)`, `create table idle (id int primary key)`)
	before := schemaDump(t, database)
	startServe(t, "--db", database, "--track", "*").Stop()
	tx := db.Begin()
	defer tx.Rollback()
	dbtest.Exec(t, tx, `insert into busy values (1)`)

	done := make(chan outcome, 1)
	go func() { done <- runOutfeed(t, "uninstall", "--db", database, "--yes") }()
	testkit.Eventually(t, "the idle table to lose its triggers", func() bool {
		var count int
		feedkit.Must(t, db.Raw(`select count(*) from pg_trigger where tgrelid = 'idle'::regclass`).Scan(&count).Error)
		return count == 0
	})
	feedkit.Must(t, tx.Commit().Error)
	(<-done).expect(t, 0, "waiting for transactions")
	expectSchema(t, database, before)
}
