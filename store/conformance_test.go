package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
)

// TestConformance holds every way to reach a database to the same behaviour.
func TestConformance(t *testing.T) {
	bouncer := func(t testing.TB) string { return dbtest.PgBouncer(t, dbtest.PostgresURL(t)) }
	simple := func(t testing.TB) string {
		return dbtest.WithParam(t, dbtest.PostgresURL(t), "default_query_exec_mode", "simple_protocol")
	}
	databases := map[string]func(testing.TB) string{
		"sqlite": dbtest.SQLitePath, "postgres": dbtest.PostgresURL, "pgbouncer": bouncer, "simple protocol": simple,
	}
	cases := map[string]func(*testing.T, *outbox){
		"atomic":          testAtomic,
		"every field":     testEveryField,
		"invalid events":  testInvalidEvents,
		"filters":         testFilters,
		"page bytes":      testPageBytes,
		"time":            testTime,
		"one connection":  testOneConnection,
		"writers at once": testConcurrentWriters,
		"peek":            testPeek,
		"forced epoch":    testForcedEpoch,
	}
	for database, url := range databases {
		for name, test := range cases {
			t.Run(database+"/"+name, func(t *testing.T) { test(t, openOutbox(t, dbtest.Open(t, url(t)))) })
		}
	}
}

func testAtomic(t *testing.T, o *outbox) {
	tx := o.begin()
	o.append(tx, thing("rolled back"))
	tx.Rollback()

	tx = o.begin()
	o.append(tx, thing("a"), thing("b"), thing("c"))
	tx.SavePoint("s")
	o.append(tx, thing("undone"))
	tx.RollbackTo("s")
	o.append(tx, thing("d"))
	o.expect()
	must(t, tx.Commit().Error)
	o.expect("a", "b", "c", "d")
}

func testEveryField(t *testing.T, o *outbox) {
	full := store.Event{
		EntityType: strings.Repeat("é", 127), EntityID: strings.Repeat("𝄞", 256), Type: `it's "$1" outfeed.events`,
		TenantID: strings.Repeat("t", 255), ContentType: "application/x-anything",
		Payload: bytes.Repeat([]byte{0, 0xff, '\\', '\''}, store.MaxPayloadBytes/4), Metadata: map[string]string{"": "<\n>", "k": "ü"},
	}
	want := []store.Event{thing("NULL"), full, thing(` {"a\b", }` + "\n\t")}
	before := time.Now().Add(-time.Second)
	o.append(o.db, want...)
	read := o.read(store.Query{})
	got, err := o.Get(t.Context(), []int64{3, 99, 2, 1})
	must(t, err)
	for i := range want {
		want[i].ID, want[i].Time, want[i].TransactionID = int64(i+1), read[i].Time, 1
		if o.db.Name() == "sqlite" {
			want[i].TransactionID = want[i].ID
		}
		if read[i].Time.Before(before) || read[i].Time.After(time.Now().Add(time.Second)) {
			t.Errorf("event %d has the time %v", i+1, read[i].Time)
		}
	}
	if !reflect.DeepEqual(read, want) || !reflect.DeepEqual(got, want) {
		t.Error("the events changed on their way through the store")
	}
	filter := store.Filter{Tenants: []string{full.TenantID}, Entities: []string{full.EntityID}}
	if thin := o.read(store.Query{Filter: filter, MaxEvents: 10}); len(thin) != 1 || thin[0].ID != 2 || thin[0].Payload != nil {
		t.Errorf("a thin read by long id and tenant gave %d events", len(thin))
	}
}

func testInvalidEvents(t *testing.T, o *outbox) {
	bad := map[string]func(*store.Event){
		"EntityType is empty":         func(e *store.Event) { e.EntityType = "" },
		"EntityType is \"*\"":         func(e *store.Event) { e.EntityType = "*" },
		"EntityType has 256 bytes":    func(e *store.Event) { e.EntityType = strings.Repeat("x", 256) },
		"EntityID is empty":           func(e *store.Event) { e.EntityID = "" },
		"EntityID is not valid UTF-8": func(e *store.Event) { e.EntityID = "\xff" },
		"EntityID has 3000 bytes":     func(e *store.Event) { e.EntityID = strings.Repeat("x", 3000) },
		": Type is empty":             func(e *store.Event) { e.Type = "" },
		"TenantID contains NUL":       func(e *store.Event) { e.TenantID = "a\x00" },
		"ContentType contains NUL":    func(e *store.Event) { e.ContentType = "\x00" },
		"Payload has 2097153 bytes":   func(e *store.Event) { e.Payload = make([]byte, store.MaxPayloadBytes+1) },
		"Metadata key is not valid":   func(e *store.Event) { e.Metadata = map[string]string{"\xc3": ""} },
		"Metadata value contains NUL": func(e *store.Event) { e.Metadata = map[string]string{"k": "\x00"} },
		"Metadata has 65544 bytes":    func(e *store.Event) { e.Metadata = map[string]string{"k": strings.Repeat("v", 65536)} },
		"Metadata has 65540 bytes":    func(e *store.Event) { e.Metadata = map[string]string{"k": strings.Repeat("\x01", 10922)} },
	}
	tx := o.begin()
	for message, spoil := range bad {
		e := thing("bad")
		spoil(&e)
		err := o.tryAppend(tx, thing("good"), e)
		if !errors.Is(err, store.ErrInvalidEvent) || !strings.Contains(err.Error(), message) || !strings.Contains(err.Error(), "events[1]") {
			t.Errorf("got %v, want %s", err, message)
		}
	}
	o.append(tx, thing("after"))
	must(t, tx.Commit().Error)
	o.expect("after")
}

func testFilters(t *testing.T, o *outbox) {
	var all []store.Event
	for i := range 120 {
		all = append(all, store.Event{
			ID: int64(i + 1), EntityType: fmt.Sprint("type", i%5), EntityID: fmt.Sprint(i % 7),
			Type: fmt.Sprint("did", i%2), TenantID: []string{"", "a", "b"}[i%3],
		})
	}
	o.append(o.db, all...)
	many := []string{"type1"}
	for i := range 200 {
		many = append(many, fmt.Sprint("unused", i))
	}
	for _, q := range []store.Query{
		{Filter: store.Filter{Types: []string{"type3"}}},
		{Filter: store.Filter{Types: []string{"type4", "type0", "type4", "none"}}},
		{Filter: store.Filter{Types: many}},
		{Filter: store.Filter{Tenants: []string{""}}},
		{Filter: store.Filter{Tenants: []string{"b", ""}, EventTypes: []string{"did1"}}},
		{Filter: store.Filter{Types: []string{"type1", "type2"}, Tenants: []string{"a"}, Entities: []string{"3", "4"}}},
		{ExceptTypes: []string{"type0", "type2"}, After: 17},
	} {
		want := slices.DeleteFunc(slices.Clone(all[q.After:]), func(e store.Event) bool {
			return !q.Filter.Match(&e) || slices.Contains(q.ExceptTypes, e.EntityType)
		})
		q.MaxEvents = 4
		if got := idsOf(o.read(q)); len(want) == 0 || !slices.Equal(got, idsOf(want)) {
			t.Errorf("%+v: got %v, want %v", q, got, idsOf(want))
		}
	}

	o.append(o.db, store.Event{EntityType: "only-a", EntityID: "1", Type: "x", TenantID: "a"})
	o.pass()
	for tenant, want := range map[string]int{"a": 6, "b": 5, "c": 0} {
		if types, err := o.Types(t.Context(), []string{tenant}); err != nil || len(types) != want {
			t.Errorf("tenant %s has the types %v (%v), want %d", tenant, types, err, want)
		}
	}
	for tenant, want := range map[string]int{"a": 1, "b": 0} {
		types, err := o.Types(t.Context(), []string{tenant}, "only-a", "only", "only-a")
		if err != nil || len(types) != want {
			t.Errorf("of two names, tenant %s has the types %v (%v), want %d", tenant, types, err, want)
		}
	}
}

func testPageBytes(t *testing.T, o *outbox) {
	sizes := []int{0, 10, 9000, 0, 400, 400, 400, 400, 20000, 1}
	for _, size := range sizes {
		e := thing("x")
		e.Payload = make([]byte, size)
		o.append(o.db, e)
	}
	var got []int
	for q := (store.Query{Until: o.pass().Head, MaxEvents: 100, MaxBodyBytes: 1000}); q.After < q.Until; {
		page, err := o.Read(t.Context(), q)
		must(t, err)
		total := 0
		for _, e := range page.Events {
			got, total = append(got, len(e.Payload)), total+len(e.Payload)
		}
		if total > 1000 && len(page.Events) > 1 {
			t.Errorf("a page of %d events has %d bytes", len(page.Events), total)
		}
		q.After = page.Through
	}
	if !slices.Equal(got, sizes) {
		t.Errorf("read payloads of %v bytes, want %v", got, sizes)
	}
}

func testTime(t *testing.T, o *outbox) {
	var times []time.Time
	for i := range 5 {
		for len(times) > 0 && time.Since(times[i-1]) < 3*time.Millisecond { // SQLite's clock has milliseconds
			time.Sleep(time.Millisecond)
		}
		o.append(o.db, thing("x"))
		times = append(times, o.read(store.Query{})[i].Time)
	}
	for want, at := range append(times, times[4].Add(time.Microsecond)) {
		if got, err := o.Before(t.Context(), at, 5); err != nil || got != int64(want) {
			t.Errorf("the position before time %d is %d (%v)", want, got, err)
		}
	}
}

func testOneConnection(t *testing.T, o *outbox) {
	pool, err := o.db.DB()
	must(t, err)
	pool.SetMaxOpenConns(1)
	s, err := store.Open(t.Context(), o.db, "second")
	must(t, err)
	second := &outbox{Store: s, t: t, db: o.db}
	must(t, o.db.Transaction(func(tx *gorm.DB) error { return second.tryAppend(tx, thing("a")) }))
	second.expect("a")
	o.expect()
}

func testConcurrentWriters(t *testing.T, o *outbox) {
	dbtest.Exec(t, o.db, "create table things (id text primary key)")
	const writers, each = 6, 15
	var group errgroup.Group
	for w := range writers {
		group.Go(func() error {
			var tip store.Tip
			for i := range each {
				err := o.db.Transaction(func(tx *gorm.DB) error {
					var n int64 // reading first is what makes SQLite refuse a deferred transaction's write
					return errors.Join(tx.Table("things").Count(&n).Error, o.tryAppend(tx, store.Event{EntityType: fmt.Sprint(w), EntityID: fmt.Sprint(i), Type: "x"}))
				})
				if err != nil {
					return err
				}
				if tip, err = o.Pass(t.Context(), tip); err != nil {
					return err
				}
			}
			return o.NewEpoch(t.Context())
		})
	}
	must(t, group.Wait())
	next, skips := map[string]int{}, o.skips()
	for i, e := range o.read(store.Query{}) {
		if e.ID != skips.At(int64(i+1)) || e.EntityID != fmt.Sprint(next[e.EntityType]) {
			t.Fatalf("event %d is %+v", i+1, e)
		}
		next[e.EntityType]++
	}
	if got := slices.Collect(maps.Values(next)); !slices.Equal(got, slices.Repeat([]int{each}, writers)) {
		t.Errorf("events by writer: %v", next)
	}
}

func testForcedEpoch(t *testing.T, o *outbox) {
	o.append(o.db, thing("a"), thing("b"))
	before := o.pass()
	if o.pass().Epoch != before.Epoch {
		t.Fatal("a pass began an epoch without cause")
	}
	must(t, o.NewEpoch(t.Context()))
	epochs, err := o.Epochs(t.Context())
	must(t, err)
	after := o.pass()
	if last := epochs[len(epochs)-1]; after.Epoch == before.Epoch || last.Token != after.Epoch || last.After != 2 || last.FirstID <= 3 {
		t.Errorf("the epochs are %v, and the tip is %+v", epochs, after)
	}
}

func testPeek(t *testing.T, o *outbox) {
	full := store.Event{EntityType: "é", EntityID: "1", Type: "x", TenantID: "a", ContentType: "x/y", Payload: []byte{0, 0xff}, Metadata: map[string]string{"k": "v"}}
	large := thing("large")
	large.Payload = make([]byte, 9000)
	o.append(o.db, thing("old"))
	o.pass()
	o.append(o.db, thing("thin"), full, large, thing("after"))
	tip, peeked, err := o.PassAndPeek(t.Context(), o.tip)
	must(t, err)
	want := o.read(store.Query{})[1:3]
	if o.db.Name() == "sqlite" {
		want = nil
	}
	if tip.Head != 5 || !reflect.DeepEqual(peeked, want) {
		t.Errorf("at head %d, peeked %+v", tip.Head, peeked)
	}
}
