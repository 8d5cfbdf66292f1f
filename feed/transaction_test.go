package feed_test

import (
	"fmt"
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func note(id string) feed.Event { return feed.Event{EntityType: "note", EntityID: id, Type: "made"} }

func begin(t *testing.T, db *gorm.DB) *gorm.DB {
	tx := db.Begin()
	must(t, tx.Error)
	t.Cleanup(func() { tx.Rollback() })
	return tx
}

// expectGroups compares each event's entity and transaction id.
func expectGroups(t *testing.T, events []feed.Event, want ...string) {
	t.Helper()
	var got []string
	for _, e := range events {
		got = append(got, fmt.Sprint(e.EntityID, " in ", e.TransactionID))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestInterleavedTransactionsAreNumberedApart(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{})
	live := follow(t, f, feed.Subscription{})
	a, b := begin(t, db), begin(t, db)
	must(t, f.Append(a, note("a1")))
	must(t, f.Append(b, note("b1")))
	must(t, a.Transaction(func(savepoint *gorm.DB) error { return f.Append(savepoint, note("a2")) }))
	must(t, f.Append(b, note("b2")))
	must(t, b.Commit().Error)
	must(t, f.Append(db, note("c")))
	must(t, f.Append(a, note("a3")))
	must(t, a.Commit().Error)

	want := []string{"b1 in 1", "b2 in 1", "c in 3", "a1 in 4", "a2 in 4", "a3 in 4"}
	_, err := f.Describe(t.Context())
	must(t, err)
	expectGroups(t, live.through(6), want...)
	stored, _ := replay(t, feedkit.Open(t, db, feed.Config{}), feed.Subscription{})
	expectGroups(t, stored, want...)
	page, err := f.History(t.Context(), feed.HistoryQuery{TransactionID: 1})
	must(t, err)
	expectGroups(t, page.Events, "b2 in 1", "b1 in 1")

	var grown []int
	must(t, db.Raw(`select pg_column_size(e.*) - pg_column_size(jsonb_populate_record(e, '{"transaction_id": null}')) from outfeed.events e`).Scan(&grown).Error)
	if slices.Max(grown) >= 16 || slices.Min(grown) < 8 { // The padding before it is otherwise after the row.
		t.Errorf("the transaction id adds %v bytes to the rows", grown)
	}
}

func TestALongReplayHasTransactionIDs(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{})
	for range 5 {
		must(t, f.Append(db, feedkit.Events("thing", 1000)...))
	}
	events, _ := replay(t, f, feed.Subscription{OmitPayloads: true})
	wrong := slices.IndexFunc(events, func(e feed.Event) bool { return e.TransactionID != (e.ID-1)/1000*1000+1 })
	if len(events) != 5000 || wrong >= 0 {
		t.Fatalf("of %d events, the one at %d has the wrong transaction", len(events), wrong)
	}
}

// A dump holds the transaction ids of another server.
func TestRestoredRowsJoinNoLaterTransaction(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{})
	restore, later := begin(t, db), begin(t, db)
	must(t, restore.Exec("select pg_current_xact_id()").Error)
	var xid string
	must(t, later.Raw("select pg_current_xact_id()::text").Scan(&xid).Error)
	must(t, restore.Exec(`insert into outfeed.pending (xid, entity_type, entity_id, event_type, metadata)
		values (?::xid8, '*', '', 'annotation', '{"actor": "old"}'), (?::xid8, 'note', 'old', 'made', null), ('7', 'note', 'between', 'made', null)`, xid, xid).Error)
	must(t, restore.Commit().Error)
	must(t, f.Append(later, note("new")))
	must(t, later.Commit().Error)
	events, _ := replay(t, f, feed.Subscription{})
	expectGroups(t, events, "old in 1", "between in 2", "new in 3")
	expectMetadata(t, events, "old actor=old", "between", "new")
}

func TestSQLiteGroupsOnlyWhatTransactionEncloses(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Open(t, db, feed.Config{})
	must(t, f.Append(db, note("a"), note("b")))
	must(t, f.Transaction(db, func(tx *gorm.DB) error {
		must(t, f.Append(tx, note("c")))
		must(t, f.Transaction(tx, func(tx *gorm.DB) error { return f.Append(tx, note("d")) }))
		return f.Append(tx, note("e"))
	}))
	must(t, f.Append(db, note("f")))
	events, _ := replay(t, f, feed.Subscription{})
	expectGroups(t, events, "a in 1", "b in 2", "c in 3", "d in 3", "e in 3", "f in 6")
}

func TestABatchSaysWhetherItsTransactionMayGoOn(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		other := feed.Event{EntityType: "other", EntityID: "x", Type: "made"}
		for _, events := range [][]feed.Event{{note("1"), other, note("3")}, {note("4"), other}, {other, note("7"), note("8"), other}} {
			must(t, f.Transaction(db, func(tx *gorm.DB) error { return f.Append(tx, events...) }))
		}
		for name, c := range map[string]struct {
			start, until int64
			want         string
		}{
			"to the head":          {0, 0, "[] false;[1] true;[3] false;[4] false;[7] true;[8] false;"},
			"from inside":          {7, 0, "[] true;[8] false;"},
			"from the head":        {9, 0, "[] false;"},
			"to an id that splits": {4, 7, "[] true;[7] true;"},
		} {
			var got string
			must(t, f.Subscribe(t.Context(), feed.Subscription{
				Filter: feed.Filter{Types: []string{"note"}}, Start: feed.Start{After: c.start}, Until: c.until, UntilHead: true, MaxBatchEvents: 1,
			}, func(b feed.Batch) error {
				got += fmt.Sprint(feedkit.IDs(b.Events), " ", b.TransactionContinues, ";")
				return nil
			}))
			if got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
		}
	})
}
