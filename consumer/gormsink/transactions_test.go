package gormsink_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace"
	traceapi "go.opentelemetry.io/otel/trace"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var must = feedkit.Must

// shop is a producer of orders, with a read model beside it that records which commit wrote each line.
type shop struct {
	*sinkkit.Producer
	t *testing.T
}

func newShop(t *testing.T) shop { return newShopAt(t, dbtest.PostgresURL(t)) }

func newShopAt(t *testing.T, url string) shop {
	db := dbtest.Open(t, url)
	dbtest.Exec(t, db, "create table lines (id bigint, name text unique deferrable initially deferred, xid xid8 default pg_current_xact_id())")
	return shop{sinkkit.NewProducerOn(t, db), t}
}

// order commits lines of some bytes each, with an event of another type after each.
func (s shop) order(name string, lines, bytes int) {
	var events []feed.Event
	for i := range lines {
		events = append(events,
			feed.Event{EntityType: "line", EntityID: fmt.Sprint(name, i), Type: "added", Payload: make([]byte, bytes)},
			feed.Event{EntityType: "other", EntityID: "x", Type: "added"})
	}
	s.Add(events...)
}

func addLine(tx *gorm.DB, e consumer.Event) error {
	return tx.Exec("insert into lines (id, name) values (?, ?)", e.ID, e.EntityID).Error
}

var lines = consumer.Config{Types: []string{"line"}}

// expectCommits compares the number of lines that each commit wrote.
func (s shop) expectCommits(want ...int) {
	s.t.Helper()
	var got []int
	must(s.t, s.DB.Raw("select count(*) from lines group by xid order by min(id)").Scan(&got).Error)
	if !slices.Equal(got, want) {
		s.t.Fatalf("the commits wrote %v lines, want %v", got, want)
	}
}

func TestTransactionsCommitWholeAcrossResponsesAndUnderAFilter(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.order("a", 2, 0)
	s.order("b", 9, 100_000) // a response takes two of these
	s.order("c", 1, 0)
	s.order("d", 2, 0)
	s.order("e", 5, 100_000)
	sink := gormsink.New(s.DB, addLine)
	sink.MaxBatch = 3
	s.Run(lines, sink).AwaitCheckpoint(38)
	s.expectCommits(2, 9, 3, 5)
}

func TestATransactionBeyondTheLimitGoesInParts(t *testing.T) {
	t.Parallel()
	for name, bytes := range map[string]int{"in one response": 0, "in several": 200_000} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.order("a", 4, bytes)
			s.order("b", 6, bytes)
			sink := gormsink.New(s.DB, addLine)
			sink.MaxBatch, sink.MaxTransaction = 1, 4
			running := s.Run(lines, sink)
			running.AwaitCheckpoint(20)
			s.expectCommits(4, 1, 1, 1, 1, 1, 1)
			if n := strings.Count(running.Log.String(), "too large to apply whole"); n != 1 {
				t.Errorf("%d warnings", n)
			}
		})
	}
}

func TestARangeThatEndsInsideATransactionIsDelivered(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.order("a", 4, 200_000)
	config := lines
	config.Name = "replay"
	must(t, consumer.Replay(t.Context(), s.Conn, config, consumer.Range{Until: 5}, gormsink.New(s.DB, addLine)))
	s.expectCommits(3)
}

func TestAFailingEventHoldsBackItsWholeTransaction(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.order("a", 2, 0)
	s.order("b", 3, 0)
	var mended atomic.Bool
	running := s.Run(lines, gormsink.New(s.DB, func(tx *gorm.DB, e consumer.Event) error {
		if e.EntityID == "b2" && !mended.Load() {
			return errors.New("no")
		}
		return addLine(tx, e)
	}))
	err := running.AwaitBlocked(3, 3)
	if blamed, ok := errors.AsType[*consumer.EventError](err); !ok || blamed.Event.EntityID != "b2" {
		t.Errorf("blocked by %v", err)
	}
	s.expectCommits(2)
	mended.Store(true)
	running.AwaitCheckpoint(10)
	s.expectCommits(2, 3)
}

func TestOnlyTheCulpritOfATransactionBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]string{"in the handler": "select 1/0", "at the commit": "insert into lines (name) values ('b1')"} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.order("a", 1, 0)
			s.order("b", 4, 0)
			config := lines
			config.DeadLetterAfter = 2
			s.Run(config, gormsink.New(s.DB, func(tx *gorm.DB, e consumer.Event) error {
				if e.EntityID == "b1" {
					return errors.Join(addLine(tx, e), tx.Exec(fail).Error)
				}
				return addLine(tx, e)
			})).AwaitCheckpoint(10)
			var names []string
			must(t, s.DB.Raw("select name from lines order by id").Scan(&names).Error)
			letters, err := s.Store().DeadLetters(t.Context(), "sink", 0, 10)
			must(t, err)
			if fmt.Sprint(names) != "[a0 b0 b2 b3]" || len(letters) != 1 || letters[0].Event.EntityID != "b1" || letters[0].Event.TransactionID != 3 {
				t.Errorf("applied %v, with the dead letters %+v", names, letters)
			}
		})
	}
}

func TestATraceRunsFromAPlainUpdateToTheHandler(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		provider := trace.NewTracerProvider()
		dbtest.Exec(t, db, "create table tasks (id int primary key, done int)", "insert into tasks values (1, 0)")
		f := feedkit.Open(t, db, feed.Config{TracerProvider: provider})
		must(t, f.Track(t.Context(), "tasks", feed.Table{Type: "task", Columns: []string{"done"}, NoBackfill: true}))
		feedkit.Run(t, f)
		ctx, request := provider.Tracer("shop").Start(t.Context(), "request")
		must(t, f.Transaction(db.WithContext(ctx), func(tx *gorm.DB) error { return tx.Table("tasks").Where("id = 1").Update("done", 1).Error }))

		var handledIn traceapi.TraceID
		sink := gormsink.New(db, func(tx *gorm.DB, _ consumer.Event) error {
			handledIn = traceapi.SpanContextFromContext(tx.Statement.Context).TraceID()
			return nil
		})
		must(t, consumer.Replay(t.Context(), feedkit.Serve(t, f), consumer.Config{Name: "c", TracerProvider: provider}, consumer.Range{}, sink))
		if want := request.SpanContext().TraceID(); handledIn != want {
			t.Errorf("the handler ran in trace %s, want %s", handledIn, want)
		}
	})
}

func TestTypedPayloadsReachTheirHandlers(t *testing.T) {
	t.Parallel()
	type paid struct{ Cents int64 }
	type shipped struct{ Carrier string }
	p := sinkkit.NewProducer(t)
	order := func(id, eventType string) feed.Event {
		return feed.Event{EntityType: "order", EntityID: id, Type: eventType}
	}
	must(t, p.AppendJSON(p.DB, order("1", "paid"), paid{1<<53 + 1}))
	must(t, p.AppendJSON(p.DB, order("1", "shipped"), shipped{"post"}))
	must(t, p.AppendJSON(p.DB, order("1", "viewed"), "by nobody"))
	must(t, p.AppendJSON(p.DB, feed.Event{EntityType: "invoice", EntityID: "1", Type: "paid"}, "another shape"))
	must(t, p.AppendJSON(p.DB, order("erased", "paid"), paid{5}))
	must(t, p.AppendJSON(p.DB, order("2", "paid"), map[string]string{"Cents": "many"}))
	if err := p.AppendJSON(p.DB, order("3", "paid"), make(chan int)); !errors.Is(err, feed.ErrInvalidEvent) {
		t.Errorf("a payload without a JSON form: %v", err)
	}
	_, err := p.Erase(t.Context(), feed.Filter{Types: []string{"order"}, Entities: []string{"erased"}})
	must(t, err)

	var handled testkit.Buffer
	sink := gormsink.New(p.DB, consumer.Handlers(
		consumer.On("order", "paid", func(_ *gorm.DB, e consumer.Event, payload paid) error {
			_, err := fmt.Fprint(&handled, e.ContentType, payload)
			return err
		}),
		consumer.On("order", "shipped", func(_ *gorm.DB, _ consumer.Event, payload shipped) error {
			_, err := fmt.Fprint(&handled, payload)
			return err
		}),
	))
	sink.MaxBatch = 1
	err = p.Run(consumer.Config{}, sink).AwaitBlocked(5, 1)
	if got := handled.String(); got != "application/json{9007199254740993}{post}{0}" || !strings.Contains(err.Error(), "gormsink_test.paid") {
		t.Errorf("handled %s, then %v", got, err)
	}
}
