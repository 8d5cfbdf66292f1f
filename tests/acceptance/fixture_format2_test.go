package acceptance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// shop is the installation of the fixture with what format 2 has added.
type shop struct {
	*installation
	endpoint sinkkit.Endpoint
	hookURL  string
	// hookDown makes the webhook's receiver fail, and hooked has the bodies that it took.
	hookDown atomic.Bool
	hooked   testkit.Buffer
}

func newShop(t *testing.T, database string) *shop {
	s := &shop{installation: newInstallation(t, database)}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e replayed
		if s.hookDown.Load() || json.NewDecoder(r.Body).Decode(&e) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(&s.hooked, e)
	}))
	t.Cleanup(receiver.Close)
	s.hookURL = receiver.URL
	return s
}

func (s *shop) serve(more string) {
	s.server = serve(s.t, "--db", s.database, "--config", testkit.WriteFile(s.t, "outfeed.yaml", `
track:
  - { type: sale, table: sales, columns: [id, status], changes: true, where: "status <> 'draft'" }
  - { table: "stock_*", exclude: [stock_items.cost] }
sinks:
  - { id: hooks, kind: webhook, from: { types: [parcel] }, config: { url: "`+s.hookURL+`" } }
  - { id: refused, kind: grpc, from: { types: [sale] }, config: { uri: "http://`+s.endpoint.Listen(s.t)+`" } }
`+more))
}

// consume runs a consumer until done is true.
func (s *shop) consume(conn grpc.ClientConnInterface, config consumer.Config, sink consumer.Sink, what string, done func() bool) {
	stop := startConsumer(s.t, conn, config, sink)
	defer stop()
	testkit.Eventually(s.t, what, done)
}

// mail runs a group that notes the sales' creations, and rejects their updates, until it has noted some.
func (s *shop) mail(want string) {
	config := consumer.Config{Name: "mail", Types: []string{"sale"}, EventTypes: []string{"created", "updated"}, Shards: 2, DeadLetterAfter: 1}
	sink := gormsink.New(s.db, func(tx *gorm.DB, e consumer.Event) error {
		if e.Type == "updated" {
			return errors.New("no mail for updates")
		}
		return tx.Exec("insert into mailed values (?)", e.EntityID).Error
	})
	s.consume(feedkit.Dial(s.t, s.addr), config, sink, "mail for the sales "+want, func() bool {
		return s.values("select id from mailed order by id") == want && s.rows("dead_letters") > 0
	})
}

func (s *shop) mirror(conn *grpc.ClientConn, what string, done func() bool) {
	s.consume(conn, consumer.Config{Name: "copy", Types: []string{"sale"}}, mirror.New(s.db, conn, mirror.Config{}), what, done)
}

func (s *shop) awaitCopy(want string) {
	s.mirror(feedkit.Dial(s.t, s.addr), "the copy to hold "+want, func() bool {
		return s.db.Migrator().HasTable("sale") && s.values("select id || ':' || status from sale order by id") == want
	})
}

func (s *shop) values(query string) string { return strings.Join(column(s.t, s.db, query), " ") }

func (s *shop) rows(table string) int { return count(s.t, s.db, own(s.db, table)) }

// withoutCuts keeps a mirror from publishing what it gets.
type withoutCuts struct{ grpc.ClientStream }

func (w withoutCuts) RecvMsg(m any) error {
	err := w.ClientStream.RecvMsg(m)
	if response, ok := m.(*outfeedv1.SubscribeRowsResponse); ok {
		response.Cut = nil
	}
	return err
}

func dropCuts(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	return withoutCuts{stream}, err
}

// refusedPosition is beyond the fixture's head when it is first refused.
const refusedPosition = 5

var rejectedID = strings.Repeat("too long for a tenant ", 20)

// writeFormat2 makes the history that openFormat2 expects, and returns what it served.
func writeFormat2(t *testing.T, database string) (served string) {
	s := newShop(t, database)
	dbtest.Exec(t, s.db, "create table sales (id integer primary key, status text)", "create table mailed (id integer)",
		"create table stock_items (id integer primary key, name text, cost integer)")
	upstream := sinkkit.NewProducer(t, feed.Event{EntityType: "parcel", EntityID: rejectedID, Type: "sent"}, feed.Event{EntityType: "parcel", EntityID: "1", Type: "sent"})
	s.endpoint.SetPosition(refusedPosition)
	s.outfeed("migrate", "--db", database, "--tables", "consumer")
	s.serve(`
sources:
  - id: upstream
    kind: grpc_pull
    config:
      uri: http://` + serveWithReflection(t, upstream.Feed) + `
      method: outfeed.v1.EventService/subscribeEvents
      request: { types: [{ typeName: "*" }], includePastEvents: true }
      offset: { from: id, to: "types[0].startingId" }
      fields: { entity_type: entityType, entity_id: entityId, event_type: eventType, tenant_id: entityId }`)
	s.awaitBackfills()
	testkit.Eventually(t, "a stop, and the parcel at the webhook", func() bool {
		return s.rows("sink_states where stop_error <> ''") > 0 && s.rows("checkpoints where consumer = 'hooks' and event_id > 0") > 0
	})

	producer := feedkit.Open(t, s.db, feed.Config{Attach: true})
	annotated := func(actor string, statements ...string) {
		must(t, producer.Transaction(s.db, func(tx *gorm.DB) error {
			must(t, producer.Annotate(tx, map[string]string{"actor": actor}))
			dbtest.Exec(t, tx, statements...)
			return nil
		}))
	}
	dbtest.Exec(t, s.db, "insert into stock_items values (1, 'bolt', 3)", "update stock_items set name = 'nut'") // events 2 and 3
	annotated("u7", "insert into sales values (1, 'new'), (2, 'draft'), (3, 'new')", "update sales set status = 'paid' where id = 1")
	must(t, producer.Append(s.db, feed.Event{EntityType: "person", EntityID: "1", Type: "joined", Payload: []byte(`{"name":"Ada"}`)}))
	s.mail("1 3")
	s.outfeed("new-epoch", "--db", database)
	s.outfeed("erase", "--db", database, "--type", "person", "--entity", "1")
	s.outfeed("prune", "--db", database, "--config", testkit.WriteFile(t, "outfeed.yaml", "retention: [{ type: stock_items, compact_after: 1ms }]"))

	s.awaitCopy("1:paid 3:new")
	dbtest.Exec(t, s.db, "delete from sales where id = 3")
	s.mirror(feedkit.Dial(t, s.addr, grpc.WithStreamInterceptor(dropCuts)), "a staged change", func() bool { return s.rows("mirror_staged") > 0 })

	s.hookDown.Store(true)
	httpAddr := regexp.MustCompile(`msg=serving.* http=(\S+)`).FindStringSubmatch(s.Stderr())[1]
	answer, err := http.Post("http://"+httpAddr+"/v1/sinks/replay?sink=hooks&after=0", "", nil)
	must(t, err)
	must(t, answer.Body.Close())
	served = s.replay()
	equal(t, "the server's exit code", s.Stop(), 0)
	annotated("u8", "update sales set status = 'new' where id = 2", "insert into sales values (4, 'new')") // on PostgreSQL these wait for their ids

	for _, table := range []string{
		"epochs where skipped > 0", "events where transaction_id < id", "event_floors", "last_erasures", "patterns", "tracks where fingerprint is not null",
		"purposes", "rewinds", "sink_states where replay_state = 'running'", "dead_letters where transaction_id > 0", "checkpoints where cursor = 'shards:2'",
		"mirror_states", "mirror_tables", "mirror_staged", "source_rejects where entity_id <> ''",
	} {
		if s.rows(table) == 0 {
			t.Errorf("the fixture has no row in %s", table)
		}
	}
	return served
}

func openFormat2(t *testing.T, database, served string) {
	s := newShop(t, database)
	s.endpoint.SetPosition(refusedPosition)
	s.outfeed("migrate", "--db", database)
	dbtest.Exec(t, s.db, "insert into sales values (5, 'draft')", "alter table stock_items rename column cost to price")
	s.serve("")
	s.awaitBackfills()
	dbtest.Exec(t, s.db, "update stock_items set name = 'washer'")

	now := s.replay()
	expectUnchanged(t, served, now)
	type event struct {
		replayed
		TransactionID int64 `json:"transaction_id"`
		Metadata      map[string]string
	}
	later := slices.DeleteFunc(jsonLines[event](t, now)[strings.Count(served, "\n"):], func(e event) bool { return e.EventType == "snapshot" })
	var got []string
	for _, e := range later {
		got = append(got, fmt.Sprint(e.replayed, " ", e.ID-e.TransactionID, " ", e.Metadata["actor"]))
	}
	equal(t, "the later events, with their places in their transactions", got, []string{"sale 2 created 0 u8", "sale 4 created 1 u8", "stock_items 1 updated 0 "})
	state := s.outfeed("get", "--addr", s.addr, fmt.Sprint(later[2].ID))
	equal(t, "a state whose private column has been renamed", decoded(t, []byte(state)), decoded(t, []byte(`{"id": 1, "name": "washer"}`)))

	_, err := firstResponse(t, s.addr, &outfeedv1.SubscribeRequest{
		Start: &outfeedv1.SubscribeRequest_AfterId{AfterId: 1}, Filter: &outfeedv1.Filter{EventTypes: []string{"created"}},
	})
	equal(t, "the answer to a reader of a compacted event type", status.Code(err), codes.OutOfRange)
	_, err = firstResponse(t, s.addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_AfterId{AfterId: 1000}})
	equal(t, "the answer to a start among the skipped ids", strings.Contains(fmt.Sprint(err), "rewound"), true)

	stuck := gormsink.New(s.db, func(*gorm.DB, consumer.Event) error { return errors.New("not yet") })
	s.consume(feedkit.Dial(t, s.addr), consumer.Config{Name: "late", Types: []string{"person"}}, stuck, "an erasure that is pending", func() bool {
		report, _ := testkit.Command(t, "status", "--db", database, "--json").Output() // it exits with its verdict
		return strings.Contains(string(report), "pending_erasure")
	})

	s.mail("1 2 3 4")
	store, err := consumer.OpenStore(t.Context(), s.db, "")
	must(t, err)
	letters, err := store.DeadLetters(t.Context(), "mail", 0, 10)
	must(t, err)
	equal(t, "the number of dead letters", len(letters), 1)
	e := letters[0].Event
	equal(t, "the dead letter", []any{e.ID, e.TransactionID, e.Changed, decoded(t, e.Previous), e.Metadata["actor"]},
		[]any{int64(6), int64(4), []string{"status"}, decoded(t, []byte(`{"status": "new"}`)), "u7"})

	s.awaitCopy("1:paid 2:new 4:new")
	testkit.Eventually(t, "the replay to go on", func() bool { return s.hooked.String() == "parcel 1 sent\n" })
	equal(t, "the events that the stopped sink has sent", len(s.endpoint.Events()), 0)
	s.outfeed("erase", "--db", database, "--type", "parcel", "--entity", rejectedID)
	equal(t, "the rejects after their entity's erasure", s.rows("source_rejects"), 0)
}
