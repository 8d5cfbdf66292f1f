package cli_test

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// expectEvents reads a server's feed from its start. Each want is "type entityType/entityId@tenant".
func expectEvents(t *testing.T, s served, want ...string) {
	t.Helper()
	stream := subscribeAll(t, feedkit.Dial(t, s.grpc))
	for _, want := range want {
		e, err := stream.Recv()
		feedkit.Must(t, err)
		if got := e.EventType + " " + e.EntityType + "/" + e.EntityId + "@" + e.TenantId; got != want {
			t.Fatalf("event %d is %q, want %q", e.Id, got, want)
		}
	}
}

func TestAnExistingTableGetsAFeedInOneLine(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		dbtest.Exec(t, db, "create table users (id int primary key, name text)", "insert into users values (1, 'Ada')")
		s := startServe(t, "--db", database, "--track", "users")
		expectEvents(t, s, "snapshot users/1@")
		dbtest.Exec(t, db, "update users set name = 'Grace'")
		expectEvents(t, s, "snapshot users/1@", "updated users/1@")
		s.Stop()

		dbtest.Exec(t, db, "alter table users add column password text default 'hunter2'")
		s = startServe(t, "--db", database, "--track", "users")
		if got := runOutfeed(t, "get", "1", "--addr", s.grpc).expect(t, 0, `"name": "Grace"`); strings.Contains(got.stdout, "hunter2") {
			t.Errorf("a restart published a new column: %s", got.stdout)
		}

		runOutfeed(t, "untrack", "users", "--db", database).expect(t, 0)
		runOutfeed(t, "untrack", "users", "--db", database).expect(t, exitFailure, "users")
		dbtest.Exec(t, db, "delete from users")
		appendEvents(t, database, paidOrder)
		expectEvents(t, s, "snapshot users/1@", "updated users/1@", "paid order/42@acme")
	})
}

func TestALostTableDoesNotTakeTheFeedDown(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		db := dbtest.Open(t, database)
		dbtest.Exec(t, db, "create table users (id int primary key, org text, gone int)", "create table notes (id int primary key)",
			"insert into users values (1, 'acme', null)")
		file := configFile(t, `
track:
  - { type: user, table: users, columns: [id], tenant: org, soft_delete: gone, backfill: false }
  - { type: note, table: notes, columns: [id] }`)
		startServe(t, "--db", database, "--config", file).Stop()

		for want, track := range map[string]string{"nmae": "users:type=user:columns=nmae", "missing": "missing"} {
			finished(launchServe(t, "--db", database, "--track", track).Process).expect(t, exitFailure, want)
		}
		dbtest.Exec(t, db, "drop table notes", "update users set gone = 1")
		s := startServe(t, "--db", database, "--config", file)
		s.WaitFor("serving without a tracked table")
		expectEvents(t, s, "deleted user/1@acme")
	})
}

func TestConfiguredRetentionIsApplied(t *testing.T) {
	t.Parallel()
	database := dbtest.SQLitePath(t)
	startServe(t, "--db", database, "--config", configFile(t, "retention: [{ type: order, compact_after: 1ms }]"))
	appendEvents(t, database, paidOrder, paidOrder)
	db := dbtest.Open(t, database)
	testkit.Eventually(t, "the older event to go", func() bool {
		var first int
		feedkit.Must(t, db.Raw("select min(id) from outfeed_events").Scan(&first).Error)
		return first == 2
	})
}

func TestMaintenanceCreatesNoDatabase(t *testing.T) {
	t.Parallel()
	runOutfeed(t, "untrack", "users").expect(t, exitFailure, "outfeed.db: no such file", "--db")
}
