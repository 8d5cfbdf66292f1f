package lease

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func newTable(t *testing.T, db *gorm.DB, ttl time.Duration) Table {
	t.Helper()
	dbtest.Exec(t, db, `create table if not exists leases (name text primary key, holder text not null, expires bigint not null)`)
	d, err := sqldb.New(db, "")
	if err != nil {
		t.Fatal(err)
	}
	return Table{DB: d, Name: "leases", TTL: ttl}
}

func fence(ctx context.Context, l *Lease) error {
	return l.table.DB.Write(ctx, func(tx sqldb.Querier) error { return l.Fence(ctx, tx) })
}

func TestOnlyTheLatestHolderPassesTheFence(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		ctx, table := t.Context(), newTable(t, db, time.Hour)
		first, err := table.acquire(ctx, "a")
		if first == nil || fence(ctx, first) != nil {
			t.Fatalf("a free lease was not taken: %v", err)
		}
		if l, err := table.acquire(ctx, "a"); l != nil || err != nil {
			t.Fatalf("a held lease: got %v, %v", l, err)
		}
		dbtest.Exec(t, db, `update leases set expires = expires - 3600001`)
		second, err := table.acquire(ctx, "a")
		if second == nil {
			t.Fatalf("an expired lease was not taken: %v", err)
		}
		first.release(ctx)
		if held, _ := first.renew(ctx); held || !errors.Is(fence(ctx, first), ErrLost) || fence(ctx, second) != nil {
			t.Fatal("the first holder outlived the takeover")
		}
	})
}

func TestHoldEndsWorkThatLostItsLeaseAndStartsItAgain(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		table, terms, done := newTable(t, db, 900*time.Millisecond), 0, errors.New("done")
		err := table.Hold(t.Context(), "a", func(ctx context.Context, _ *Lease) error {
			if terms++; terms > 1 {
				return done
			}
			dbtest.Exec(t, db, `update leases set holder = 'another'`)
			<-ctx.Done()
			return ctx.Err()
		})
		var left int64
		db.Table("leases").Count(&left)
		if !errors.Is(err, done) || left != 0 {
			t.Fatalf("got %v with %d leases left", err, left)
		}
	})
}

func TestAHolderPausedInItsTransactionIsReplaced(t *testing.T) {
	ctx, table := t.Context(), newTable(t, dbtest.Open(t, dbtest.PostgresURL(t)), 900*time.Millisecond)
	paused, err := table.acquire(ctx, "a")
	if paused == nil {
		t.Fatal(err)
	}
	err = table.DB.Write(ctx, func(tx sqldb.Querier) error {
		if err := paused.Fence(ctx, tx); err != nil {
			t.Error(err)
		}
		var other sync.WaitGroup
		other.Go(func() { _ = table.Hold(ctx, "a", func(context.Context, *Lease) error { return nil }) })
		other.Wait()
		return nil
	})
	if err == nil {
		t.Fatal("the paused holder committed after the takeover")
	}
}

func TestAFenceHoldsUpATakeoverButNotARenewal(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	table := newTable(t, db, time.Hour)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	l, err := table.acquire(ctx, "a")
	if l == nil {
		t.Fatal(err)
	}
	err = table.DB.Write(ctx, func(tx sqldb.Querier) error {
		if err := l.Fence(ctx, tx); err != nil {
			return err
		}
		if held, err := l.renew(ctx); !held {
			return errors.Join(errors.New("the renewal failed"), err)
		}
		dbtest.Exec(t, db, `update leases set expires = 0`)
		briefly, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		if other, _ := table.acquire(briefly, "a"); other != nil {
			return errors.New("the lease was taken behind the fence")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestWorkThatPanicsGivesUpItsLease(t *testing.T) {
	table := newTable(t, dbtest.Open(t, dbtest.PostgresURL(t)), time.Hour)
	func() {
		defer func() { _ = recover() }()
		_ = table.Hold(t.Context(), "a", func(context.Context, *Lease) error { panic("bug") })
	}()
	if l, err := table.acquire(t.Context(), "a"); l == nil {
		t.Fatalf("the lease is still held: %v", err)
	}
}

func TestALeaseThatCameTooLateStartsNoWork(t *testing.T) {
	table := newTable(t, dbtest.Open(t, dbtest.SQLitePath(t)), time.Hour)
	l, err := table.acquire(t.Context(), "a")
	if l == nil {
		t.Fatal(err)
	}
	err = l.run(t.Context(), time.Now().Add(-time.Hour), func(context.Context, *Lease) error { return errors.New("it worked") })
	if !errors.Is(err, ErrLost) {
		t.Fatalf("got %v", err)
	}
}

func TestFencedWorkOnASilentConnectionBeginsAgain(t *testing.T) {
	t.Parallel()
	proxy, url := dbtest.Proxy(t, dbtest.PostgresURL(t))
	table := newTable(t, dbtest.Open(t, url), 900*time.Millisecond)
	table.Fenced = true
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	silenced := false
	err := table.Hold(ctx, "a", func(ctx context.Context, l *Lease) error {
		return table.DB.Write(ctx, func(tx sqldb.Querier) error {
			if !silenced {
				silenced = true
				_ = fence(ctx, l) // leaves an idle connection for the renewals
				proxy.Blackhole()
			}
			return l.Fence(ctx, tx)
		})
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestFencedWorkThatFillsItsPoolIsNotEnded(t *testing.T) {
	t.Parallel()
	table := newTable(t, dbtest.Open(t, dbtest.PostgresURL(t)), 900*time.Millisecond)
	table.Fenced = true
	table.DB.Pool.SetMaxOpenConns(1)
	err := table.Hold(t.Context(), "a", func(ctx context.Context, _ *Lease) error {
		return table.DB.Write(ctx, func(sqldb.Querier) error {
			// A wait is counted when it begins, so the second shows that a renewal has given up.
			before := table.DB.Pool.Stats().WaitCount
			testkit.Eventually(t, "renewals to wait in vain", func() bool { return table.DB.Pool.Stats().WaitCount >= before+2 })
			if ctx.Err() != nil {
				t.Error("the work was ended")
			}
			return nil
		})
	})
	if err != nil {
		t.Fatal(err)
	}
}
