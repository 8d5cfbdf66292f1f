package cli_test

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestSecretsOfANewTypeStayPrivate(t *testing.T) {
	t.Parallel()
	database := dbtest.SQLitePath(t)
	dbtest.Exec(t, dbtest.Open(t, database), `create table staff (token text primary key, org_secret text, name text, password text, "apiKey" text)`,
		`insert into staff values ('t1', 'acme', 'Ada', 'hunter2', 'k')`)
	expectState := func(track, id string, has bool) {
		t.Helper()
		s := startServe(t, "--db", database, "--track", track)
		defer s.Stop()
		if !has {
			s.WaitFor("password,apiKey")
			expectEvents(t, s, "snapshot staff/t1@acme")
		}
		got := runOutfeed(t, "get", id, "--addr", s.grpc).expect(t, 0, `"name": "Ada"`, `"token": "t1"`, `"org_secret": "acme"`)
		if strings.Contains(got.stdout, "hunter2") != has {
			t.Errorf("with --track %s, the state is %s", track, got.stdout)
		}
	}
	expectState("staff:tenant=org_secret", "1", false)
	expectState("staff:tenant=org_secret:columns=token,org_secret,name,password", "1", true)
	expectState("staff:tenant=org_secret", "1", true)
}

func TestTriggersOutliveTheFeedsTables(t *testing.T) {
	t.Parallel()
	// dropFeed leaves two tracked tables whose writes fail.
	dropFeed := func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		dbtest.Exec(t, db, "create table users (id int primary key)", "create table notes (id int primary key)")
		startServe(t, "--db", database, "--track", "users", "--track", "notes").Stop()
		query := `select 'drop table ' || name from sqlite_master where type = 'table' and name glob 'outfeed_*'`
		if db.Name() == "postgres" {
			query = `select format('drop table outfeed.%I cascade', tablename) from pg_tables where schemaname = 'outfeed'`
		}
		var drops []string
		feedkit.Must(t, db.Raw(query).Scan(&drops).Error)
		dbtest.Exec(t, db, drops...)
		if db.Exec("insert into users values (1)").Error == nil {
			t.Fatal("the write works without the feed's tables")
		}
	}
	writes := []string{"insert into users values (1)", "insert into notes values (1)"}
	t.Run("uninstall", func(t *testing.T) {
		dbtest.EachURL(t, func(t *testing.T, database string) {
			dropFeed(t, database)
			runOutfeed(t, "uninstall", "--db", database, "--yes").expect(t, 0, "notes", "users")
			dbtest.Exec(t, dbtest.Open(t, database), writes...)
			if dump := schemaDump(t, database); strings.Contains(dump, "outfeed") {
				t.Errorf("the schema is %s", dump)
			}
		})
	})
	t.Run("untrack", func(t *testing.T) {
		dbtest.EachURL(t, func(t *testing.T, database string) {
			dropFeed(t, database)
			runOutfeed(t, "untrack", "users", "--db", database).expect(t, 0, "notes,users")
			dbtest.Exec(t, dbtest.Open(t, database), writes...)
			runOutfeed(t, "untrack", "users", "--db", database).expect(t, exitFailure)
		})
	})
	t.Run("serve", func(t *testing.T) {
		database := dbtest.SQLitePath(t)
		dropFeed(t, database)
		s := startServe(t, "--db", database, "--track", "users")
		dbtest.Exec(t, dbtest.Open(t, database), writes...)
		appendEvents(t, database, paidOrder)
		expectEvents(t, s, "created users/1@", "paid order/42@acme")
	})
}
