package cli_test

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestAStoredTypeKeepsItsColumnsAndItsTable(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		dbtest.Exec(t, db, "create table users (id int primary key, name text)", "insert into users values (1, 'Ada')", "create table staff (id int primary key)")
		s := startServe(t, "--db", database, "--track", "users:type=user")
		expectEvents(t, s, "snapshot user/1@")
		s.Stop()

		dbtest.Exec(t, db, "alter table users add column diagnosis text default 'private'", "alter table users rename to people")
		for _, name := range []string{"users", "people"} {
			s = startServe(t, "--db", database, "--track", name+":type=user")
			if got := runOutfeed(t, "get", "1", "--addr", s.grpc).expect(t, 0, `"name": "Ada"`); strings.Contains(got.stdout, "private") {
				t.Errorf("tracking %s published a new column: %s", name, got.stdout)
			}
			s.Stop()
		}
		finished(launchServe(t, "--db", database, "--track", "staff:type=user").Process).expect(t, exitFailure, "outfeed untrack user")
	})
}

func TestStatusShowsReplicasThatDisagree(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	dbtest.Exec(t, dbtest.Open(t, database), "create table points (id int primary key, x int, y int)")
	startServe(t, "--db", database, "--track", "points:columns=id,x")
	startServe(t, "--db", database, "--track", "points:columns=id,x,y")
	testkit.Eventually(t, "the disagreement", func() bool {
		return strings.Contains(runOutfeed(t, "status", "--db", database).stdout, `["id" "x" "y"] holds`)
	})
}
