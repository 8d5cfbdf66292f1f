package feed_test

import (
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
)

func TestOneRowsFailureIsItsOwn(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(`create type curve as enum ('line', 'arc')`,
		`create function curve_json(curve) returns json language sql return null::json`,
		`create function curve_text(c curve) returns text language plpgsql as $$ begin
			if c = 'arc' then raise internal_error using message = 'no arcs'; end if;
			return 'straight';
		end $$`,
		`create cast (curve as json) with function curve_json`, `create cast (curve as text) with function curve_text`,
		`create table shapes (id int primary key, curve curve) partition by range (id)`,
		`create table low partition of shapes for values from (0) to (2)`, `create table high partition of shapes default`)
	r.track("shapes", feed.Table{Type: "shape", Columns: []string{"curve"}, History: true})
	created := r.do(`insert into shapes values (1, 'line'), (2, 'arc'), (3, 'line')`, "created 1", "created 2", "created 3")
	const straight = `{"curve":"straight"}`
	r.expectStates(created, straight, "unreadable", straight)
	if !r.hasLogged("no arcs") {
		t.Error("the row's error was not logged")
	}
	listed, _ := r.entities(feed.EntityQuery{Type: "shape"})
	if len(listed) != 3 || listed[1].State.Status != state.Unreadable || string(listed[2].State.JSON) != straight {
		t.Errorf("the listing is %+v", listed)
	}
	r.backfill("shape")
	for _, events := range [][]feed.Event{created, r.expect("snapshot 1", "snapshot 2", "snapshot 3")} {
		if events[1].Payload != nil || events[1].Metadata["payload_omitted"] != "unreadable" || string(events[2].Payload) != straight {
			t.Errorf("the events are %+v", events)
		}
	}
}
