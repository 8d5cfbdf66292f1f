package consumer_test

import (
	"errors"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func only(types ...string) consumer.Config { return consumer.Config{Types: types} }

// onBothStores runs a test with a producer of two orders and then two users, and a consumer's database.
func onBothStores(t *testing.T, test func(t *testing.T, p *producer, l *ledger)) {
	t.Parallel()
	for name, url := range map[string]func(testing.TB) string{"postgres": dbtest.PostgresURL, "sqlite": dbtest.SQLitePath} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProducer(t, sqlite(t))
			p.add("order", 2)
			p.add("user", 2)
			test(t, p, newLedger(t, dbtest.Open(t, url(t))))
		})
	}
}

func expectOtherPurpose(t *testing.T, r *running, want string) {
	t.Helper()
	if err := r.wait(); !errors.Is(err, consumer.ErrOtherPurpose) || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want ErrOtherPurpose with %q", err, want)
	}
}

func TestASecondRunningConsumerWithAnotherFilterIsRefused(t *testing.T) {
	onBothStores(t, func(t *testing.T, p *producer, l *ledger) {
		first := start(t, p.conn, only("order", "invoice"), l.sink(nil))
		first.reach(4)
		for _, cfg := range []consumer.Config{only("user"), only(), {Types: []string{"order", "invoice"}, Tenants: []string{"a"}}} {
			expectOtherPurpose(t, start(t, p.conn, cfg, l.sink(nil)), `a running consumer has this name for types ["invoice" "order"]`)
		}
		same := start(t, p.conn, only("invoice", "order", "order"), l.sink(nil))
		p.add("order", 1)
		first.reach(5)
		same.until("the copy to stand by", standsBy)
		first.stop()
		same.reach(5)
		l.expect(1, 2, 5)
	})
}

func TestAConsumerMayWidenItsFilter(t *testing.T) {
	onBothStores(t, func(t *testing.T, p *producer, l *ledger) {
		r := start(t, p.conn, only("order"), l.sink(nil))
		r.reach(4)
		r.stop()
		p.add("user", 1)
		start(t, p.conn, only("order", "user"), l.sink(nil)).reach(5)
		l.expect(1, 2, 5)
	})
}

func TestAConsumerOfOtherTypesStopsUntilItsCheckpointIsReset(t *testing.T) {
	onBothStores(t, func(t *testing.T, p *producer, l *ledger) {
		r := start(t, p.conn, only("order"), l.sink(nil))
		r.reach(4)
		r.stop()
		before := l.checkpoint()
		expectOtherPurpose(t, start(t, p.conn, only("user"), l.sink(nil)), `says nothing about types ["user"]`)
		if after := l.checkpoint(); after != before {
			t.Fatalf("the checkpoint moved from %+v to %+v", before, after)
		}
		must(t, l.store.Reset(t.Context(), "c", 3))
		start(t, p.conn, only("user"), l.sink(nil)).reach(4)
		l.expect(1, 2, 4)
	})
}

func TestAPausedConsumerCannotMoveItsSuccessorsCheckpoint(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, dbtest.Open(t, dbtest.PostgresURL(t)))
	p.add("order", 1)
	// While it handles the event, another consumer takes over.
	r := start(t, p.conn, only("order"), l.sink(func(*gorm.DB, consumer.Event) error {
		return l.db.Exec(`update outfeed.purposes set filter = '{"types":["user"]}'`).Error
	}))
	expectOtherPurpose(t, r, `its checkpoint is for types ["user"]`)
	l.expect()
}

// formatOne returns a new database of like's kind with the first release's tables, and their names' prefix.
func formatOne(t *testing.T, like *gorm.DB) (db *gorm.DB, prefix string) {
	db, prefix = sqlite(t), "outfeed_"
	if like.Name() == "postgres" {
		db, prefix = dbtest.Open(t, dbtest.PostgresURL(t)), "outfeed."
	}
	script, err := migrations.Consumer.Script(db.Name(), "", 0)
	must(t, err)
	const last = "values ('consumer', 3);"
	script, _, _ = strings.Cut(script, last)
	dbtest.Exec(t, db, script+last+"commit;")
	return db, prefix
}

func TestACheckpointWithoutAPurposeTakesThatOfItsFirstConsumer(t *testing.T) {
	onBothStores(t, func(t *testing.T, p *producer, earlier *ledger) {
		r := start(t, p.conn, only("order"), earlier.sink(nil))
		r.reach(4)
		r.stop()
		db, prefix := formatOne(t, earlier.db)

		// An operator's tool works on those tables, and leaves them as they are.
		attached, err := consumer.AttachStore(t.Context(), db, "")
		must(t, err)
		must(t, attached.Reset(t.Context(), "c", 4))
		if db.Exec("select 1 from "+prefix+"purposes").Error == nil {
			t.Error("attaching migrated the tables")
		}
		must(t, db.Exec("update "+prefix+"checkpoints set cursor = ?", earlier.checkpoint().Cursor).Error)

		l := newLedger(t, db)
		p.add("order", 1)
		start(t, p.conn, only("order"), l.sink(nil)).reach(5)
		l.expect(5)
		expectOtherPurpose(t, start(t, p.conn, only("user"), l.sink(nil)), "a running consumer")
	})
}

func TestASinkWithItsOwnCheckpointHasAPurposeInItsStoreOfDeadLetters(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	p.add("order", 1)
	sink := &memory{}
	start(t, p.conn, consumer.Config{Types: []string{"order"}, DeadLetters: l.store}, sink).reach(1)
	expectOtherPurpose(t, start(t, p.conn, consumer.Config{Types: []string{"user"}, DeadLetters: l.store}, sink), "a running consumer")
}

func TestATypeThatTheProducerDoesNotKnowIsAWarningUntilItDoes(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.append(append(feedkit.Events("Order", 1), feedkit.Events("user", 1)...)...)
	r := start(t, p.conn, only("order", "user"), &memory{})
	s := r.until("a warning", func(s consumer.Status) bool { return s.Warning != "" })
	if want := `the producer has no table or event of type "order" (it has "Order")`; s.Warning != want || s.Err != nil {
		t.Errorf("the status is %+v, want the warning %q and no error", s, want)
	}
	p.add("order", 1)
	r.until("the warning to go", func(s consumer.Status) bool { return s.Warning == "" })
}
