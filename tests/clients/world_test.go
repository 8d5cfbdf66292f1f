//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// name is that of every scenario's consumer.
const name = "billing"

// world is a producer and a consumer's database.
type world struct {
	*testing.T
	producerURL, consumerURL string
	producer, consumer       *gorm.DB
	// addr is where the first replica listens.
	addr string
	// appended counts the entities that append has made up.
	appended int
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, consumerURL: dbtest.PostgresURL(t), addr: testkit.FreeAddr(t)}
	w.useProducer(dbtest.PostgresURL(t))
	w.consumer = dbtest.Open(t, w.consumerURL)
	dbtest.Exec(t, w.consumer, `
		create table handled (
		  seq bigserial, tx xid8 default pg_current_xact_id(),
		  copy text, event_id bigint, transaction_id bigint, entity_type text, entity_id text, event_type text,
		  tenant_id text, payload text, state text, traceparent text
		)`,
		"create table poison (entity_id text primary key)",
		"create function gate() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock_shared(1); return new; end'",
		"create trigger gate before insert on handled for each row when (new.entity_id = 'gate') execute function gate()")
	return w
}

func (w *world) useProducer(url string) {
	w.producerURL = url
	w.producer = dbtest.Open(w, url)
}

// serve starts the first replica.
func (w *world) serve(args ...string) *testkit.Process { return w.serveAt(w.addr, args...) }

func (w *world) serveAt(addr string, args ...string) *testkit.Process {
	w.Helper()
	server := testkit.Outfeed(w, append([]string{"serve", "--db", w.producerURL, "--grpc", addr, "--http", testkit.FreeAddr(w)}, args...)...)
	server.WaitFor("msg=serving")
	return server
}

// outfeed runs a command on a database, and returns its output.
func (w *world) outfeed(url, line string) string {
	w.Helper()
	return testkit.Outfeed(w, append(strings.Fields(line), "--db", url)...).Output()
}

// start runs a driver. Each setting is NAME=VALUE, without DRIVER_.
func (w *world) start(l language, settings ...string) driver {
	w.Helper()
	return w.launch(l.driver(w.T), settings...)
}

func (w *world) launch(cmd *exec.Cmd, settings ...string) driver {
	w.Helper()
	usual := []string{"ADDRS=" + w.addr, "DB=" + w.consumerURL, "NAME=" + name, "HEARTBEAT_MS=700", "MAX_BACKOFF_MS=300"}
	cmd.Env = os.Environ()
	for _, setting := range append(usual, settings...) {
		cmd.Env = append(cmd.Env, "DRIVER_"+setting)
	}
	d := driver{testkit.Start(w, cmd), w.T}
	w.Cleanup(func() {
		if w.Failed() {
			w.Logf("stdout of %s with %q: %s", cmd, settings, d.Stdout())
		}
	})
	d.WaitFor("started")
	return d
}

// append commits one transaction with an event of the type "order" for each entity, and returns the last id. An
// entity of "" is a new one.
func (w *world) append(entities ...string) int64 {
	w.Helper()
	var statements []string
	for _, entity := range entities {
		if entity == "" {
			w.appended++
			entity = fmt.Sprint(w.appended)
		}
		statements = append(statements, fmt.Sprintf("select outfeed.append('order', '%s', 'placed')", entity))
	}
	return w.commit(statements...)
}

// commit runs statements in one of the producer's transactions, and returns the head once their events have ids.
func (w *world) commit(statements ...string) int64 {
	w.Helper()
	must(w, w.producer.Transaction(func(tx *gorm.DB) error {
		dbtest.Exec(w, tx, statements...)
		return nil
	}))
	w.await(w.producer, "select not exists (select from outfeed.pending)")
	return value[int64](w, w.producer, "select head from outfeed.tip()")
}

// closeGate makes a handler wait inside its statement for the entity "gate", until open is called.
func (w *world) closeGate() (open func()) {
	tx := w.consumer.Begin()
	w.Cleanup(func() { tx.Rollback() })
	dbtest.Exec(w, tx, "select pg_advisory_xact_lock(1)")
	return func() { must(w, tx.Rollback().Error) }
}

const atTheGate = "from pg_stat_activity where datname = current_database() and wait_event = 'advisory' and query ~ 'handled'"

func (w *world) awaitGate() {
	w.Helper()
	w.await(w.consumer, "select exists (select "+atTheGate+")")
}

// awaitGateLeft waits until every transaction that has passed the gate has ended.
func (w *world) awaitGateLeft() {
	w.Helper()
	w.await(w.consumer, "select pg_try_advisory_xact_lock(1)")
}

// await waits until a query says true. Its tables may not exist yet.
func (w *world) await(db *gorm.DB, query string, args ...any) {
	w.Helper()
	testkit.Eventually(w, fmt.Sprint(query, args), func() bool {
		var done bool
		err := db.Raw(query, args...).Scan(&done).Error
		return err == nil && done
	})
}

func (w *world) awaitCheckpoint(id int64) {
	w.Helper()
	w.await(w.consumer, "select event_id >= ? from outfeed.checkpoints", id)
}

// checkpoint returns the whole row as text.
func (w *world) checkpoint() string {
	w.Helper()
	return value[string](w, w.consumer, "select c::text from outfeed.checkpoints c")
}

// expectOnce waits for the checkpoint to reach the head. Then each event of the feed must have been handled once, in
// order, and in one commit with the rest of its transaction.
func (w *world) expectOnce() {
	w.Helper()
	w.expectHandled("select event_id from handled order by seq")
	equal(w, "the transactions that were committed in parts",
		column[int64](w, w.consumer, "select transaction_id from handled group by 1 having count(distinct tx::text) > 1"), nil)
}

// expectAtLeastOnce is expectOnce for the first time that each event was handled, and says nothing of commits.
func (w *world) expectAtLeastOnce() {
	w.Helper()
	w.expectHandled("select event_id from handled group by 1 order by min(seq)")
}

func (w *world) expectHandled(query string) {
	w.Helper()
	want := column[int64](w, w.producer, "select id from outfeed.events order by id")
	w.awaitCheckpoint(want[len(want)-1])
	equal(w, "the handled events", column[int64](w, w.consumer, query), want)
}

// expectUnmoved expects a checkpoint from before, and the entities of all handled events.
func (w *world) expectUnmoved(checkpoint string, entities ...string) {
	w.Helper()
	equal(w, "the checkpoints", []string{w.checkpoint()}, []string{checkpoint})
	equal(w, "the handled entities", w.entities(), entities)
}

// entities lists those of the handled events.
func (w *world) entities() []string {
	w.Helper()
	return column[string](w, w.consumer, "select entity_id from handled order by seq")
}

// report is a consumer as `outfeed status` and the dashboard show it.
type report struct {
	Name       string
	State      string
	Checkpoint int64
	Copies     int
	LastError  string `json:"last_error"`
}

func (w *world) awaitReport(what string, done func(report) bool) {
	w.Helper()
	testkit.Eventually(w, "the status to show "+what, func() bool {
		command := testkit.Outfeed(w, "status", "--json", "--db", w.producerURL)
		command.Wait() // The exit code is a verdict.
		var status struct{ Consumers []report }
		must(w, json.Unmarshal([]byte(command.Stdout()), &status))
		return len(status.Consumers) == 1 && status.Consumers[0].Name == name && done(status.Consumers[0])
	})
}

func column[T any](t testing.TB, db *gorm.DB, query string) []T {
	t.Helper()
	var values []T
	must(t, db.Raw(query).Scan(&values).Error)
	return values
}

func value[T any](t testing.TB, db *gorm.DB, query string) T {
	t.Helper()
	values := column[T](t, db, query)
	if len(values) != 1 {
		t.Fatalf("%s: got %v, want one row", query, values)
	}
	return values[0]
}

func equal[T comparable](t testing.TB, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s are\n%v, want\n%v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from %s", part, text)
		}
	}
}
