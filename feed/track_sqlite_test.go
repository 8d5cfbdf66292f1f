package feed_test

import (
	"os/exec"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestSQLiteReplace(t *testing.T) {
	r, _ := captureOnSQLite(t)
	r.exec(`create table people (id integer primary key, org text, mail text collate nocase unique, nick text, gone int)`,
		`create unique index by_nick on people (org, nick)`)
	r.track("people", feed.Table{Type: "person", Columns: []string{"mail"}, Tenant: "org", SoftDelete: "gone"})
	r.do(`insert into people values (-1, 'a', 'minus', null, 0), (1, 'a', 'x', 'n', 0), (2, 'a', 'y', null, 0), (3, 'a', 'z', null, 0)`,
		"created -1@a", "created 1@a", "created 2@a", "created 3@a")
	r.do(`insert into people (org) values ('a')`, "created 4@a")
	r.do(`insert or ignore into people values (1, 'b', 'y', null, 0)`)
	r.do(`update or ignore people set mail = 'x' where id = 2`)
	r.do(`update people set gone = 0`)
	r.do(`replace into people values (4, 'a', 'w', null, 0)`, "updated 4@a")
	r.do(`replace into people values (4, 'b', 'w', null, 0)`, "deleted 4@a", "created 4@b")
	r.do(`replace into people values (4, 'b', 'w', null, 1)`, "deleted 4@b")
	r.do(`replace into people values (4, 'b', 'w', null, 0)`, "created 4@b")
	r.do(`replace into people values (5, 'a', 'Y', 'n', 0)`, "deleted 1@a", "deleted 2@a", "created 5@a")
	r.do(`update or replace people set mail = 'z' where id = 5`, "deleted 3@a", "updated 5@a")
	r.do(`update or replace people set id = 4 where id = 5`, "deleted 4@b", "deleted 5@a", "created 4@a")
	r.do(`replace into people values (-1, 'b', 'minus2', null, 0)`, "deleted -1@a", "created -1@b")

	r.do(`pragma recursive_triggers = on; replace into people values (4, 'a', 'minus2', null, 0); pragma recursive_triggers = off`,
		"deleted 4@a", "deleted -1@b", "created 4@a")

	r.exec(`drop index by_nick`)
	r.do(`insert into people values (6, 'a', 'p', 'n', 0), (7, 'a', 'q', 'n', 0)`, "created 6@a", "created 7@a")
	r.exec(`alter table people drop column nick`)
	r.do(`replace into people values (8, 'a', 'p', 0)`, "deleted 6@a", "created 8@a")
}

func TestSQLiteValuesOfAnyType(t *testing.T) {
	r, _ := captureOnSQLite(t)
	r.exec(`create table loose (id text collate nocase primary key, at datetime, doc json, flag boolean, note text collate nocase)`)
	r.track("loose", feed.Table{Type: "loose", Columns: []string{"at", "doc", "flag", "note"}})
	r.do(`insert into loose (id) values (null)`)
	r.do(`update loose set id = 'a'`, "created a")
	r.do(`update loose set id = 'A'`, "deleted a", "created A")
	r.do(`update loose set note = 'n'`, "updated A")
	r.do(`update loose set note = 'N'`, "updated A")
	for set, want := range map[string]string{
		`'2024-01-02 03:04:05.123456789 +0100 CET m=+0.1', 'not json', 2, cast(x'ff00' as text)`: `{"at":"2024-01-02T02:04:05.123456789Z","doc":"not json","flag":2,"note":"` + "\uFFFD" + `\u0000"}`,
		`1700000000, 12, 'yes', x'01'`:                          `{"at":1700000000,"doc":12,"flag":"yes","note":"\\x01"}`,
		`'2024-13-45 00:00:00', ' [1, 2] ', 1, json('{"a":1}')`: `{"at":"2024-13-45 00:00:00","doc":[1,2],"flag":true,"note":"{\"a\":1}"}`,
	} {
		r.expectStates(r.do(`update loose set (at, doc, flag, note) = (`+set+`)`, "updated A"), want)
	}
}

// The triggers run inside whichever SQLite writes to the file, here the system's.
func TestSQLiteWritesFromAnotherProgram(t *testing.T) {
	r, path := captureOnSQLite(t)
	r.exec(`create table notes (id text primary key, org int, at datetime, f real, tags text[], doc json, old text)`)
	r.track("notes", feed.Table{Type: "note", Columns: []string{"at", "f", "tags", "doc", "old"}, Tenant: "org", History: true})
	shell := testkit.Start(t, exec.Command(testkit.Program(t, "sqlite3"), path, `
		insert into notes (id, org) values ('é', 1);
		replace into notes values ('é', 2, '2024-01-02T03:04:05.60Z', 0.1 + 0.2, '{1}', '{ }', null);
		alter table notes drop column old;
		delete from notes;`))
	if shell.Wait() != 0 {
		t.Fatal(shell.Stderr())
	}
	events := r.expect("created é@1", "deleted é@1", "created é@2", "deleted é@2")
	if got, want := string(events[2].Payload), `{"at":"2024-01-02T03:04:05.6Z","f":0.30000000000000004,"tags":[1],"doc":{},"old":null}`; got != want {
		t.Errorf("the payload is %s, want %s", got, want)
	}
}
