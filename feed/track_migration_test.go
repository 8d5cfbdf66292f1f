package feed_test

import (
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestHostDropsPublishedColumn(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		table := itemsTable()
		table.History = true
		r.exec(createItems)
		r.track("items", table)
		r.do(`insert into items (id, name) values (1, 'a')`, "created 1")
		r.do(`alter table items add column extra text`)
		r.do(`alter table items drop column secret`)
		r.expectProblem("")

		r.do(`alter table items drop column name`)
		r.expectProblem(`no column "name"`)
		if e := r.do(`insert into items (id, org) values (2, 'a')`, "created 2@a")[0]; r.postgres && e.Metadata["payload_omitted"] != "unreadable" {
			r.Errorf("the event is %+v", e)
		}
		r.do(`update items set org = 'b' where id = 2`, "deleted 2@a", "created 2@b")
		r.do(`delete from items where id = 2`, "deleted 2@b")

		table.Columns = []string{"id", "extra"}
		r.track("items", table)
		r.expectProblem("")
		r.backfill("item")
		r.expectStates(r.expect("snapshot 1"), `{"id":1,"extra":null}`)
	})
}

func TestHostMigratesWithGORM(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackUsers()
		r.ok(r.db.AutoMigrate(&capturedUser{}))
		r.ok(r.db.Migrator().AlterColumn(&capturedUser{}, "Name"))
		r.do(`insert into captured_users (id) values (1)`, "created 1")
		// On SQLite this rebuilds the table and copies the triggers, which still name the column.
		r.ok(r.db.Migrator().DropColumn(&capturedUser{}, "Name"))
		r.do(`insert into captured_users (id) values (2)`, "created 2")
		r.do(`update captured_users set org = 'a' where id = 2`, "deleted 2", "created 2@a")
		r.expectProblem(`no column "name"`)
	})
}

func TestHostRenamesThings(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.do(`insert into items (id, org, name) values (1, 'a', 'x')`, "created 1@a")
		r.do(`alter table items rename column name to title`)
		r.do(`update items set title = 'y'`, "updated 1@a")
		r.do(`alter table items rename to things`)
		r.do(`update things set title = 'z'`, "updated 1@a")
		r.expectProblem("")

		// A new table takes the name, and the triggers move to it.
		r.exec(createItems)
		r.expectProblem("has gone")
		r.track("items", itemsTable())
		r.do(`update things set title = 'old'`)
		r.backfill("item")
		r.expect("deleted 1@a")
	})
}

func TestLostTriggersAreReportedAndRepaired(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.do(`insert into items (id) values (1), (2)`, "created 1", "created 2")
		r.exec(`create table copy as select * from items`, `drop table items`, createItems, `insert into items select * from copy where id = 2`)
		r.expectProblem("has gone")
		r.run()
		testkit.Eventually(r, "the log", func() bool { return r.hasLogged("a tracked table has a problem") })
		if err := r.feed.Backfill(r.Context(), "item", nil); err == nil {
			r.Fatal("a backfill ran without triggers")
		}
		r.ok(r.feed.Append(r.db, feed.Event{EntityType: "order", EntityID: "7", Type: "paid"}))
		r.expectStates(r.expect("paid 7"), "none")

		r.track("items", itemsTable())
		if !r.hasLogged("put back lost triggers") {
			r.Error("the repair was not logged")
		}
		r.awaitBackfill()
		r.expect("deleted 1", "snapshot 2")
		r.expectProblem("")
		r.do(`delete from items`, "deleted 2")
	})
}

func TestRepairWithoutBackfillStaysAProblem(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		table := itemsTable()
		table.NoBackfill = true
		r.exec(createItems)
		r.track("items", table)
		r.exec(`drop table items`, createItems, `insert into items (id) values (1)`)
		r.track("items", table)
		r.expectProblem("run a backfill")
		r.backfill("item")
		r.expect("snapshot 1")
		r.expectProblem("")
	})
}

// The host's trigger sorts first by name on PostgreSQL, and is the newest on SQLite.
func TestCaptureFiresBeforeHostTriggers(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		const adopt = `update items set org = 'adopted' where id = new.id;`
		r.exec(r.pick(
			`create function adopt() returns trigger language plpgsql as $$ begin `+adopt+` return null; end $$;
			 create trigger "0_adopt" after insert on items for each row execute function adopt()`,
			`create trigger adopt after insert on items begin `+adopt+` end`))
		r.track("items", itemsTable())
		r.do(`insert into items (id) values (1)`, "created 1", "deleted 1", "created 1@adopted")
		if b := r.tracking().Backfill; b.Status != feed.BackfillFinished {
			r.Errorf("the backfill is %s", b.Status)
		}
	})
}
