package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/shard"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// mailbox records effects, which nothing rolls back.
type mailbox struct {
	mu   sync.Mutex
	sent []consumer.Event
}

func (m *mailbox) send(e consumer.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent = append(m.sent, e)
}

func (m *mailbox) count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.sent)
}

// expect checks that the events up to head were sent once, each entity's in order.
func (m *mailbox) expect(t *testing.T, head int64) {
	t.Helper()
	var got []int64
	last := map[string]int64{}
	for _, e := range m.sent {
		if e.ID < last[e.EntityID] {
			t.Errorf("entity %s got event %d after %d", e.EntityID, e.ID, last[e.EntityID])
		}
		last[e.EntityID] = e.ID
		got = append(got, e.ID)
	}
	slices.Sort(got)
	expectIDs(t, got, ids(1, head))
}

func query(t *testing.T, db *gorm.DB, sql string) string {
	d, err := sqldb.New(db, "")
	must(t, err)
	return d.Q(sql)
}

func awaitShards(t *testing.T, db *gorm.DB, count int) {
	t.Helper()
	testkit.Eventually(t, "the number of shards", func() bool {
		var rows int
		must(t, db.Raw(query(t, db, "select count(*) from outfeed.checkpoints")).Scan(&rows).Error)
		return max(1, rows-1) == count
	})
}

func standsBy(s consumer.Status) bool { return s.Standby }

func TestACleanStopHandsOverAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p := newProducer(t, sqlite(t))
		var box mailbox
		stopping := make(chan struct{})
		// Event 1 fails, so that other partitions get ahead of the checkpoint. One is mid-call at the stop.
		var busy atomic.Bool
		first := start(t, p.conn, consumer.Config{StopTimeout: time.Minute}, effectsink.New(db, 4, func(_ context.Context, e consumer.Event) error {
			if e.ID == 1 {
				return errors.New("not yet")
			}
			box.send(e)
			if e.ID > 50 && busy.CompareAndSwap(false, true) {
				<-stopping
			}
			return nil
		}))
		p.add("order", 100)
		testkit.Eventually(t, "a handler to be busy", busy.Load)
		second := start(t, p.conn, consumer.Config{}, effectsink.New(db, 3, func(_ context.Context, e consumer.Event) error {
			box.send(e)
			return nil
		}))
		second.until("the second copy to stand by", standsBy)
		first.cancel()
		close(stopping)
		first.stop()
		second.reach(100)
		second.stop()
		box.expect(t, 100)
	})
}

func TestACopyThatLostItsLeaseCommitsNothing(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	p, l := newProducer(t, sqlite(t)), newLedger(t, db)
	var calls atomic.Int64
	// The lease goes while the handler is in its transaction, and nobody moves the checkpoint.
	r := start(t, p.conn, consumer.Config{}, l.sink(func(*gorm.DB, consumer.Event) error {
		if calls.Add(1) > 1 {
			return nil
		}
		return db.Exec("update outfeed.sink_leases set holder = 'another', expires = expires + 3600000").Error
	}))
	r.until("a checkpoint", func(consumer.Status) bool { return l.checkpoint().Valid })
	p.add("order", 1)
	r.until("the copy to stand by", standsBy)
	l.expect()
	dbtest.Exec(t, db, "delete from outfeed.sink_leases")
	r.reach(1)
	l.expect(1)
}

func TestCopiesDivideTheShardsAndShowAsOneConsumer(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, sqlite(t)), newLedger(t, db)
		var seen [3]sync.Map
		var copies []*running
		stuck := shard.Shard{Index: 4, Count: 6}
		var failing atomic.Bool
		for i := range seen {
			copies = append(copies, start(t, p.conn, consumer.Config{Shards: 6}, l.sink(func(_ *gorm.DB, e consumer.Event) error {
				own := shard.Of(shard.Hash(e.EntityType, e.EntityID), 6)
				seen[i].Store(own, true)
				if own == stuck && failing.Load() {
					return errors.New("out of order")
				}
				return nil
			})))
		}
		var head int64
		testkit.Eventually(t, "each copy to have two shards", func() bool {
			p.add("order", 40)
			head += 40
			must(t, l.store.Wait(t.Context(), p.conn, "c", head))
			even := true
			for i := range seen {
				n := 0
				for range seen[i].Range {
					n++
				}
				seen[i].Clear()
				even = even && n == 2
			}
			return even
		})
		failing.Store(true)
		p.add("order", 40)
		testkit.Eventually(t, "one consumer with its slowest shard", func() bool {
			all, err := p.feed.Consumers(t.Context())
			must(t, err)
			return len(all) == 1 && all[0].Copies == 3 && all[0].Slowest == stuck && all[0].State == feed.ConsumerStuck
		})
		failing.Store(false)
		copies[0].stop()
		copies[1].stop()
		copies[2].reach(head + 40)
		l.expect(ids(1, head+40)...)

		must(t, l.store.Reset(t.Context(), "c", head+38))
		awaitShards(t, db, 6)
		copies[2].until("the shards to follow the reset", func(consumer.Status) bool { return l.checkpoint().ID == head+40 })
		l.expect(slices.Sorted(slices.Values(append(ids(1, head+40), head+39, head+40)))...)
	})
}

func TestChangingTheNumberOfShardsLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p := newProducer(t, sqlite(t))
		var box mailbox
		var head int64
		var last *running
		for round, count := range []int{1, 4, 3, 1, 8} {
			// Until the last round one entity fails, so each change finds the shards far apart.
			next := start(t, p.conn, consumer.Config{Shards: count}, effectsink.New(db, 2, func(_ context.Context, e consumer.Event) error {
				if e.EntityID == "7" && round < 4 {
					return errors.New("not yet")
				}
				box.send(e)
				return nil
			}))
			if last != nil {
				last.stop()
			}
			next.until("the subscriptions", func(s consumer.Status) bool { return s.Connected })
			awaitShards(t, db, count)
			before := box.count()
			p.add("order", 60)
			head += 60
			testkit.Eventually(t, "some effects", func() bool { return box.count() >= before+10 })
			last = next
		}
		last.reach(head)
		last.stop()
		box.expect(t, head)
	})
}

func TestTheServerSendsAShardOnlyItsShare(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.add("order", 200)
	var all []int64
	for i := range 4 {
		before := len(all)
		must(t, p.feed.Subscribe(t.Context(), feed.Subscription{Shard: feed.Shard{Index: i, Count: 4}, UntilHead: true}, func(b feed.Batch) error {
			for _, e := range b.Events {
				all = append(all, e.ID)
			}
			return nil
		}))
		if n := len(all) - before; n < 35 || n > 65 {
			t.Errorf("shard %d of 4 has %d of 200 entities", i, n)
		}
	}
	slices.Sort(all)
	expectIDs(t, all, ids(1, 200))
	err := p.feed.Subscribe(t.Context(), feed.Subscription{Shard: feed.Shard{Index: 4, Count: 4}}, nil)
	if !errors.Is(err, feed.ErrInvalidRequest) {
		t.Errorf("shard 4 of 4: %v", err)
	}
}

func TestAShardCommitsItsPartOfATransactionWhole(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	p, l := newProducer(t, dbtest.Open(t, dbtest.PostgresURL(t))), newLedger(t, db)
	p.add("order", 50)
	dbtest.Exec(t, db, "alter table applied add tx bigint default txid_current()")
	sink := l.sink(nil)
	sink.MaxBatch = 2
	start(t, p.conn, consumer.Config{Shards: 3}, sink).reach(50)
	var commits int
	must(t, db.Raw("select count(distinct tx) from applied").Scan(&commits).Error)
	if commits != 3 {
		t.Errorf("three shards applied one transaction in %d commits", commits)
	}
}

func TestShardsAreRefusedWhereTheyCannotWork(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	for count, want := range map[int]string{-1: "use 1 to 256", 257: "use 1 to 256", 2: "cannot be split"} {
		err := start(t, p.conn, consumer.Config{Shards: count}, &memory{}).wait()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d shards: %v", count, err)
		}
	}
}

func TestWaitReturnsOnceAWriteIsApplied(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, db), newLedger(t, sqlite(t))
		var open atomic.Bool
		// No heartbeat will take the checkpoints past the events of the other type.
		r := start(t, p.conn, consumer.Config{Shards: 2, Types: []string{"order"}, Heartbeat: time.Minute}, l.sink(func(*gorm.DB, consumer.Event) error {
			if !open.Load() {
				return errors.New("closed")
			}
			return nil
		}))
		r.until("the subscriptions", func(s consumer.Status) bool { return s.Connected })
		p.add("order", 1)
		p.add("other", 5)
		position, err := p.feed.Position(t.Context())
		must(t, err)
		remote, err := consumer.Position(t.Context(), p.conn)
		if position != 6 || remote != 6 {
			t.Fatalf("the positions are %d and %d (%v); want 6", position, remote, err)
		}
		short, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if err := l.store.Wait(short, p.conn, "c", position); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("while the event fails: %v", err)
		}
		open.Store(true)
		long, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		must(t, l.store.Wait(long, p.conn, "c", position))
		l.expect(1)
		if at := l.checkpoint().ID; at >= position {
			t.Errorf("the slowest checkpoint is at %d, so the wait proved nothing", at)
		}
	})
}

func TestWaitPassesOverTheUpdatesOfOtherColumns(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	p.trackUsers()
	dbtest.Exec(t, p.db, "insert into users values (1, 'Ann', 1)", "update users set name = 'Anne'")
	start(t, p.conn, consumer.Config{Changed: []string{"name"}, Heartbeat: time.Minute}, l.sink(nil)).reach(2)
	dbtest.Exec(t, p.db, "update users set age = 2")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	must(t, l.store.Wait(ctx, p.conn, "c", 3))
}

// A shard that is blocked at the first event after a skip has its checkpoint at the last skipped id.
func TestShardsChangeWhileOneIsBlockedAfterASkip(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	entity := func(index int) feed.Event {
		events := feedkit.Events("order", 20)
		return events[slices.IndexFunc(events, func(e feed.Event) bool { return shard.Shard{Index: index, Count: 2}.Has(e.EntityType, e.EntityID) })]
	}
	p.append(entity(0), entity(1))
	skip := feedkit.SkipYear(t, p.feed, p.db)
	p.append(entity(1))
	var box mailbox
	var mended atomic.Bool
	sink := effectsink.New(l.db, 1, func(_ context.Context, e consumer.Event) error {
		if e.ID != 2 && !mended.Load() {
			return errors.New("not yet")
		}
		box.send(e)
		return nil
	})
	first := start(t, p.conn, consumer.Config{Shards: 2}, sink)
	testkit.Eventually(t, "a checkpoint at the skip", func() bool {
		var highest int64
		must(t, l.db.Raw("select coalesce(max(event_id), 0) from outfeed_checkpoints").Scan(&highest).Error)
		return highest >= 2
	})
	first.stop()
	mended.Store(true)
	start(t, p.conn, consumer.Config{}, sink).reach(skip.Next)
	if box.count() != 3 {
		t.Errorf("sent %+v", box.sent)
	}
}

func TestACopyThatOnlyStoodByLeavesThePresentCheckpoint(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	p.add("order", 5)
	first := start(t, p.conn, consumer.Config{}, l.sink(nil))
	first.reach(5)
	second := start(t, p.conn, consumer.Config{}, l.sink(nil))
	second.until("the second copy to stand by", standsBy)
	p.add("order", 5)
	first.reach(10)
	second.stop()
	if at := second.status.Load().Checkpoint; at != 10 {
		t.Errorf("its last word is id %d, want 10", at)
	}
}
