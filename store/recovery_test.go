package store_test

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// reconnect waits until the pool has replaced its dead connections.
func (o *outbox) reconnect() {
	pool, err := o.db.DB()
	must(o.t, err)
	pool.SetMaxIdleConns(0)
	testkit.Eventually(o.t, "the database", func() bool { return pool.PingContext(o.t.Context()) == nil })
}

func TestEpochBeginsAfterRestartAndCrash(t *testing.T) {
	server := dbtest.StartServer(t)
	o := openOutbox(t, dbtest.Open(t, server.URL))
	backendCrash := func() { // the postmaster lives on, and keeps its start time
		o.db.Exec(`copy (select) to program 'kill -9 $PPID'`)
	}
	var want []string
	for name, disturb := range map[string]func(){"restart": server.Restart, "crash": server.Crash, "backend crash": backendCrash} {
		before := o.pass()
		o.append(o.db, thing(name))
		disturb()
		o.reconnect()
		if page, err := o.Read(t.Context(), store.Query{MaxEvents: 1}); err != nil || page.Tip.Epoch != 0 {
			t.Errorf("after a %s, a read vouches for epoch %d (%v)", name, page.Tip.Epoch, err)
		}
		want = append(want, name)
		o.expect(want...)
		if o.tip.Epoch == before.Epoch {
			t.Errorf("a %s kept the epoch", name)
		}
	}
}

// The old snapshot takes the restored server's next transactions for ones that it has already seen.
func TestReusedTransactionIDsAreNotSkipped(t *testing.T) {
	server := dbtest.StartServer(t)
	proxy, url := dbtest.Proxy(t, server.URL)
	o := openOutbox(t, dbtest.Open(t, url))
	o.append(o.db, thing("kept"))
	o.pass()
	backup := server.Clone()
	burn := `do $$ begin for i in 1..%s loop perform pg_current_xact_id(); commit; end loop; end $$`
	dbtest.Exec(t, o.db, strings.Replace(burn, "%s", "50", 1))
	o.pass()

	proxy.Retarget(backup.Addr)
	proxy.Cut()
	o.reconnect()
	openOutbox(t, o.db).pass() // another replica notices first
	o.append(o.db, thing("reused"))
	dbtest.Exec(t, o.db, strings.Replace(burn, "%s", "100", 1))
	o.expect("kept", "reused")
}

func TestDumpWithWaitingRowsRestoresIntoNewCluster(t *testing.T) {
	url := dbtest.PostgresURL(t)
	o := openOutbox(t, dbtest.Open(t, url))
	o.append(o.db, thing("numbered"))
	o.pass()
	o.append(o.db, thing("waiting"))

	target := dbtest.StartServer(t).URL
	dbtest.Psql(t, target, dbtest.Tool(t, "pg_dump", "--section=pre-data", "--section=data", url))
	restored := openOutbox(t, dbtest.Open(t, target))
	restored.tip = o.tip
	if _, err := restored.Pass(t.Context(), o.tip); err == nil || !strings.Contains(err.Error(), "restore") {
		t.Errorf("a pass during the restore: %v", err)
	}
	dbtest.Psql(t, target, dbtest.Tool(t, "pg_dump", "--section=post-data", url))
	restored.append(restored.db, thing("new"))
	restored.expect("numbered", "waiting", "new")
	if restored.tip.Feed != o.tip.Feed || restored.tip.Epoch == o.tip.Epoch {
		t.Errorf("restored %+v from %+v", restored.tip, o.tip)
	}
}

func TestCopyOfDatabaseBeginsEpoch(t *testing.T) {
	server := dbtest.StartServer(t)
	admin := dbtest.Open(t, server.URL)
	dbtest.Exec(t, admin, "create database original")
	at := func(name string) string { return strings.Replace(server.URL, "/postgres?", "/"+name+"?", 1) }
	o := openOutbox(t, dbtest.Open(t, at("original")))
	o.pass()
	o.reconnect()
	dbtest.Exec(t, admin, "create database twin template original")
	if openOutbox(t, dbtest.Open(t, at("twin"))).pass().Epoch == o.tip.Epoch {
		t.Error("the copy passes for the original")
	}
}

func TestHeadBelowKnownHeadBeginsEpoch(t *testing.T) {
	o := postgresOutbox(t)
	o.append(o.db, thing("a"), thing("b"))
	before := o.pass()
	dbtest.Exec(t, o.db, "delete from outfeed.events where id = 2") // as a machine reverted with its memory
	if o.pass().Epoch == before.Epoch {
		t.Error("the epoch outlived a rewind")
	}
}
