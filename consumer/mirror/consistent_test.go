package mirror_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// afterwards lets a test look at the tables after each commit.
type afterwards struct {
	consumer.Sink
	look func(consumer.Batch)
}

func (s afterwards) Apply(ctx context.Context, b consumer.Batch) error {
	err := s.Sink.Apply(ctx, b)
	if err == nil {
		s.look(b)
	}
	return err
}

func TestNoCommitShowsHalfATransfer(t *testing.T) {
	alike(t, func(p *pair) {
		for _, name := range []string{"giro", "savings"} {
			p.produce(`create table `+name+` (id bigint primary key, balance bigint)`, `insert into `+name+` values (0, 0), (1, 0), (2, 0)`)
		}
		p.trackAll("giro", "savings")
		ctx, stop := context.WithCancel(p.Context())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			for i := 1; ctx.Err() == nil; i++ {
				err := p.source.Transaction(func(tx *gorm.DB) error {
					tx.Exec(`update giro set balance = balance - ? where id = ?`, i, i%3)
					return tx.Exec(`update savings set balance = balance + ? where id = ?`, i, i/3%3).Error
				})
				if err != nil {
					p.Error(err)
					return
				}
				time.Sleep(time.Millisecond) // leaves SQLite's lock to others
			}
		})

		var seen atomic.Int64
		filled := false
		look := func(b consumer.Batch) {
			filled = filled || endsCut(b)
			if !filled {
				return
			}
			var sum int64
			err := p.copy.Raw(`select (select sum(balance) from giro) + (select sum(balance) from savings)`).Scan(&sum).Error
			if err != nil || sum != 0 {
				p.Errorf("the accounts add up to %d: %v", sum, err)
			}
			if rowsIn(b) > 0 {
				seen.Add(1)
			}
		}
		awaitCommits := func() {
			from := seen.Load()
			testkit.Eventually(p, "commits with rows", func() bool { return seen.Load() > from+8 })
		}
		start := func() *running {
			return p.startSink(pageByPage{afterwards{p.whole(), look}, func(consumer.Batch) bool { return false }})
		}
		r := start()
		awaitCommits()
		must(p, p.feed.Backfill(p.Context(), "giro", nil)) // which resyncs one table
		awaitCommits()
		r.stop()
		must(p, p.store().Reset(p.Context(), "copy", 0))
		start()
		awaitCommits()
		stop()
		writer.Wait()
		p.sameIn(`select balance from giro order by id`)
	})
}

func TestALargeTransactionIsStagedThroughAStopAndShownAtOnce(t *testing.T) {
	alike(t, func(p *pair) {
		p.items()
		p.produce(fill(1, wideRows))
		r := p.start()
		p.converges()
		r.stop()
		before := lines(p, p.copy, itemLines)
		p.produce(widen("c"))
		p.takeOnePage(p.sink())
		p.expect(before...)
		if report := p.expectDifferences(true); report.Behind != wideRows {
			p.Errorf("with rows staged, verify reported %+v", report)
		}
		p.produce(`delete from items where id = 1`, `update items set name = 'later' where id = 2`)
		p.start()
		p.converges()
	})
}

func TestAHotRowIsWrittenOnceHoweverOftenItWasStaged(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 1))
		r := p.start()
		p.converges()
		r.stop()
		// The cuts are taken out of three runs, which leaves three versions of the row in staging.
		for i := range 3 {
			p.produce(fmt.Sprintf(`update items set name = 'v%d'`, i))
			p.takeOnePage(intercepted{p.sink(), func(b consumer.Batch) error {
				b.Rows[0].Cut = nil
				return nil
			}})
		}
		p.expect("1 org1 name1")
		p.start()
		p.converges()
		p.gives(`select ctid::text from items`, "(0,2)")
	}, "postgres-postgres")
}

func TestAnIdleMirrorWritesNothingWhileItsAsOfMoves(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(createItems)
		p.trackAll("items")
		p.produce(fill(1, 2))
		r := p.startSink(p.whole())
		p.caughtUp()
		steps := lines(p, p.copy, `select step from `+p.own("mirror_states"))
		since := time.Now()
		testkit.Eventually(p, "a later instant", func() bool { return r.status().Copy.AsOf.After(since) })
		p.gives(`select step from `+p.own("mirror_states"), steps...)
		testkit.Eventually(p, "the producer to list the phase", func() bool {
			all, err := p.feed.Consumers(p.Context())
			return err == nil && len(all) == 1 && all[0].Copy.Phase == consumer.Consistent && !all[0].Copy.AsOf.IsZero()
		})
	}, "postgres-sqlite")
}

func TestIdleMirrorsShareTheirQuestionsToTheDatabase(t *testing.T) {
	t.Parallel()
	const mirrors = 12
	url := dbtest.PostgresURL(t)
	config, err := pgx.ParseConfig(url)
	must(t, err)
	statements := new(statementCounter)
	config.Tracer = statements
	pool := stdlib.OpenDB(*config)
	t.Cleanup(func() { _ = pool.Close() })
	counted, err := gorm.Open(postgres.New(postgres.Config{Conn: pool}))
	must(t, err)
	p := newPair(t, openKind(t, "sqlite"), counted)
	p.produce(createItems)
	p.track(itemsTable())
	p.produce(fill(1, 1))
	var beats atomic.Int64
	for i := range mirrors {
		p.config.Name = fmt.Sprint("copy", i)
		p.tamper(fmt.Sprintf(`create table %s (id bigint primary key, org text, name text)`, p.config.Name))
		p.startSink(afterwards{mirror.New(p.copy, p.conn, mirror.Config{Type: "item", Table: p.config.Name}), func(consumer.Batch) { beats.Add(1) }})
		p.runs = p.runs[len(p.runs)-1:]
		p.caughtUp()
	}
	// Alone, each would ask three times for each heartbeat.
	asked, from := statements.n.Load(), beats.Load()
	testkit.Eventually(t, "heartbeats", func() bool { return beats.Load() > from+20*mirrors })
	if asked, beats := statements.n.Load()-asked, beats.Load()-from; asked > beats {
		t.Errorf("%d idle mirrors sent %d statements during %d heartbeats in all", mirrors, asked, beats)
	}
}

type statementCounter struct{ n atomic.Int64 }

func (c *statementCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.n.Add(1)
	return ctx
}

func (*statementCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
