package store_test

import (
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/feedkit"
)

var must = feedkit.Must

// outbox is one process's use of a store: it remembers its last pass.
type outbox struct {
	*store.Store
	t   *testing.T
	db  *gorm.DB
	tip store.Tip
}

func openOutbox(t *testing.T, db *gorm.DB) *outbox {
	t.Helper()
	s, err := store.Open(t.Context(), db, "")
	must(t, err)
	return &outbox{Store: s, t: t, db: db}
}

func thing(id string) store.Event {
	return store.Event{EntityType: "thing", EntityID: id, Type: "created"}
}

func (o *outbox) tryAppend(tx *gorm.DB, events ...store.Event) error {
	return o.Append(func(query string, args ...any) error {
		_, err := tx.Statement.ConnPool.ExecContext(o.t.Context(), query, args...)
		return err
	}, events)
}

func (o *outbox) append(tx *gorm.DB, events ...store.Event) {
	o.t.Helper()
	must(o.t, o.tryAppend(tx, events...))
}

func (o *outbox) begin() *gorm.DB {
	tx := o.db.Begin()
	must(o.t, tx.Error)
	o.t.Cleanup(func() { tx.Rollback() })
	return tx
}

func (o *outbox) pass() store.Tip {
	o.t.Helper()
	tip, err := o.Pass(o.t.Context(), o.tip)
	must(o.t, err)
	o.tip = tip
	return tip
}

// read runs a pass and pages through the whole feed.
func (o *outbox) read(q store.Query) (events []store.Event) {
	o.t.Helper()
	q.Until = o.pass().Head
	if q.MaxEvents == 0 {
		q.MaxEvents, q.MaxBodyBytes = 5000, 1<<20
	}
	for q.After < q.Until {
		page, err := o.Read(o.t.Context(), q)
		must(o.t, err)
		events, q.After = append(events, page.Events...), page.Through
	}
	return events
}

// expect checks that the feed holds these entities, numbered from 1 with no hole but the skips.
func (o *outbox) expect(want ...string) {
	o.t.Helper()
	var got []string
	events := o.read(store.Query{})
	skips := o.skips()
	for i, e := range events {
		if got = append(got, e.EntityID); e.ID != skips.At(int64(i+1)) {
			o.t.Fatalf("event %d has id %d", i+1, e.ID)
		}
	}
	if !slices.Equal(got, want) {
		o.t.Fatalf("the feed holds %q, want %q", got, want)
	}
}

func (o *outbox) skips() store.Skips {
	o.t.Helper()
	skips, err := o.Skips(o.t.Context())
	must(o.t, err)
	return skips
}

func scalar[T any](t *testing.T, db *gorm.DB, query string) (value T) {
	t.Helper()
	must(t, db.Raw(query).Row().Scan(&value))
	return value
}

func idsOf(events []store.Event) (ids []int64) {
	for _, e := range events {
		ids = append(ids, e.ID)
	}
	return ids
}
