package lease

import (
	"context"
	"errors"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

const clockGoesBack = `update leases set expires = expires + 7200000`

func TestADeadHoldersWorkIsTakenOverAfterTheClockGoesBack(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		table := newTable(t, db, 900*time.Millisecond)
		if l, err := table.acquire(ctx, "g/a"); l == nil {
			t.Fatal(err)
		}
		// As the oldest member, the dead one is given the only name.
		dead := &Membership{row: &Lease{table: table, name: "g#0", holder: `["a"]`}, prefix: "g#"}
		if _, err := dead.Meet(ctx); err != nil {
			t.Fatal(err)
		}
		dbtest.Exec(t, db, clockGoesBack)
		worked := errors.New("worked")
		err := table.Share(ctx, "g", []string{"a"}, func(context.Context, string, *Lease) error { return worked })
		if !errors.Is(err, worked) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestALivingHolderKeepsItsLeaseAfterTheClockGoesBack(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		ctx, table := t.Context(), newTable(t, db, time.Hour)
		holder, err := table.acquire(ctx, "a")
		if holder == nil {
			t.Fatal(err)
		}
		dbtest.Exec(t, db, clockGoesBack)
		for range 2 {
			if l, err := table.acquire(ctx, "a"); l != nil || err != nil {
				t.Fatalf("got %v, %v", l, err)
			}
		}
		if held, err := holder.renew(ctx); !held {
			t.Fatalf("the renewal failed: %v", err)
		}
	})
}
