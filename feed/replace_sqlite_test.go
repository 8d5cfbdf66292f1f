package feed_test

import (
	"testing"

	"github.com/outfeed/outfeed/feed"
)

func TestSQLiteReplaceThroughAnyIndex(t *testing.T) {
	for name, key := range map[string]string{"rowid": "integer", "text": "text"} {
		t.Run(name, func(t *testing.T) {
			r, _ := captureOnSQLite(t)
			r.exec(`create table people (id `+key+` primary key, mail text, "value" text, active int, doc text)`,
				`create unique index by_mail on people (lower(mail) /* a, (b */ desc)`,
				`CREATE UNIQUE INDEX "by (value)" ON people ([value] collate nocase) WHERE people.active = 1 and "value" <> ',)' -- only these`,
				`create unique index by_doc on people (json_extract(doc, '$.a'), active) where json_valid(doc)`)
			r.track("people", feed.Table{Type: "person", Columns: []string{"mail"}})
			r.do(`insert into people values (1, 'a', 'v', 1, 'no json'), (2, 'b', 'v', 0, null), (3, 'c', null, 1, '{"a":1}')`,
				"created 1", "created 2", "created 3")
			r.do(`replace into people values (4, 'A', 'V', 1, '{')`, "deleted 1", "created 4")
			r.do(`replace into people values (5, 'e', 'v', 0, null)`, "created 5")
			r.do(`update or replace people set active = 1, doc = '{"a": 1}' where id = 2`, "deleted 4", "deleted 3")

			r.exec(`drop index by_doc`, `alter table people drop column doc`, `alter table people rename mail to address`, `alter table people rename to folk`)
			r.do(`replace into folk values (6, 'f', 'v', 1)`, "deleted 2", "created 6")
		})
	}
}

func TestSQLiteRowMovedOutOfTheWayIsNotDeleted(t *testing.T) {
	r, _ := captureOnSQLite(t)
	r.exec(`create table cards (id text primary key, slot int unique, main int)`, `create unique index one_main on cards (main) where main`,
		`create trigger make_room before insert on cards begin update cards set main = 0, slot = null; end`)
	r.track("cards", feed.Table{Type: "card", Columns: []string{"main"}})
	r.do(`insert into cards values ('a', 1, 1)`, "created a")
	r.do(`insert into cards values ('b', 1, 1)`, "updated a", "created b")
}

func TestSQLiteReplaceAfterTheHostsBeforeTrigger(t *testing.T) {
	const insert, update = `replace into cards values (3, 'a')`, `update or replace cards set slot = 'a' where id = 2`
	for name, c := range map[string]struct {
		trigger, write string
		want           []string
	}{
		"inserts another row": {
			`"after" before insert on cards when new.id = 3 begin insert into cards values (9, 'z'); end`,
			insert, []string{"created 9", "deleted 1", "created 3"},
		},
		"inserts the row in the way": {
			`/* after */ [a b] insert on cards when new.id = 3 begin insert into cards values (9, new.slot); end`,
			`replace into cards values (3, 'c')`, []string{"created 9", "deleted 9", "created 3"},
		},
		"moves a row into the way": {
			`host before insert on cards begin update cards set slot = new.slot where id = 2; end`,
			`replace into cards values (3, 'c')`, []string{"updated 2", "deleted 2", "created 3"},
		},
		"updates another row": {
			`host before update on cards when old.id = 2 begin insert into cards values (9, 'y'); update cards set slot = 'z' where id = 9; end`,
			update, []string{"created 9", "updated 9", "deleted 1", "updated 2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := captureOnSQLite(t)
			r.exec(`create table cards (id integer primary key, slot text unique)`, `insert into cards values (1, 'a'), (2, 'b')`,
				`create trigger `+c.trigger)
			r.track("cards", feed.Table{Type: "card", Columns: []string{"slot"}, NoBackfill: true})
			r.do(c.write, c.want...)
		})
	}
}

func TestSQLiteHostsTriggersKeepTheirOrderAndComeToRest(t *testing.T) {
	r, _ := captureOnSQLite(t)
	r.exec(`create table cards (id integer primary key)`, `create table fired (name text)`)
	for _, name := range []string{"b1 before", "a1 after", "b2", "a2 after"} {
		r.exec(`create trigger ` + name + ` insert on cards begin insert into fired values ('` + name[:2] + `'); end`)
	}
	var versions [2]int
	for i := range versions {
		r.track("cards", feed.Table{Type: "card", Columns: []string{"id"}})
		r.track("cards", feed.Table{Type: "other", Columns: []string{"id"}})
		feed.TrackChecker(r.feed)(t.Context())
		r.ok(r.db.Raw(`pragma schema_version`).Scan(&versions[i]).Error)
	}
	r.exec(`insert into cards values (1)`)
	var order string
	r.ok(r.db.Raw(`select group_concat(name) from fired`).Scan(&order).Error)
	if order != "b2,b1,a2,a1" || versions[0] != versions[1] {
		t.Errorf("the triggers fired as %s, and the schema had the versions %v", order, versions)
	}
}

func TestSQLiteReplaceWhoseForeignKeyWritesTheTable(t *testing.T) {
	r, _ := captureOnSQLite(t)
	limitPool(t, r.db, 1)
	r.exec(`pragma foreign_keys = on`,
		`create table folders (id integer primary key, parent int references folders on delete set null, name text, tag text unique, unique (parent, name))`,
		`insert into folders values (1, null, 'root', null), (2, 1, 'a', null), (3, 1, 'b', 't'), (4, 1, 'c', null),
			(5, 2, 'in a', null), (6, 3, 'in b', null), (7, 4, 'in c', null)`)
	r.track("folders", feed.Table{Type: "folder", Columns: []string{"name"}, NoBackfill: true})
	r.do(`update or replace folders set name = 'a', tag = 't' where id = 4`, "deleted 2", "deleted 3", "updated 4")
	r.do(`update or replace folders set parent = 1, name = 'a' where id = 7`, "deleted 4", "updated 7")
}

func TestSQLiteIgnoredUpdatesLeaveFewNotes(t *testing.T) {
	r, _ := captureOnSQLite(t)
	r.trackFilled(100)
	r.exec(`update or ignore items set id = 1`)
	var notes int
	r.ok(r.db.Raw(`select count(*) from outfeed_collisions`).Scan(&notes).Error)
	if notes > 17 {
		t.Errorf("%d notes are left", notes)
	}
}
