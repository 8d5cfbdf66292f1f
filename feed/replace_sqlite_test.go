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
