package acceptance

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// items is more rows than one step of a backfill takes.
const items = 1100

func upgradeEachFull(t *testing.T, released service) {
	t.Parallel()
	var cases sync.WaitGroup
	cases.Go(func() { t.Run("sqlite", func(t *testing.T) { upgradeFull(t, released, dbtest.SQLitePath) }) })
	cases.Go(func() { t.Run("postgres", func(t *testing.T) { upgradeFull(t, released, dbtest.PostgresURL) }) })
	cases.Wait()
}

// site is a producer and its consumers, each side with a database of its own.
type site struct {
	t                      *testing.T
	released               service
	producerURL, copiesURL string
	producer, copies       *gorm.DB
	server                 *server
	ingest                 string
	upstream               *sinkkit.Producer
	endpoint               sinkkit.Endpoint
	// rounds counts the writers' rounds.
	rounds atomic.Int64
	// owed is the events that no round wrote, each as "type id event".
	owed []string
}

// upgradeFull has the release store every kind of thing, and upgrades the producer and then its
// consumers. The writers never pause.
func upgradeFull(t *testing.T, released service, newDatabase func(testing.TB) string) {
	s := &site{t: t, released: released, producerURL: newDatabase(t), copiesURL: newDatabase(t), ingest: testkit.FreeAddr(t)}
	s.createTables()
	stopWriters := s.startProducer()
	running := s.startConsumers()
	served := run(t, testkit.ReleasedCommand(t, "replay", "--json", "--addr", s.server.addr))

	equal(t, "the released server's exit code", s.server.Stop(), 0)
	s.awaitRounds()
	s.expectStored()
	s.releaseBackfill()
	dbtest.Exec(t, s.producer, "update users set name = 'mended' where id = -1")
	s.owed = append(s.owed, "user -1 updated")
	s.server.start(t)
	s.publish(20) // the first ten again, under their keys
	s.awaitNotes("bill", "released")
	run(t, testkit.Command(t, "new-epoch", "--db", s.producerURL)) // as a restart of PostgreSQL would
	s.awaitNotes("bill", "released")
	s.awaitCopy("user_copies")

	// The released consumers go on for a while beside the new ones, on the tables that those have migrated.
	s.consume("bill")
	s.consume("audit")
	s.mirror("user_copies")
	s.mirror("user_archive")
	s.awaitNotes("audit", "current")
	for _, p := range running {
		equal(t, "a released consumer's exit code", p.Stop(), 0)
	}
	s.awaitNotes("bill", "current")
	run(t, testkit.Command(t, "dead-letters", "retry", "bill", "--all", "--db", s.copiesURL))
	stopWriters()

	now := s.expectEachEventOnce()
	expectUnchanged(t, served, now)
	s.expectEachDelivered(jsonLines[replayed](t, now))
	_, err := firstResponse(t, s.server.addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_AfterId{AfterId: 1}})
	equal(t, "the answer to a start below the floor", status.Code(err), codes.OutOfRange)
	equal(t, "the rejects", column(t, s.producer, "select source from "+own(s.producer, "source_rejects")), []string{"upstream"})
	equal(t, "what is left of the released resync", count(t, s.copies, own(s.copies, "mirror_unseen")), 0)
}

func (s *site) createTables() {
	s.producer, s.copies = dbtest.Open(s.t, s.producerURL), dbtest.Open(s.t, s.copiesURL)
	dbtest.Exec(s.t, s.producer,
		"create table users (id integer primary key, name text, visits integer, org text default 'acme', deleted_at timestamp)",
		"insert into users (id, name, visits) values (-2, 'Ada', 0), (-1, 'refused', 0)",
		"create table items (id integer primary key)",
		fmt.Sprintf("with recursive n (id) as (select 1 union all select id + 1 from n where id < %d) insert into items select id from n", items))
	dbtest.Exec(s.t, s.copies,
		"create table notes (consumer text, id bigint, library text)",
		"create table user_copies "+userColumns,
		"create table user_archive (id integer primary key, name text check (name <> 'refused'), visits integer)",
		"insert into user_archive values (-3, 'stale', 0)")
	s.owed = []string{"user -2 snapshot", "user -1 snapshot", "file 1 stored"}
	for id := 1; id <= items; id++ {
		s.owed = append(s.owed, fmt.Sprintf("item %d snapshot", id))
	}
}

// startProducer leaves a floor, a backfill that is half done, a source's keys, an offset and a reject.
func (s *site) startProducer() (stopWriters func()) {
	t := s.t
	appender := s.released.command("append", s.producerURL)
	orders, err := appender.StdinPipe()
	must(t, err)
	appending := testkit.Start(t, appender)
	appending.WaitFor("ready")
	s.holdBackfill()

	s.upstream = sinkkit.NewProducer(t, feed.Event{EntityType: "parcel", EntityID: strings.Repeat("too long for a tenant ", 20), Type: "sent"})
	s.server = serveReleased(t, "--db", s.producerURL, "--config", testkit.WriteFile(t, "outfeed.yaml", `
track: [{ type: user, table: users, columns: [id, name, visits], tenant: org, soft_delete: deleted_at, history: true }]
sinks: [{ id: endpoint, kind: grpc, from: { types: [order] }, config: { uri: "http://`+s.endpoint.Listen(t)+`" } }]
sources:
  - { id: ingest, kind: grpc, config: { bind: "`+s.ingest+`" } }
  - id: upstream
    kind: grpc_pull
    config:
      uri: http://`+serveWithReflection(t, s.upstream.Feed)+`
      method: outfeed.v1.EventService/subscribeEvents
      request: { types: [{ typeName: "*" }], includePastEvents: true }
      offset: { from: id, to: "types[0].startingId" }
      fields: { entity_type: entityType, entity_id: entityId, event_type: eventType, tenant_id: entityId }`))
	testkit.Eventually(t, "the first backfill steps", func() bool { return s.events("item") > 0 && s.events("user") == 2 })

	dbtest.Exec(t, s.producer, "insert into "+own(s.producer, "pending")+" (entity_type, entity_id, event_type) values ('session', '1', 'opened')")
	policy := testkit.WriteFile(t, "outfeed.yaml", "retention: [{ type: session, delete_after: 1ms }]")
	testkit.Eventually(t, "a floor", func() bool {
		run(t, testkit.ReleasedCommand(t, "prune", "--db", s.producerURL, "--config", policy))
		return count(t, s.producer, own(s.producer, "floors")) > 0
	})
	dbtest.Exec(t, s.producer, "insert into "+own(s.producer, "pending")+" (entity_type, entity_id, event_type) values ('file', '1', 'stored')")
	s.publish(10)

	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if err := s.write(orders, s.rounds.Load()+1); err != nil {
				t.Errorf("a writer: %v", err)
				return
			}
			s.rounds.Add(1)
		}
	})
	testkit.Eventually(t, "the pull source and the sink", func() bool { return s.events("parcel") > 0 && s.endpoint.Position() > 0 })
	return func() {
		cancel()
		writer.Wait()
		must(t, orders.Close())
		appending.Output()
	}
}

// write makes one round of changes: by the released library, at the pull source's server, and in SQL.
func (s *site) write(orders io.Writer, id int64) error {
	if _, err := fmt.Fprintln(orders, id); err != nil {
		return err
	}
	if err := s.upstream.Append(s.upstream.DB, feed.Event{EntityType: "parcel", EntityID: fmt.Sprint(id), Type: "sent"}); err != nil {
		return err
	}
	return s.producer.Transaction(func(tx *gorm.DB) error {
		if err := tx.Exec("insert into users (id, name, visits) values (?, 'Zoë', 0)", id).Error; err != nil {
			return err
		}
		if id%3 == 0 {
			return tx.Exec("update users set deleted_at = '2026-01-01' where id = ?", id).Error
		}
		return tx.Exec("update users set visits = 1 where id = ?", id).Error
	})
}

// holdBackfill fails the step that reaches the last item, until releaseBackfill.
func (s *site) holdBackfill() {
	when := fmt.Sprintf("when (new.entity_type = 'item' and new.entity_id = '%d')", items)
	if s.producer.Name() == "sqlite" {
		dbtest.Exec(s.t, s.producer, "create trigger hold before insert on outfeed_events "+when+" begin select raise(abort, 'held'); end")
		return
	}
	dbtest.Exec(s.t, s.producer, "create function hold() returns trigger language plpgsql as $$ begin raise 'held'; end $$",
		"create trigger hold before insert on outfeed.events for each row "+when+" execute function hold()")
}

func (s *site) releaseBackfill() {
	if s.producer.Name() == "sqlite" {
		dbtest.Exec(s.t, s.producer, "drop trigger hold")
		return
	}
	dbtest.Exec(s.t, s.producer, "drop function hold cascade")
}

// publish sends the readings 1 to n with the released client.
func (s *site) publish(n int) {
	var lines strings.Builder
	for id := 1; id <= n; id++ {
		fmt.Fprintf(&lines, `{"id": %d}`+"\n", id)
		if event := fmt.Sprintf("meter %d published", id); !slices.Contains(s.owed, event) {
			s.owed = append(s.owed, event)
		}
	}
	cmd := testkit.ReleasedCommand(s.t, "publish", "--addr", s.ingest, "--stream", "meter", "--attr-from", "entity_id=id", "--attr-from", "idempotency_key=id")
	cmd.Stdin = strings.NewReader(lines.String())
	run(s.t, cmd)
}

// startConsumers leaves a dead letter, a checkpoint inside a batch and a mirror in mid-resync. It returns
// the consumer and the mirror that go on.
func (s *site) startConsumers() []*testkit.Process {
	start := func(role string, table ...string) *testkit.Process {
		return s.released.start(s.t, append([]string{role, s.copiesURL, s.server.addr}, table...)...)
	}
	running := []*testkit.Process{start("bill"), start("mirror", "user_copies")}
	audit, archive := start("audit"), start("mirror", "user_archive")
	audit.WaitFor("is blocked")
	audit.Kill()
	archive.WaitFor("constraint")
	archive.Kill()
	s.awaitNotes("bill", "released")
	s.awaitCopy("user_copies")
	return running
}

// expectStored shows that the upgrade begins with all that it claims to carry over.
func (s *site) expectStored() {
	stored := func(db *gorm.DB, table, where string) {
		if count(s.t, db, own(db, table)+" where "+where) == 0 {
			s.t.Fatalf("the release has left no row in %s where %s", table, where)
		}
	}
	if s.producer.Name() == "postgres" {
		stored(s.producer, "pending", "entity_type = 'user'")
		stored(s.producer, "pending", "entity_type = 'order'")
	}
	stored(s.producer, "tracks", "backfill = 'running' and rows_done > 0")
	stored(s.producer, "events", "entity_type = 'user' and payload is not null")
	stored(s.producer, "source_offsets", "position <> ''")
	stored(s.producer, "source_keys", "true")
	stored(s.producer, "source_rejects", "true")
	stored(s.producer, "reports", "true")
	stored(s.copies, "checkpoints", "consumer = 'audit' and cursor like '% %'")
	stored(s.copies, "dead_letters", "consumer = 'bill'")
	stored(s.copies, "mirror_unseen", "consumer = 'user_archive'")
}

func (s *site) consume(name string) {
	startConsumer(s.t, dialFeed(s.t, s.server.addr), consumer.Config{Name: name}, gormsink.New(s.copies, func(tx *gorm.DB, e consumer.Event) error {
		return tx.Exec("insert into notes values (?, ?, 'current')", name, e.ID).Error
	}))
}

func (s *site) mirror(table string) {
	conn := dialFeed(s.t, s.server.addr)
	startConsumer(s.t, conn, consumer.Config{Name: table}, mirror.New(s.copies, conn, mirror.Config{Type: "user", Table: table}))
}

func (s *site) events(entityType string) int {
	return count(s.t, s.producer, own(s.producer, "events")+" where entity_type = '"+entityType+"'")
}

func (s *site) awaitRounds() {
	before := s.rounds.Load()
	testkit.Eventually(s.t, "more writes", func() bool { return s.rounds.Load() >= before+5 })
}

// awaitNotes waits until a library's copy of a consumer has handled an event that has no id yet.
func (s *site) awaitNotes(name, library string) {
	head := column(s.t, s.producer, "select max(id) from "+own(s.producer, "events"))[0]
	testkit.Eventually(s.t, fmt.Sprintf("the %s library's %s to pass id %s", library, name, head), func() bool {
		return count(s.t, s.copies, fmt.Sprintf("notes where consumer = '%s' and library = '%s' and id > %s", name, library, head)) > 0
	})
}

// awaitCopy waits until a mirror has a user who is not written yet.
func (s *site) awaitCopy(table string) {
	later := fmt.Sprintf("%s where id > %d", table, s.rounds.Load()+1)
	testkit.Eventually(s.t, "a row in "+later, func() bool { return count(s.t, s.copies, later) > 0 })
}

// expectEachEventOnce returns the whole feed as JSON lines.
func (s *site) expectEachEventOnce() string {
	want := slices.Clone(s.owed)
	for id := int64(1); id <= s.rounds.Load(); id++ {
		second := "updated"
		if id%3 == 0 {
			second = "deleted"
		}
		want = append(want, fmt.Sprintf("order %d paid", id), fmt.Sprintf("parcel %d sent", id), fmt.Sprintf("user %d created", id), fmt.Sprintf("user %d %s", id, second))
	}
	testkit.Eventually(s.t, "the pull source and the backfill", func() bool { return s.events("parcel") >= int(s.rounds.Load()) && s.events("item") >= items })
	lines := run(s.t, testkit.Command(s.t, "replay", "--json", "--addr", s.server.addr))
	var got []string
	for _, e := range jsonLines[replayed](s.t, lines) {
		got = append(got, e.String())
	}
	equal(s.t, "the events that nothing wrote, or that are repeated", without(got, want), nil)
	equal(s.t, "the writes that have no event", without(want, got), nil)
	for _, e := range jsonLines[struct {
		replayed
		Payload json.RawMessage
	}](s.t, lines) {
		if e.EntityType == "user" && e.EventType != "deleted" && !strings.Contains(string(e.Payload), `"name"`) {
			s.t.Fatalf("%s has lost its history: %s", e.replayed, e.Payload)
		}
	}
	return lines
}

func (s *site) expectEachDelivered(events []replayed) {
	t := s.t
	if last := events[len(events)-1].ID; last < 10*int64(len(events)) {
		t.Fatalf("the last of %d events has id %d, so no consumer has crossed a skip", len(events), last)
	}
	var ids, orders []string
	for _, e := range events {
		ids = append(ids, fmt.Sprint(e.ID))
		if e.EntityType == "order" {
			orders = append(orders, fmt.Sprint(e.ID))
		}
	}
	for _, name := range []string{"bill", "audit"} {
		noted := func() []string {
			return column(t, s.copies, "select id from notes where consumer = '"+name+"' order by id")
		}
		testkit.Eventually(t, name+" to have every event", func() bool { return len(without(ids, noted())) == 0 })
		equal(t, "the events that "+name+" has applied twice", without(noted(), ids), nil)
	}
	testkit.Eventually(t, "the endpoint to have every order", func() bool {
		var sent []string
		for _, e := range s.endpoint.Events() {
			sent = append(sent, fmt.Sprint(e.GetPosition()))
		}
		return len(without(orders, sent)) == 0
	})
	const rows = "select id || ' ' || name || ' ' || visits from %s order by id"
	users := column(t, s.producer, fmt.Sprintf(rows, "users where deleted_at is null"))
	for _, table := range []string{"user_copies", "user_archive"} {
		testkit.Eventually(t, table+" to equal the users", func() bool { return slices.Equal(column(t, s.copies, fmt.Sprintf(rows, table)), users) })
	}
}
