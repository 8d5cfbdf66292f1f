package feed_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func (r *captureRig) trackItemChanges(history bool) {
	r.Helper()
	r.exec(createItems)
	r.track("items", feed.Table{Type: "item", Columns: []string{"id", "name", "org"}, SoftDelete: "removed", Changes: true, History: history})
}

// expectChanges runs a statement, and checks each event as "type id changed previous metadata".
func (r *captureRig) expectChanges(statement string, want ...string) {
	r.Helper()
	r.exec(statement)
	var got []string
	for _, e := range r.recorder.Events() {
		line := fmt.Sprintf("%s %v %s", eventLine(e), e.Changed, e.Previous)
		if e.Metadata != nil {
			line += fmt.Sprint(e.Metadata)
		}
		got = append(got, strings.TrimSpace(line))
	}
	if !slices.Equal(got, want) {
		r.Fatalf("events:\n got %.200q\nwant %.200q", got, want)
	}
}

func TestChangesOfPublishedColumns(t *testing.T) {
	for _, history := range []bool{false, true} {
		t.Run(fmt.Sprint("history=", history), func(t *testing.T) {
			captureOnEach(t, func(r *captureRig) {
				r.trackItemChanges(history)
				r.expectChanges(`insert into items (id, name, secret) values (1, 'a "1"', 's'), (2, 'b', 's')`, "created 1 []", "created 2 []")
				r.expectChanges(`update items set secret = 't'`)
				r.expectChanges(`update items set name = 'c', secret = 'u' where id = 1`, `updated 1 [name] {"name":"a \"1\""}`)
				r.expectChanges(`update items set org = 'o', name = null where id = 1`, `updated 1 [name org] {"name":"c","org":null}`)
				r.expectChanges(`update items set id = 3 where id = 1`, `deleted 1 [] {"id":1,"name":null,"org":"o"}`, "created 3 []")
				r.expectChanges(`update items set removed = '2024-01-01', name = 'z' where id = 3`, `deleted 3 [] {"id":3,"name":null,"org":"o"}`)
				r.expectChanges(r.pick(`truncate items`, `delete from items`), `deleted 2 [] {"id":2,"name":"b","org":null}`)

				r.expectChanges(`insert into items (id, name) values (4, `+r.pick(`repeat('x', 1100000)`, `hex(zeroblob(550000))`)+`)`, "created 4 []")
				r.expectChanges(`update items set name = 'd'`, "updated 4 [name] map[previous_omitted:too_large]")
			})
		})
	}
}

func TestSQLiteReplaceHasChanges(t *testing.T) {
	r, _ := captureOnSQLite(t)
	r.exec(`create table people (id integer primary key, mail text unique, age int)`)
	r.track("people", feed.Table{Type: "person", Columns: []string{"mail", "age"}, Changes: true})
	r.do(`insert into people values (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)`, "created 1", "created 2", "created 3")
	r.expectChanges(`replace into people values (1, 'b', 1)`, `deleted 2 [] {"mail":"b","age":2}`, `updated 1 [mail] {"mail":"a"}`)
	r.expectChanges(`update or replace people set mail = 'c' where id = 1`, `deleted 3 [] {"mail":"c","age":3}`, `updated 1 [mail] {"mail":"b"}`)

	r.expectChanges(`insert into people values (1, 'x', 1) on conflict do update set mail = null`, `updated 1 [mail] {"mail":"c"}`)
	_, err := r.feed.Erase(r.Context(), feed.Filter{Types: []string{"person"}, Entities: []string{"1"}})
	r.ok(err)
	var notes int
	r.ok(r.db.Raw(`select count(*) from outfeed_collisions`).Scan(&notes).Error)
	if notes > 0 {
		t.Error("erasure left the old values that the upsert had noted")
	}
}

func TestChangesSurviveMigrations(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.trackItemChanges(false)
	r.do(`insert into items (id, name) values (1, 'a')`, "created 1")
	r.exec(`alter table items rename name to title`)
	r.expectChanges(`update items set title = 'b'`, "updated 1 [id name org] map[previous_omitted:unreadable]")
	feed.TrackChecker(r.feed)(r.Context())
	r.expectChanges(`update items set title = 'c'`, `updated 1 [name] {"name":"b"}`)
}

func (r *captureRig) replayed(s feed.Subscription) (events []feed.Event, err error) {
	s.UntilHead = true
	err = r.feed.Subscribe(r.Context(), s, func(b feed.Batch) error {
		events = append(events, b.Events...)
		return nil
	})
	return events, err
}

func TestFilterOnChanged(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItemChanges(false)
		r.exec(`insert into items (id, name) values (1, '["org"]')`, `update items set name = 'b'`)
		r.ok(r.feed.Transaction(r.db, func(tx *gorm.DB) error {
			r.ok(r.feed.Annotate(tx, map[string]string{"actor": "u7", "outfeed:changes": "mine"}))
			return tx.Exec(`update items set org = 'o'`).Error
		}))
		r.ok(r.feed.Append(r.db, feed.Event{EntityType: "item", EntityID: "1", Type: "updated",
			Metadata: map[string]string{"outfeed:changes": `{"changed":[["org"]]}`}}))
		r.exec(`delete from items`)

		// The recorder's feed has these events in its buffer, and a new one reads them from the table.
		all := r.recorder.Events()
		filter := feed.Filter{Changed: []string{"org", "id"}}
		for _, rig := range []*captureRig{r, newCaptureRig(r.T, r.db)} {
			for _, thin := range []bool{false, true} {
				events, err := rig.replayed(feed.Subscription{Filter: filter, OmitPayloads: thin})
				r.ok(err)
				if len(events) != 1 || events[0].ID != all[2].ID || (events[0].Previous == nil) != thin || (events[0].Metadata["actor"] == "") != thin {
					r.Errorf("without payloads %t, the filter gave %+v", thin, events)
				}
			}
		}
		found, err := r.feed.History(r.Context(), feed.HistoryQuery{Filter: filter})
		r.ok(err)
		expectIDs(r.T, found.Events, all[2].ID)
		for i := range all {
			if filter.Match(&all[i]) != (i == 2) {
				r.Errorf("Match is wrong for %+v", all[i])
			}
		}

		for _, bad := range []feed.Filter{{Changed: []string{"name", "secret"}}, {Types: []string{"other"}, Changed: []string{"name"}}} {
			_, err := r.replayed(feed.Subscription{Filter: bad})
			if !errors.Is(err, feed.ErrInvalidRequest) || !strings.Contains(err.Error(), `"`+bad.Changed[len(bad.Changed)-1]+`"`) {
				r.Errorf("%+v gave %v", bad, err)
			}
		}

		_, err = r.feed.Erase(r.Context(), feed.Filter{Types: []string{"item"}, Entities: []string{"1"}})
		r.ok(err)
		events, err := r.replayed(feed.Subscription{})
		r.ok(err)
		for i, e := range events {
			if e.Changed != nil || e.Previous != nil || e.Erased != (i > 0) {
				r.Errorf("erasure left %+v", e)
			}
		}
	})
}

func TestTypeWithoutChangesStoresNone(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.exec(`insert into items (id) values (1)`, `update items set name = 'a'`)
		r.do(`delete from items`, "created 1", "updated 1", "deleted 1")
		var stored int
		r.ok(r.db.Raw(`select count(metadata) + count(payload) from ` + r.pick("outfeed.events", "outfeed_events")).Scan(&stored).Error)
		if stored > 0 {
			r.Errorf("%d values are stored beside thin events", stored)
		}
	})
}

func TestCompactionExpiresAReaderOfChanged(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		dbtest.Exec(t, db, `create table users (id bigint primary key, name text, age int)`)
		must(t, f.Track(t.Context(), "users", feed.Table{Type: "user", Columns: []string{"name", "age"}, Changes: true}))
		dbtest.Exec(t, db, `insert into users values (1, 'a', 1), (2, 'b', 2)`, `update users set name = 'c' where id = 2`)
		fromFirst := feed.Subscription{Filter: feed.Filter{Changed: []string{"name"}}, Start: feed.Start{After: 1}}
		replay(t, f, feed.Subscription{})
		compactUsers(t, f, db, 3) // removes only a "created"
		kept, _ := replay(t, f, fromFirst)
		expectIDs(t, kept, 3)

		dbtest.Exec(t, db, `update users set age = 3 where id = 2`)
		replay(t, f, feed.Subscription{})
		compactUsers(t, f, db, 4)
		if _, _, err := feedkit.Replay(t.Context(), f, fromFirst); !errors.Is(err, feed.ErrExpired) {
			t.Errorf("a reader that lost the change of name got %v", err)
		}
	})
}
