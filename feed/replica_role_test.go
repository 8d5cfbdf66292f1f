package feed_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

const asReplica = `set local session_replication_role = replica; `

func TestWritesAsAReplicaAreCaptured(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(createItems+` partition by range (id)`, `create table low partition of items for values from (0) to (10)`)
	r.track("items", itemsTable())
	r.do(asReplica+`insert into items (id) values (1); update low set name = 'x'; truncate items`, "created 1", "updated 1", "deleted 1")

	r.exec(`create table high partition of items for values from (10) to (20)`, `alter table low enable trigger user`)
	r.track("items", itemsTable())
	r.do(asReplica+`insert into items (id) values (2), (11); truncate high`, "created 2", "created 11", "deleted 11")
	if r.hasLogged("session_replication_role") {
		t.Error("the owner was warned")
	}
}

func TestRoleThatIsNoOwnerIsToldWhatToRun(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	owner := &captureRig{T: t, db: dbtest.Open(t, url)}
	publisher, asPublisher := owner.newRole(url)
	owner.exec(`create schema outfeed authorization `+publisher, createItems, `grant select, trigger on items to `+publisher)
	r := newCaptureRig(t, asPublisher)
	table := itemsTable()
	r.track("items", table)
	quoted := regexp.MustCompile(`session_replication_role.* statements=(".*")`).FindStringSubmatch(r.logged.String())
	if quoted == nil {
		t.Fatalf("the log is %s", &r.logged)
	}
	statements, err := strconv.Unquote(quoted[1])
	r.ok(err)
	owner.exec(statements)

	r.logged.Reset()
	table.History = true
	r.track("items", table)
	owner.exec(asReplica + `insert into items (id) values (1); truncate items`)
	if e := r.expect("created 1", "deleted 1")[0]; e.Payload == nil || r.hasLogged("session_replication_role") {
		t.Errorf("under the new definition, the event is %+v and the log %s", e, &r.logged)
	}
}

func TestLogicalSubscriberCapturesEachChangeOnce(t *testing.T) {
	t.Parallel()
	url := dbtest.StartServer(t, "wal_level=logical").URL
	publisher := newCaptureRig(t, dbtest.Open(t, url))
	publisher.trackItems()
	subscribers := map[string]*captureRig{}
	for name, tables := range map[string]string{"rows_only": "items", "with_pending": "items, outfeed.pending"} {
		publisher.exec(`create database `+name, `create publication `+name+` for table `+tables+` with (publish = 'insert')`,
			`select pg_create_logical_replication_slot('`+name+`', 'pgoutput')`)
		r := newCaptureRig(t, dbtest.Open(t, strings.Replace(url, "/postgres?", "/"+name+"?", 1)))
		r.trackItems()
		r.exec(fmt.Sprintf(`create subscription %s connection '%s' publication %[1]s with (create_slot = false, copy_data = false)`, name, url))
		subscribers[name] = r
	}
	publisher.exec(`insert into items (id) values (1)`)
	for _, r := range subscribers {
		testkit.Eventually(t, "the row", func() (arrived bool) {
			r.ok(r.db.Raw(`select exists (select from items)`).Scan(&arrived).Error)
			return arrived
		})
		r.expect("created 1")
		r.do(asReplica+`delete from items`, "deleted 1")
	}
}
