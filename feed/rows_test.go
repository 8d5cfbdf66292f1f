package feed_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func trackBalances(t *testing.T, db *gorm.DB, config feed.Config) *feed.Feed {
	dbtest.Exec(t, db, `create table balances (id integer primary key, cents integer)`, `insert into balances values (1, 10), (2, 10)`)
	f := feedkit.Open(t, db, config)
	feedkit.Must(t, f.Track(t.Context(), "balances", feed.Table{Type: "balance", Columns: []string{"id", "cents"}, NoBackfill: true}))
	return f
}

// rowStream hands over a subscription's batches as they are asked for.
type rowStream struct {
	t       *testing.T
	batches chan feed.RowBatch
	err     error // once batches is closed
	stop    func()
	// resume is the subscription that goes on after the last batch.
	resume feed.RowSubscription
}

func streamRows(t *testing.T, f *feed.Feed, s feed.RowSubscription) *rowStream {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	stream := &rowStream{t: t, batches: make(chan feed.RowBatch), resume: s}
	stream.resume.Held = map[string]feed.Held{"balance": s.Held["balance"]}
	var running sync.WaitGroup
	running.Go(func() {
		defer close(stream.batches)
		stream.err = f.SubscribeRows(ctx, s, func(b feed.RowBatch) error {
			select {
			case stream.batches <- b:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	})
	stream.stop = func() { cancel(); running.Wait() }
	t.Cleanup(stream.stop)
	return stream
}

func (s *rowStream) until(done func(feed.RowBatch) bool) feed.RowBatch {
	s.t.Helper()
	for b := range s.batches {
		s.resume.Cursor = b.Cursor
		for _, begun := range b.Begun {
			s.resume.Held[begun.Type] = feed.Held{Generation: begun.Generation}
		}
		for _, rows := range b.Rows {
			if rows.Fill != nil {
				s.resume.Held[rows.Type] = feed.Held{Generation: s.resume.Held[rows.Type].Generation, Fill: *rows.Fill}
			}
		}
		if done(b) {
			return b
		}
	}
	s.t.Fatalf("the subscription ended: %v", s.err)
	return feed.RowBatch{}
}

func isCut(b feed.RowBatch) bool   { return !b.Cut.IsZero() }
func hasRows(b feed.RowBatch) bool { return len(b.Rows) > 0 }

// The feed is not running, and the lock holds the read up until the change has committed without an id.
func TestCursorVouchesForRowsWhoseEventsHadNoID(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := trackBalances(t, db, feed.Config{})
	var sub feed.RowSubscription
	for i, cents := range []string{"77", "88"} { // in a fill, and in a cut
		tx := db.Begin()
		dbtest.Exec(t, tx, `lock table balances`, `update balances set cents = `+cents+` where id = 1`)
		s := streamRows(t, f, sub)
		s.until(func(feed.RowBatch) bool { return true })
		feedkit.Must(t, tx.Commit().Error)
		b := s.until(hasRows)
		if !strings.Contains(string(b.Rows[0].Lines), cents) || b.Position != int64(i) || feed.Vouched(b.Cursor) != int64(i+1) {
			t.Fatalf("the rows %q come at id %d, and the cursor vouches for id %d", b.Rows[0].Lines, b.Position, feed.Vouched(b.Cursor))
		}
		s.until(func(b feed.RowBatch) bool { return b.Position == int64(i+1) })
		s.stop()
		sub = s.resume
	}
}

func TestIdleCopyIsCutWithoutAQuery(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		t.Parallel()
		f := trackBalances(t, db, feed.Config{})
		feedkit.Run(t, f)
		s := streamRows(t, f, feed.RowSubscription{Heartbeat: 50 * time.Millisecond})
		s.until(isCut)
		defer feed.HoldStateReads(f)()
		began := time.Now()
		feedkit.Must(t, f.Append(db, feedkit.Events("other", 3)...))
		s.until(func(b feed.RowBatch) bool { return b.Position == 3 && b.Cut.After(began) })
	})
}

func TestIdleCutClaimsNoInstantAfterAGap(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := trackBalances(t, db, feed.Config{})
	s := streamRows(t, f, feed.RowSubscription{Heartbeat: 50 * time.Millisecond})
	s.until(isCut)
	dbtest.Exec(t, db, `alter table balances disable trigger user`, `update balances set cents = 0`)
	broken := time.Now()
	feed.StepCheckingTracks(t.Context(), f, 1)
	s.until(func(b feed.RowBatch) bool {
		if b.Cut.After(broken) {
			t.Fatal("a cut claims an instant at which the rows differed")
		}
		return !isCut(b) && time.Since(broken) > 500*time.Millisecond
	})
}

func TestCopyGetsTheChangeThatCompactionLeftAsASnapshot(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		const age = 5 * time.Millisecond
		dbtest.Exec(t, db, `create table balances (id integer primary key, cents integer)`, `insert into balances values (1, 10), (2, 10)`)
		f := feedkit.Open(t, db, feed.Config{Retention: []feed.Retention{{Type: "balance", CompactAfter: age, DeleteAfter: age}}})
		feedkit.Must(t, f.Track(t.Context(), "balances", feed.Table{Type: "balance", Columns: []string{"id", "cents"}}))
		s := streamRows(t, f, feed.RowSubscription{})
		s.until(isCut)
		s.stop()
		prune := func() {
			_, err := f.Describe(t.Context())
			feedkit.Must(t, err)
			time.Sleep(2 * age)
			_, err = f.Prune(t.Context())
			feedkit.Must(t, err)
		}

		// The first backfill leaves the generation alone.
		dbtest.Exec(t, db, `update balances set cents = 77 where id = 1`)
		feedkit.Must(t, f.Backfill(t.Context(), "balance", nil))
		prune()
		s = streamRows(t, f, s.resume)
		if b := s.until(isCut); !hasRows(b) || b.Rows[0].Fill != nil || !strings.Contains(string(b.Rows[0].Lines), "77") {
			t.Fatalf("the cut is %+v", b)
		}
		s.stop()

		dbtest.Exec(t, db, `delete from balances`)
		prune()
		err := f.SubscribeRows(t.Context(), s.resume, func(b feed.RowBatch) error {
			if isCut(b) {
				return errors.New("a cut came")
			}
			return nil
		})
		if !errors.Is(err, feed.ErrExpired) {
			t.Fatalf("after the tombstones were dropped: %v", err)
		}
	})
}

func TestStalledCopyHoldsNoConnection(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := trackBalances(t, db, feed.Config{})
	dbtest.Exec(t, db, `insert into balances select n, n from generate_series(3, 100) n`)
	s := streamRows(t, f, feed.RowSubscription{})
	s.until(hasRows)
	pool, err := db.DB()
	feedkit.Must(t, err)
	dbtest.Exec(t, db, `set local lock_timeout = '30s'; truncate balances`)
	testkit.Eventually(t, "every connection to be free", func() bool { return pool.Stats().InUse == 0 })
}
