package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	type handler = func(consumer.Event) error
	for name, sink := range map[string]func(*ledger, handler) consumer.Sink{
		"gormsink": func(l *ledger, handle handler) consumer.Sink {
			return l.sink(func(_ *gorm.DB, e consumer.Event) error { return handle(e) })
		},
		"effectsink": func(l *ledger, handle handler) consumer.Sink {
			return effectsink.New(l.db, 3, func(_ context.Context, e consumer.Event) error {
				if err := handle(e); err != nil {
					return err
				}
				return l.db.Exec("insert into applied values (?)", e.ID).Error
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
				ctx, p, l := t.Context(), newProducer(t, sqlite(t)), newLedger(t, db)
				p.add("order", 1)
				p.append(feed.Event{
					EntityType: "order", EntityID: "é\n", Type: "paid", TenantID: "acme",
					ContentType: "image/png", Payload: []byte{0, 0xff}, Metadata: map[string]string{"traceparent": "00-1"},
				})
				p.add("order", 3)
				var fixed atomic.Bool
				var given atomic.Pointer[consumer.Event]
				r := start(t, p.conn, consumer.Config{DeadLetterAfter: 3}, sink(l, func(e consumer.Event) error {
					if e.ID == 2 {
						given.Store(&e)
					}
					if e.ID%2 == 0 && !fixed.Load() {
						return errors.New("cannot read \x00\xff")
					}
					return nil
				}))
				r.until("the rest", func(s consumer.Status) bool { return s.Checkpoint == 5 && s.Err == nil })
				l.expect(1, 3, 5)
				original, letters := *given.Load(), l.letters()
				if len(letters) != 2 || !reflect.DeepEqual(letters[0].Event, original) || letters[0].Attempts != 3 ||
					letters[0].Error != "cannot read \uFFFD\uFFFD" || letters[0].Retry || letters[1].Event.ID != 4 {
					t.Fatalf("dead letters %+v; the first should be %+v", letters, original)
				}

				must(t, l.store.Retry(ctx, "c", 2))
				testkit.Eventually(t, "a failed retry", func() bool { first := l.letters()[0]; return first.Attempts == 4 && !first.Retry })

				fixed.Store(true)
				must(t, l.store.Drop(ctx, "c", 4))
				if n, err := l.store.RetryAll(ctx, "c"); n != 1 || err != nil {
					t.Fatalf("RetryAll returned %d, %v", n, err)
				}
				testkit.Eventually(t, "a retry", func() bool { return len(l.letters()) == 0 })
				l.expect(1, 2, 3, 5)
				if !reflect.DeepEqual(*given.Load(), original) || l.checkpoint().ID != 5 {
					t.Errorf("retried %+v, and the checkpoint is %+v", given.Load(), l.checkpoint())
				}
				for _, err := range []error{l.store.Retry(ctx, "c", 2), l.store.Drop(ctx, "other", 4)} {
					if !errors.Is(err, consumer.ErrNoDeadLetter) {
						t.Errorf("got %v", err)
					}
				}
			})
		})
	}
}

func TestDeadLetterIsRetriedOnceByCompetingCopies(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, dbtest.Open(t, dbtest.PostgresURL(t)))
	p.add("order", 1)
	r := start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, l.sink(func(*gorm.DB, consumer.Event) error { return errors.New("no") }))
	r.reach(1)
	r.stop()
	must(t, l.store.Retry(t.Context(), "c", 1))

	var inside atomic.Int64
	both := make(chan struct{})
	sink := l.sink(func(*gorm.DB, consumer.Event) error {
		switch inside.Add(1) {
		case 1: // The lease runs out.
			if err := l.db.Exec("delete from outfeed.sink_leases").Error; err != nil {
				return err
			}
		case 2:
			close(both)
		}
		<-both
		return nil
	})
	start(t, p.conn, consumer.Config{}, sink)
	start(t, p.conn, consumer.Config{}, sink)
	testkit.Eventually(t, "the retry", func() bool { return len(l.letters()) == 0 })
	p.add("order", 1)
	testkit.Eventually(t, "the next event", func() bool { return l.checkpoint().ID == 2 })
	l.expect(1, 2)
}

func TestDeadLettersOfASinkWithoutAStoreGetCurrentState(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	var version atomic.Int64
	p.feed.Resolve("order", state.Func(func(context.Context, []state.Key) ([]state.Entity, error) {
		return []state.Entity{{ID: "1", JSON: fmt.Appendf(nil, `{"v":%d}`, version.Load())}}, nil
	}))
	p.add("order", 2)
	sink := &memory{before: func(ctx context.Context, b consumer.Batch) error {
		if version.Load() > 0 {
			return nil
		}
		return failing(1, errors.New("no"))(ctx, b)
	}}
	start(t, p.conn, consumer.Config{State: true, DeadLetterAfter: 1, DeadLetters: l.store}, sink).reach(2)
	version.Store(1)
	must(t, l.store.Retry(t.Context(), "c", 1))
	testkit.Eventually(t, "the retry", func() bool { return len(l.letters()) == 0 })
	expectIDs(t, sink.ids(), []int64{2, 1})
	if got := string(sink.events()[1].State.JSON); got != `{"v":1}` {
		t.Errorf("retried with the state %s", got)
	}
}

func TestOutageIsNoReasonForADeadLetter(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	p.add("order", 5)
	sink := &memory{before: func(_ context.Context, b consumer.Batch) error {
		if len(b.Events) > 0 {
			return errors.New("connection refused")
		}
		return nil
	}}
	start(t, p.conn, consumer.Config{DeadLetterAfter: 1, DeadLetters: l.store}, sink).blocked(5)
	if sink.checkpoint().ID != 0 || len(l.letters()) > 0 {
		t.Errorf("checkpoint %+v, dead letters %+v", sink.checkpoint(), l.letters())
	}
}

func TestARetryWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	p.add("order", 2)
	var failure atomic.Pointer[func(consumer.Event) error]
	fail := func(with func(consumer.Event) error) { failure.Store(&with) }
	fail(func(e consumer.Event) error { return consumer.Blame(e, errors.New("no such account")) })
	sink := &memory{before: func(_ context.Context, b consumer.Batch) error {
		if len(b.Events) == 0 {
			return nil
		}
		return (*failure.Load())(b.Events[0])
	}}
	r := start(t, p.conn, consumer.Config{DeadLetterAfter: 1, DeadLetters: l.store}, sink)
	r.reach(2)
	want := l.letters()

	fail(func(consumer.Event) error { return errors.New("connection refused") })
	_, err := l.store.RetryAll(t.Context(), "c")
	must(t, err)
	r.blocked(3)
	want[0].Retry, want[1].Retry = true, true
	if got := l.letters(); !reflect.DeepEqual(got, want) {
		t.Fatalf("during the outage the letters are\n%+v, want\n%+v", got, want)
	}

	fail(func(consumer.Event) error { return nil })
	testkit.Eventually(t, "the retries", func() bool { return len(l.letters()) == 0 })
	expectIDs(t, sink.ids(), []int64{1, 2})
}

func TestDropSeenSparesWhatHasComeSince(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		ctx, p, l := t.Context(), newProducer(t, sqlite(t)), newLedger(t, db)
		if none, err := l.store.SeenLetters(ctx, "c"); err != nil || none != (consumer.SeenLetters{}) {
			t.Errorf("without letters: %+v, %v", none, err)
		}
		p.add("order", 2)
		r := start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, l.sink(func(*gorm.DB, consumer.Event) error { return errors.New("no") }))
		r.reach(2)
		seen, err := l.store.SeenLetters(ctx, "c")
		must(t, err)
		p.add("order", 1)
		r.reach(3)

		// As if the third had failed by a clock that is behind.
		if n, err := l.store.DropSeen(ctx, "c", consumer.SeenLetters{Count: 2, Latest: l.letters()[2].FailedAt}); n != 0 || err != nil {
			t.Errorf("with three letters for two, it dropped %d, %v", n, err)
		}
		n, err := l.store.DropSeen(ctx, "c", seen)
		if left := l.letters(); err != nil || n != 2 || len(left) != 1 || left[0].Event.ID != 3 {
			t.Errorf("it dropped %d, %v, and left %+v", n, err, left)
		}
	})
}

func TestCancellingNeitherAcknowledgesNorBuries(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, sqlite(t)), newLedger(t, db)
		p.add("order", 1)
		for _, outcome := range []error{nil, context.Canceled, errors.New("interrupted")} {
			ctx, cancel := context.WithCancel(t.Context())
			must(t, consumer.Run(ctx, p.conn, consumer.Config{Name: "c", DeadLetterAfter: 1}, l.sink(func(tx *gorm.DB, _ consumer.Event) error {
				cancel()
				<-tx.Statement.Context.Done()
				return outcome
			})))
			l.expect()
			if l.checkpoint().ID != 0 || len(l.letters()) > 0 {
				t.Errorf("after %v: checkpoint %+v, dead letters %+v", outcome, l.checkpoint(), l.letters())
			}
		}
	})
}

func TestStoreListsAcrossConsumers(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		ctx, p := t.Context(), newProducer(t, sqlite(t))
		p.add("order", 3)
		for _, name := range []string{"b", "a"} {
			sink := effectsink.New(db, 1, func(context.Context, consumer.Event) error { return errors.New("no") })
			sink.Schema = "custom"
			start(t, p.conn, consumer.Config{Name: name, DeadLetterAfter: 1}, sink).reach(3)
		}
		store, err := consumer.OpenStore(ctx, db, "custom")
		must(t, err)
		page, err := store.DeadLetters(ctx, "", 1, 1)
		if err != nil || len(page) != 2 || page[0].Consumer != "a" || page[1].Event.ID != 2 {
			t.Errorf("page %+v, %v", page, err)
		}
		if n, err := store.DropAll(ctx, "a"); n != 3 || err != nil {
			t.Errorf("DropAll returned %d, %v", n, err)
		}
		if counts, err := store.CountDeadLetters(ctx); err != nil || !reflect.DeepEqual(counts, map[string]int{"b": 3}) {
			t.Errorf("counts %v, %v", counts, err)
		}
		all, err := store.Checkpoints(ctx)
		if err != nil || len(all) != 2 || all[0].Consumer != "a" || all[1].ID != 3 || all[1].MovedAt.IsZero() {
			t.Errorf("checkpoints %+v, %v", all, err)
		}
	})
}
