package consumer_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestOnceAcrossRestartsInTheProducersOwnDatabase(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, db), newLedger(t, db)
		for round := range int64(3) {
			p.add("order", 90)
			r := start(t, p.conn, consumer.Config{}, l.sink(nil))
			p.add("order", 10)
			r.reach(100 * (round + 1))
			r.stop()
		}
		l.expect(ids(1, 300)...)
	})
}

func TestOnceWithCompetingCopies(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, sqlite(t)), newLedger(t, db)
		var copies []*running
		for i := range 3 {
			sink := l.sink(nil)
			sink.MaxBatch = 3 + 4*i
			copies = append(copies, start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, sink))
		}
		for range 20 {
			p.add("order", 10)
		}
		testkit.Eventually(t, "the checkpoint", func() bool { return l.checkpoint().ID == 200 })
		for _, r := range copies {
			r.stop()
		}
		l.expect(ids(1, 200)...)
		if letters := l.letters(); len(letters) > 0 {
			t.Errorf("competing made dead letters: %+v", letters)
		}
	})
}

func TestPausedCopyCommitsNothing(t *testing.T) {
	t.Parallel()
	for name, outcome := range map[string]error{"succeeds": nil, "fails": errors.New("duplicate key")} {
		t.Run("its handler "+name, func(t *testing.T) {
			p, l := newProducer(t, sqlite(t)), newLedger(t, dbtest.Open(t, dbtest.PostgresURL(t)))
			p.add("order", 1)
			paused, wake := make(chan struct{}), make(chan struct{})
			first := start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, l.sink(func(_ *gorm.DB, e consumer.Event) error {
				if e.ID > 1 {
					return nil
				}
				close(paused)
				<-wake
				return outcome
			}))
			<-paused
			dbtest.Exec(t, l.db, "delete from outfeed.sink_leases") // as it would run out
			p.add("order", 4)
			second := start(t, p.conn, consumer.Config{}, l.sink(nil))
			second.reach(5)
			second.stop()
			close(wake)
			p.add("order", 1)
			first.reach(6)
			l.expect(ids(1, 6)...)
			if letters := l.letters(); len(letters) > 0 {
				t.Errorf("the paused copy stored %+v", letters)
			}
		})
	}
}

func TestOnceAcrossSIGKILL(t *testing.T) {
	if url := os.Getenv("CONSUMER_TEST_DB"); url != "" {
		l := &ledger{t: t, db: dbtest.Open(t, url)}
		sink := l.sink(func(*gorm.DB, consumer.Event) error { time.Sleep(time.Millisecond); return nil })
		sink.MaxBatch = 7
		t.Fatal(consumer.Run(t.Context(), dial(t, os.Getenv("CONSUMER_TEST_ADDR")), consumer.Config{Name: "c"}, sink))
	}
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, url string) {
		p, l := newProducer(t, sqlite(t)), newLedger(t, dbtest.Open(t, url))
		p.add("order", 300)
		for range 4 {
			from := l.checkpoint().ID
			cmd := exec.Command(os.Args[0], "-test.run=^TestOnceAcrossSIGKILL$")
			cmd.Env = append(os.Environ(), "CONSUMER_TEST_DB="+url, "CONSUMER_TEST_ADDR="+p.addr)
			process := testkit.Start(t, cmd)
			testkit.Eventually(t, "progress", func() bool { return l.checkpoint().ID >= min(from+14, 300) })
			process.Kill()
		}
		start(t, p.conn, consumer.Config{}, l.sink(nil)).reach(300)
		l.expect(ids(1, 300)...)
	})
}

func TestFailingEventBlocksVisibly(t *testing.T) {
	t.Parallel()
	for cause, fail := range map[string]func() error{
		"no such customer":   func() error { return errors.New("no such customer") },
		"database is locked": func() error { return errors.New("database is locked") },
		"panic: boom":        func() error { panic("boom") },
	} {
		t.Run(cause, func(t *testing.T) {
			dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
				p, l := newProducer(t, sqlite(t)), newLedger(t, db)
				p.add("order", 10)
				var fixed atomic.Bool
				r := start(t, p.conn, consumer.Config{}, l.sink(func(_ *gorm.DB, e consumer.Event) error {
					if e.ID == 6 && !fixed.Load() {
						return fail()
					}
					return nil
				}))
				s := r.blocked(3)
				blamed, ok := errors.AsType[*consumer.EventError](s.Err)
				if !ok || blamed.Event.ID != 6 || !strings.Contains(s.Err.Error(), cause) || s.Since.IsZero() {
					t.Fatalf("status %+v", s)
				}
				if log := r.log.String(); !strings.Contains(log, "event=6") || !strings.Contains(log, cause) || !strings.Contains(log, "retry_in=") {
					t.Errorf("log: %s", log)
				}
				l.expect(ids(1, 5)...)
				if c := l.checkpoint(); c.ID != 5 || len(l.letters()) > 0 {
					t.Errorf("checkpoint %+v, dead letters %+v", c, l.letters())
				}
				fixed.Store(true)
				r.until("recovery", func(s consumer.Status) bool { return s.Checkpoint == 10 && s.Err == nil })
				l.expect(ids(1, 10)...)
			})
		})
	}
}

func TestFailureThatShowsAtCommitIsTracedToItsEvent(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{
		"deferred constraint": "insert into once values (1), (1)",
		"dropped error":       "select 1/0",
	} {
		t.Run(name, func(t *testing.T) {
			p, l := newProducer(t, sqlite(t)), newLedger(t, dbtest.Open(t, dbtest.PostgresURL(t)))
			dbtest.Exec(t, l.db, "create table once (n int unique deferrable initially deferred)")
			p.add("order", 20)
			start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, l.sink(func(tx *gorm.DB, e consumer.Event) error {
				if e.ID == 13 {
					tx.Exec(statement)
				}
				return nil
			})).reach(20)
			l.expect(append(ids(1, 12), ids(14, 20)...)...)
			if letters := l.letters(); len(letters) != 1 || letters[0].Event.ID != 13 {
				t.Errorf("dead letters %+v", letters)
			}
		})
	}
}

func TestPermanentErrorStopsRun(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	p.add("order", 1)
	cause := errors.New("no such column")
	r := start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, l.sink(func(*gorm.DB, consumer.Event) error { return consumer.Permanent(cause) }))
	if err := r.wait(); !errors.Is(err, cause) || !strings.Contains(err.Error(), "event 1") || !errors.Is(r.status.Load().Err, cause) {
		t.Errorf("Run returned %v", err)
	}
	if l.checkpoint().ID != 0 || len(l.letters()) > 0 {
		t.Error("the event was passed over")
	}
}

func TestOutageOfTheConsumersDatabaseIsOutlasted(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	proxy, through := dbtest.Proxy(t, url)
	p, l := newProducer(t, sqlite(t)), newLedger(t, dbtest.Open(t, url))
	sink := (&ledger{t: t, db: dbtest.Open(t, through)}).sink(nil)
	down := func() { proxy.Refuse(true); proxy.Cut() }

	down()
	r := start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, sink)
	for round := range int64(2) {
		p.add("order", 10)
		r.blocked(3)
		proxy.Refuse(false)
		r.until("recovery", func(s consumer.Status) bool { return s.Checkpoint == 10*(round+1) && s.Err == nil })
		down()
	}
	l.expect(ids(1, 20)...)
}
