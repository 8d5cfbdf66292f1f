package reporting

import (
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/tests/dbtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyChangesAndRefreshesTouchTheDatabase(t *testing.T) {
	r := &List[int]{} // any query would panic
	must(t, r.flush(t.Context(), false))
	pending := func() int {
		changes, err := r.changes(false)
		must(t, err)
		for _, c := range changes {
			c.member.written = c.report
		}
		return len(changes)
	}
	busy, idle := r.Join(Key{Name: "busy"}, 0), r.Join(Key{Name: "idle"}, 0)
	first := pending()
	for i := range 1000 {
		busy.Update(func(n *int) { *n = i })
		idle.Update(func(n *int) { *n = 0 })
	}
	changed, unchanged := pending(), pending()
	r.refreshed = time.Now().Add(-refreshEvery)
	if refreshed := pending(); first != 2 || changed != 1 || unchanged != 0 || refreshed != 2 {
		t.Errorf("wrote %d, %d, %d and %d rows; want 2, 1, 0 and 2", first, changed, unchanged, refreshed)
	}
}

func TestTroubleIsRepeatedAndMissedWhenItIsNot(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		must(t, migrations.Feed.Apply(t.Context(), db, ""))
		d, err := sqldb.New(db, "")
		must(t, err)
		r := &List[int]{DB: d, Role: "r", Troubled: func(failures int) bool { return failures > 0 }}
		stuck := r.Join(Key{Name: "stuck"}, 3)
		r.Join(Key{Name: "well"}, 0)
		must(t, r.flush(t.Context(), false))
		must(t, r.eachPlace(t.Context(), func(db sqldb.DB) error {
			_, err := db.Pool.ExecContext(t.Context(), db.Q(`update outfeed.reports set seen = seen - $1`), 2*silentAfter.Milliseconds())
			return err
		}))
		expect := func(silent bool) {
			t.Helper()
			rows, err := r.Read(t.Context(), nil)
			if err != nil || len(rows) != 2 || rows[0].Silent != silent || rows[1].Silent {
				t.Errorf("got %+v, %v", rows, err)
			}
		}
		must(t, r.Forget(t.Context(), Key{Name: "well"})) // which is present, and so stays
		expect(true)
		stuck.writtenAt = time.Now().Add(-repeatEvery)
		must(t, r.flush(t.Context(), false))
		expect(false)
	})
}

func TestCopiesComeAndGo(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		must(t, migrations.Feed.Apply(t.Context(), db, ""))
		d, err := sqldb.New(db, "")
		must(t, err)
		for role, transient := range map[string]bool{"kept": false, "transient": true} {
			a, b := &List[int]{DB: d, Role: role, Transient: transient}, &List[int]{DB: d, Role: role, Transient: transient}
			expect := func(what string, present, gone int) {
				t.Helper()
				must(t, a.flush(t.Context(), false))
				must(t, b.flush(t.Context(), false))
				rows, err := a.Read(t.Context(), nil)
				must(t, err)
				got := map[bool]int{}
				for _, row := range rows {
					got[row.Present]++
				}
				if transient {
					gone = 0
				}
				if got[true] != present || got[false] != gone {
					t.Errorf("%s, %s: %+v", role, what, rows)
				}
			}
			first, _ := a.Join(Key{Name: "c"}, 1), b.Join(Key{Name: "c"}, 2)
			expect("two copies", 2, 0)
			first.Leave()
			expect("one has left", 1, 0)
			must(t, a.eachPlace(t.Context(), func(db sqldb.DB) error {
				_, err := db.Pool.ExecContext(t.Context(), db.Q(`update outfeed.reports set expires = expires - $1`), lifetime.Milliseconds())
				return err
			}))
			expect("the other's process has died", 0, 1)
			third := a.Join(Key{Name: "c"}, 3)
			expect("a third has come", 1, 0)
			third.Leave()
			expect("and gone", 0, 1)
		}
	})
}
