package cli_test

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestServeTracksAPattern(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		dbtest.Exec(t, db, `create table users (id int primary key, name text, notes text, password text)`,
			`create table orders (id int primary key, total int)`, `create table logs (line text)`,
			`insert into users values (1, 'Ada', 'hush', 'hush')`)
		s := startServe(t, "--db", database, "--track", "public.*:exclude=users.notes", "--track", "orders:type=order:columns=id", "--track", "shop.*")
		s.WaitFor("finished a backfill")
		if got := runOutfeed(t, "get", "1", "--addr", s.grpc).expect(t, 0, `"name": "Ada"`); strings.Contains(got.stdout, "hush") {
			t.Errorf("the state is %s", got.stdout)
		}
		runOutfeed(t, "status", "--db", database).expect(t, 3, "logs is skipped", "pattern shop.* matches no table")

		dbtest.Exec(t, db, `create table later (id int primary key)`)
		s.WaitFor("type=later")
		s.Stop()
		runOutfeed(t, "untrack", "public.*", "--db", database).expect(t, 0)
		got := runOutfeed(t, "status", "--json", "--db", database).expect(t, 3, `orders"`)
		if strings.Contains(got.stdout, "later") || strings.Contains(got.stdout, "skipped") {
			t.Errorf("after untrack, the status is %s", got.stdout)
		}
	})
}

func TestOptionsThatDoNotGoWithAPattern(t *testing.T) {
	t.Parallel()
	for track, want := range map[string]string{
		"*:columns=id":        "does not go with a pattern",
		"users:exclude=notes": "exclude goes with a pattern",
		"*:exclude=a,,b":      "is no name",
	} {
		runOutfeed(t, "serve", "--db", dbtest.SQLitePath(t), "--track", track).expect(t, 2, want)
	}
}
