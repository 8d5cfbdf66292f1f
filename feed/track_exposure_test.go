package feed_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state/table"
)

// Between a migration and the next check, nothing that reads by name may show a private value.
func TestAPrivateValueUnderAPublishedNameIsNeverRead(t *testing.T) {
	rename := func(from, to string) string { return "alter table users rename column " + from + " to " + to }
	swap := func(private string) []string {
		return []string{rename("name", "x"), rename(private, "name"), rename("x", private)}
	}
	migrations := map[string][]string{
		"a swap of columns":        swap("notes"),
		"a column that came later": swap("password"),
		"a renamed column's name":  {rename("name", "x"), rename("notes", "name")},
		"a table":                  {"alter table users rename to x", "alter table sessions rename to users"},
	}
	for name, migration := range migrations {
		t.Run(name, func(t *testing.T) {
			captureOnEach(t, func(r *captureRig) {
				r.exec(`create table users (id int primary key, name text, city text, notes text)`,
					`create table sessions (id int primary key, name text, city text)`,
					`insert into sessions values (1, 'hidden', 'hidden'), (2, 'hidden', 'hidden')`)
				pattern := feed.Pattern{Tables: "*", Exclude: []string{"sessions", "users.notes"}, History: true, Changes: true}
				r.ok(r.feed.TrackPatterns(r.Context(), pattern))
				r.check()
				other := newCaptureRig(r.T, r.db)
				events := r.do(`insert into users values (1, 'Ann', 'Oslo', 'hidden'), (2, 'Bo', 'Rome', 'hidden')`, "created 1", "created 2")[:1]
				other.expectStates(events, `{"id":1,"name":"Ann","city":"Oslo"}`)
				r.exec(`alter table users add column password text default 'hidden'`)
				r.check()
				r.ok(other.feed.Backfill(r.Context(), "users", nil))
				r.expect("snapshot 1", "snapshot 2")
				_, err := other.feed.Position(r.Context())
				r.ok(err)

				r.exec(migration...)
				r.exec(`update users set city = 'Bern' where id = 1`, `delete from users where id = 2`)
				reads := map[string]func(context.Context) (any, error){
					"state": func(ctx context.Context) (any, error) { return other.feed.States(ctx, events) },
					"listing": func(ctx context.Context) (any, error) {
						return other.feed.Entities(ctx, feed.EntityQuery{Type: "users"})
					},
					"rows": func(ctx context.Context) (any, error) {
						return other.feed.ReadRows(ctx, feed.RowQuery{Type: "users", Format: table.Format{Database: r.db.Name()}})
					},
				}
				for what, read := range reads {
					waiting, cancel := context.WithTimeout(r.Context(), 150*time.Millisecond)
					got, err := read(waiting)
					cancel()
					if err == nil {
						r.Errorf("%s did not wait for the pattern: %s", what, got)
					}
				}
				r.check()
				for _, e := range r.recorder.Events() {
					if text := fmt.Sprintf("%s %s", e.Payload, e.Previous); strings.Contains(text, "hidden") {
						r.Errorf("event %s has %s", eventLine(e), text)
					}
				}
				if got := r.states(events...)[0]; strings.Contains(got, "hidden") {
					r.Errorf("after the check, the state is %s", got)
				}
			})
		})
	}
}
