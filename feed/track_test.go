package feed_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestCaptureRules(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		created := r.do(`insert into items (id, org, name) values (1, 'a', 'x')`, "created 1@a")
		r.expectStates(created, `{"id":1,"name":"x"}`)
		if e := created[0]; e.EntityType != "item" || e.Payload != nil || e.Metadata != nil {
			r.Fatalf("the event is %+v, want a thin one", e)
		}
		r.do(`update items set name = 'X'`, "updated 1@a")
		r.do(`update items set name = null`, "updated 1@a")
		r.do(`update items set name = name, secret = 's'`)

		r.do(`update items set removed = '2024-01-01'`, "deleted 1@a")
		r.expectStates(created, "gone")
		r.do(`update items set name = 'y', removed = '2024-01-02'`)
		r.do(`update items set removed = null`, "created 1@a")

		r.expectStates(r.do(`update items set org = 'b'`, "deleted 1@a", "created 1@b"), "gone", `{"id":1,"name":"y"}`)
		r.expectStates(r.do(`update items set id = 2`, "deleted 1@b", "created 2@b"), "gone", `{"id":2,"name":"y"}`)
		r.do(`update items set org = null`, "deleted 2@b", "created 2")
		r.do(`update items set org = ''`)
		r.do(`delete from items`, "deleted 2")

		r.do(`insert into items (id, removed) values (3, '2024-01-01')`)
		r.do(`delete from items`)

		r.do(`insert into items (id, org, removed) values (4, 'a', null), (5, 'a', '2024-01-01')`, "created 4@a")
		r.do(r.pick(`truncate items`, `delete from items`), "deleted 4@a")
		r.expectProblem("")
	})
}

func TestCaptureSoftDeleteByFlagOrNumber(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		for _, c := range []struct{ name, live, dead string }{{"boolean", "false", "true"}, {"bigint", "0", "1700000000"}, {"real", "0", "0.5"}, {"numeric", "0.00", "10.0"}} {
			r.exec(fmt.Sprintf(`create table by_%s (id int primary key, gone %[1]s)`, c.name))
			r.track("by_"+c.name, feed.Table{Type: c.name, Columns: []string{"id"}, SoftDelete: "gone"})
			r.do(fmt.Sprintf(`insert into by_%s values (1, %s), (2, null), (3, %s)`, c.name, c.live, c.dead), "created 1", "created 2")
			r.do(fmt.Sprintf(`update by_%s set gone = %s where id = 1`, c.name, c.dead), "deleted 1")
		}
	})
}

type capturedUser struct {
	ID        int64 `gorm:"primaryKey;autoIncrement:false"`
	Org, Name string
	DeletedAt gorm.DeletedAt
}

func (r *captureRig) trackUsers() {
	r.Helper()
	r.ok(r.db.AutoMigrate(&capturedUser{}))
	r.track(&capturedUser{}, feed.Table{Type: "user", Columns: []string{"id", "name"}, Tenant: "org"})
}

func TestCaptureGORMStatements(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackUsers()
		var users []capturedUser
		var deleted []string
		for id := range int64(50) {
			users, deleted = append(users, capturedUser{ID: id + 100, Org: "bulk"}), append(deleted, fmt.Sprintf("deleted %d@bulk", id+100))
		}
		r.ok(r.db.Create(users).Error)
		r.recorder.Events()
		r.ok(r.db.Where("org = ?", "nobody").Delete(&capturedUser{}).Error)
		r.expect()
		r.ok(r.db.Where("org = ?", "bulk").Delete(&capturedUser{}).Error)
		r.expect(deleted...)

		r.ok(r.db.Create([]capturedUser{{ID: 1, Org: "a", Name: "old"}, {ID: 2, Org: "a", Name: "same"}}).Error)
		r.expect("created 1@a", "created 2@a")
		mixed := []capturedUser{{ID: 1, Org: "a", Name: "new"}, {ID: 2, Org: "a", Name: "same"}, {ID: 3, Org: "b"}}
		r.ok(r.db.Clauses(clause.OnConflict{UpdateAll: true}).Create(mixed).Error)
		r.expect("updated 1@a", "created 3@b")
		r.ok(r.db.Clauses(clause.OnConflict{DoNothing: true}).Create([]capturedUser{{ID: 1, Org: "z"}, {ID: 4, Org: "b"}}).Error)
		r.expect("created 4@b")

		r.ok(r.db.Transaction(func(tx *gorm.DB) error {
			tx.Create(&capturedUser{ID: 5})
			_ = tx.Transaction(func(tx *gorm.DB) error {
				tx.Create(&capturedUser{ID: 6})
				return errors.New("roll back")
			})
			return tx.Create(&capturedUser{ID: 7}).Error
		}))
		r.expect("created 5", "created 7")

		tenants := map[string]int{"a": 0, "b": 1}
		head, err := r.feed.Describe(r.Context())
		r.ok(err)
		r.ok(r.db.Unscoped().Delete(&capturedUser{}, 3).Error)
		r.expect("deleted 3@b")
		for tenant, want := range tenants {
			got := 0
			s := feed.Subscription{Filter: feed.Filter{Tenants: []string{tenant}}, Start: feed.Start{After: head.Head}, UntilHead: true}
			r.ok(r.feed.Subscribe(r.Context(), s, func(b feed.Batch) error { got += len(b.Events); return nil }))
			if got != want {
				r.Errorf("tenant %s got %d events for a delete by key, want %d", tenant, got, want)
			}
		}
	})
}

func TestCaptureCascade(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table parents (id int primary key)`, `insert into parents values (1)`,
			`create table children (id int primary key, parent int references parents on delete cascade)`)
		r.track("children", feed.Table{Type: "child", Columns: []string{"parent"}})
		r.do(`insert into children values (7, 1)`, "created 7")
		r.do(`delete from parents`, "deleted 7")
	})
}

func TestCaptureAwkwardNames(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table "outfeed.It's $1 ""A"" {type} %s" ("$1 ?" text, "a\""b" int, "old" text, "<§é>" text, "state" text, primary key ("$1 ?", "a\""b"))`)
		name := `outfeed.It's $1 "A" {type} %s`
		r.track(name, feed.Table{Type: `it's \ outfeed.$1 %d`, Columns: []string{`a\"b`, "<§é>", "state"}, Tenant: "old", History: true})
		quoted := `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		const id, want = `["x\\\"',y",2]@t`, `{"a\\\"b":2,"<§é>":"é","state":null}`
		events := r.do(`insert into `+quoted+` values ('x\"'',y', 2, 't', 'é', null)`, "created "+id)
		r.expectStates(events, want)
		r.backfill(events[0].EntityType)
		if snapshot := r.expect("snapshot " + id)[0]; string(snapshot.Payload) != want || string(events[0].Payload) != want {
			r.Fatalf("the payloads are %s and %s", events[0].Payload, snapshot.Payload)
		}
		r.do(r.pick("truncate ", "delete from ")+quoted, "deleted "+id)
		r.ok(r.feed.Untrack(r.Context(), events[0].EntityType))
	})
}

func TestCaptureWideTable(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		columns := make([]string, 600)
		for i := range columns {
			columns[i] = fmt.Sprint("c", i)
		}
		r.exec(`create table wide (id int primary key, ` + strings.Join(columns, " text, ") + ` text)`)
		r.track("wide", feed.Table{Type: "wide", Columns: columns, History: true})
		r.do(`insert into wide (id) values (1)`, "created 1")
		events := r.do(`update wide set c599 = 'last'`, "updated 1")
		if r.expectStates(events, string(events[0].Payload)); !strings.HasSuffix(string(events[0].Payload), `"c599":"last"}`) {
			r.Fatalf("the payload is %s", events[0].Payload)
		}
	})
}

func TestCaptureHistory(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		table := itemsTable()
		table.History = true
		r.exec(createItems)
		r.track("items", table)
		r.exec(`insert into items (id, name) values (1, 'a')`, `update items set name = 'b'`, `delete from items`)
		var payloads []string
		for _, e := range r.expect("created 1", "updated 1", "deleted 1") {
			payloads = append(payloads, e.ContentType+string(e.Payload))
		}
		if want := []string{`application/json{"id":1,"name":"a"}`, `application/json{"id":1,"name":"b"}`, ""}; !slices.Equal(payloads, want) {
			r.Fatalf("the payloads are %q, want %q", payloads, want)
		}

		fits := strings.Repeat("x", store.MaxPayloadBytes-len(`{"id":2,"name":""}`))
		r.ok(r.db.Exec(`insert into items (id, name) values (2, ?), (3, ?), (4, 'small')`, fits, fits+"x").Error)
		events := r.expect("created 2", "created 3", "created 4")
		r.expectStates(events, "too large", "too large", `{"id":4,"name":"small"}`)
		r.backfill("item")
		for _, events := range [][]feed.Event{events, r.expect("snapshot 2", "snapshot 3", "snapshot 4")} {
			if kept := events[0]; len(kept.Payload) != store.MaxPayloadBytes || kept.Metadata != nil {
				r.Errorf("at the limit, %s has %d bytes and metadata %v", kept.Type, len(kept.Payload), kept.Metadata)
			}
			if over := events[1]; over.Payload != nil || over.Metadata["payload_omitted"] != "too_large" {
				r.Errorf("over the limit, %s has %d bytes and metadata %v", over.Type, len(over.Payload), over.Metadata)
			}
		}
	})
}

func TestCaptureLongKeyAndTenant(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table docs (id text primary key, org text)`)
		r.track("docs", feed.Table{Type: "doc", Columns: []string{"org"}, Tenant: "org"})
		long, longer := strings.Repeat("k", 5000), strings.Repeat("l", 70_000)
		r.ok(r.db.Exec(`insert into docs values ('', 'a'), (?, ?), (?, 'a')`, long, longer, longer).Error)
		events := r.expect("created @a", "created "+long+"@"+longer[:65535], "created "+longer[:65535]+"@a")
		r.expectStates(events[:2], `{"org":"a"}`, `{"org":"`+longer+`"}`)
	})
}

func TestTrackRefusals(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(createItems, `create table keyless (a int)`, `create view seen as select * from items`)
		id := []string{"id"}
		type refusal struct {
			model any
			table feed.Table
			want  string
		}
		refusals := []refusal{
			{"nowhere", feed.Table{Type: "t", Columns: id}, `no table "nowhere"`},
			{"Items", feed.Table{Type: "t", Columns: id}, `no table "Items"`},
			{"it\x00ems", feed.Table{Type: "t", Columns: id}, "no table"},
			{"seen", feed.Table{Type: "t", Columns: id}, "not a table"},
			{"keyless", feed.Table{Type: "t", Columns: []string{"a"}}, "no primary key"},
			{r.pick("outfeed.events", "outfeed_events"), feed.Table{Type: "t", Columns: id}, "the feed's own"},
			{"items", feed.Table{Type: "t", Columns: []string{"id", "Name"}}, `no column "Name"`},
			{"items", feed.Table{Type: "t", Columns: id, Tenant: "owner"}, `no column "owner"`},
			{"items", feed.Table{Type: "t", Columns: id, SoftDelete: "gone"}, `no column "gone"`},
			{"items", feed.Table{Type: "t"}, "no columns"},
			{"items", feed.Table{Type: "t", Columns: []string{"id", "id"}}, "twice"},
			{"items", feed.Table{Columns: id}, "entity type"},
			{"items", feed.Table{Type: "*", Columns: id}, "entity type"},
			{"items", feed.Table{Type: "\xff", Columns: id}, "entity type"},
			{nil, feed.Table{Type: "t", Columns: id}, "GORM model"},
			{42, feed.Table{Type: "t", Columns: id}, "GORM model"},
		}
		if r.postgres {
			r.exec(`create table lax (id int primary key deferrable)`, `create table base (id int primary key)`, `create table heir () inherits (base)`)
			r.exec(`create unlogged table fleeting (id int primary key)`)
			refusals = append(refusals, refusal{"fleeting", feed.Table{Type: "t", Columns: id}, "unlogged"})
			refusals = append(refusals,
				refusal{"lax", feed.Table{Type: "t", Columns: id}, "deferrable"},
				refusal{"base", feed.Table{Type: "t", Columns: id}, "inheritance"})
			// PostgreSQL has had virtual columns since version 18.
			if r.db.Exec(`create table sums (id int primary key, twice int generated always as (2 * id) virtual)`).Error == nil {
				refusals = append(refusals, refusal{"sums", feed.Table{Type: "t", Columns: []string{"twice"}}, "virtual"})
			}
		}
		for _, c := range refusals {
			if err := r.feed.Track(r.Context(), c.model, c.table); !errors.Is(err, feed.ErrInvalidTable) || !strings.Contains(err.Error(), c.want) {
				r.Errorf("Track(%v, %+v) = %v, want ErrInvalidTable with %q", c.model, c.table, err, c.want)
			}
		}
		if all, err := r.feed.Tracked(r.Context()); len(all) != 0 || err != nil {
			r.Fatalf("Tracked = %v, %v after only refusals", all, err)
		}
	})
}

func TestTrackIsSharedAndReplaceable(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, target string) {
		r, replica := newCaptureRig(t, dbtest.Open(t, target)), newCaptureRig(t, dbtest.Open(t, target))
		r.recorder = replica.recorder // opening began an epoch
		replica.expectStates([]feed.Event{{EntityType: "item", EntityID: "1"}}, "none")
		r.trackItems()
		replica.expectStates(r.do(`insert into items (id, name, secret) values (1, 'a', 's')`, "created 1"), `{"id":1,"name":"a"}`)

		r.track("items", feed.Table{Type: "item", Columns: []string{"secret"}})
		if got := replica.tracking(); !slices.Equal(got.Columns, []string{"secret"}) || !slices.Equal(got.Key, []string{"id"}) ||
			got.Backfill.Status != feed.BackfillRunning || got.TableName != r.pick("public.items", "items") {
			t.Fatalf("after a change of columns, the replica has %+v", got)
		}
		r.do(`update items set name = 'b'`)
		replica.expectStates(r.do(`update items set secret = 't'`, "updated 1"), `{"secret":"t"}`)

		r.exec(`create table others (id int primary key)`)
		r.ok(r.feed.Untrack(t.Context(), "item"))
		r.track("others", feed.Table{Type: "item", Columns: []string{"id"}})
		r.do(`update items set secret = 'u'`)
		events := r.do(`insert into others values (9)`, "created 9")

		r.ok(r.feed.Untrack(t.Context(), "item"))
		r.do(`insert into others values (10)`)
		replica.expectStates(events, "none")
		for _, err := range []error{r.feed.Untrack(t.Context(), "item"), r.feed.Backfill(t.Context(), "item", nil)} {
			if !errors.Is(err, feed.ErrNotTracked) {
				t.Errorf("got %v, want ErrNotTracked", err)
			}
		}
	})
}

func TestTrackOneTableAsTwoTypes(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.track("items", feed.Table{Type: "secret", Columns: []string{"secret"}})
		r.do(`insert into items (id) values (1)`, "created 1", "created 1")
		if e := r.do(`update items set secret = 's'`, "updated 1")[0]; e.EntityType != "secret" {
			r.Fatalf("the event's type is %q", e.EntityType)
		}
	})
}

func TestTrackFromManyReplicasInstallsOnce(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(createItems)
		results := make(chan error)
		for range 10 {
			go func() { results <- r.feed.Track(r.Context(), "items", itemsTable()) }()
		}
		for range 10 {
			r.ok(<-results)
		}
		var changes int
		r.ok(r.db.Raw("select tracks from " + r.pick("outfeed.feed", "outfeed_feed")).Scan(&changes).Error)
		if changes != 1 {
			r.Fatalf("the definition was written %d times", changes)
		}

		// With an open writer, any lock would be waited for until the test ran out of time.
		tx := r.db.Begin()
		defer tx.Rollback()
		r.ok(tx.Exec(`insert into items (id) values (1)`).Error)
		r.track("items", itemsTable())
	})
}

func TestTrackedTypeIsNeverDeletedByAgeAlone(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		pruner, err := feed.Open(r.Context(), r.db, feed.Config{Attach: true, Retention: []feed.Retention{{Type: "item", DeleteAfter: 1}}})
		r.ok(err)
		r.trackItems()
		r.exec(`insert into items (id) values (1)`)
		_, pruneErr := pruner.Prune(r.Context())
		for _, err := range []error{pruneErr, pruner.Track(r.Context(), "items", itemsTable())} {
			if err == nil || !strings.Contains(err.Error(), "CompactAfter") {
				r.Errorf("got %v, want a refusal", err)
			}
		}
		r.expect("created 1")
	})
}
