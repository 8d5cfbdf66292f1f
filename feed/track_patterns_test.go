package feed_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/tests/testkit"
)

func (r *captureRig) trackAll(exclude ...string) {
	r.Helper()
	r.ok(r.feed.TrackPatterns(r.Context(), feed.Pattern{Tables: "public.*", Exclude: exclude}))
}

// expectPublished checks each type, as "type(column,column)", and that none has a problem.
func (r *captureRig) expectPublished(want ...string) {
	r.Helper()
	all, err := r.feed.Tracked(r.Context())
	r.ok(err)
	var got []string
	for _, t := range all {
		got = append(got, t.Type+"("+strings.Join(t.Columns, ",")+")"+t.Problem)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("published:\n got %q\nwant %q", got, want)
	}
}

// expectWarnings checks that each warning, as "table message", has its text.
func (r *captureRig) expectWarnings(want ...string) {
	r.Helper()
	status, err := r.feed.Status(r.Context())
	r.ok(err)
	has := func(w feed.PatternWarning, text string) bool { return strings.Contains(w.Table+" "+w.Message, text) }
	if !slices.EqualFunc(status.PatternWarnings, want, has) {
		r.Fatalf("warnings:\n got %q\nwant %q", status.PatternWarnings, want)
	}
}

func TestPatternFollowsTablesAndColumnsOnAnyReplica(t *testing.T) {
	captureOnEach(t, func(first *captureRig) {
		first.exec(`create table users (id int primary key, name text, notes text, password text)`,
			`create table sessions (id int primary key)`, `create view names as select name from users`)
		first.trackAll("sessions", "users.notes")
		r := newCaptureRig(first.T, first.db)
		r.expectPublished("users(id,name)")
		r.expectStates(r.do(`insert into users values (1, 'a', 'n', 'p')`, "created 1"), `{"id":1,"name":"a"}`)

		r.exec(`create table orders (id int primary key, total int)`, `insert into orders values (7, 5)`)
		r.check()
		r.expectStates(r.expect("snapshot 7"), `{"id":7,"total":5}`)

		r.exec(`alter table users add api_key text`)
		r.check()
		r.expect()
		r.exec(`alter table users add age int default 3`)
		r.check()
		r.expectStates(r.expect("snapshot 1"), `{"id":1,"name":"a","age":3}`)

		r.exec(`drop view names`, `alter table users drop age`, `alter table users rename column name to title`, `alter table orders rename to sales`)
		r.check()
		r.expectPublished("sales(id,total)", "users(id,title)")
		r.expect("snapshot 7", "snapshot 1")
		r.do(`update sales set total = 6`, "updated 7")

		r.exec(`drop table sales`)
		r.check()
		r.expectPublished("users(id,title)")
		r.exec(`create table sales (id int primary key)`)
		r.check()
		r.expect("deleted 7")
		r.expectWarnings()
	})
}

func TestRenamesMakeNothingPublic(t *testing.T) {
	const all = "users(id,name,city)"
	rename := func(from, to string) string { return "alter table users rename column " + from + " to " + to }
	cases := []struct {
		name      string
		migration []string
		published []string
		warnings  []string
	}{
		{"to a secret name", []string{rename("city", "reset_token")}, []string{"users(id,name)"}, nil},
		{"a secret", []string{rename("password", "word")}, []string{all}, []string{`"word" private`}},
		{"an excluded column", []string{rename("notes", "remarks")}, []string{all}, []string{`"remarks" private`}},
		{
			"a swap of columns", []string{rename("name", "x"), rename("notes", "name"), rename("x", "notes")},
			[]string{"users(id,city)"}, []string{`"name" private`},
		},
		{
			"the table of an excluded column", []string{"alter table users rename to people"},
			[]string{"people(id,name,city)"}, []string{`"notes" private`},
		},
		{"an excluded table", []string{"alter table sessions rename to visits"}, []string{all}, []string{"visits is skipped"}},
		{
			"an excluded table, then a vacuum", []string{"alter table sessions rename to visits", "vacuum"},
			[]string{all}, []string{"visits is skipped"},
		},
		{
			"an excluded table in place of another", []string{"drop table users", "alter table sessions rename to users"},
			nil, []string{"users is skipped"},
		},
		{"to an excluded table", []string{"drop table sessions", "alter table users rename to sessions"}, nil, nil},
		{
			"a rebuild", []string{"create table other (id int primary key, word text, name text, notes text, city text)", "drop table users", "alter table other rename to users"},
			[]string{all}, []string{`"word" private`},
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			captureOnEach(t, func(r *captureRig) {
				r.exec(`create table users (id int primary key, name text, notes text, password text, city text)`,
					`create table sessions (id int primary key, data text)`)
				r.trackAll("sessions", "users.notes")
				r.exec(c.migration...)
				r.check()
				r.expectPublished(c.published...)
				r.trackAll("sessions", "users.notes")
				r.expectPublished(c.published...)
				r.expectWarnings(c.warnings...)
			})
		})
	}
}

func TestExclusionsCanChange(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table users (id int primary key, notes text)`, `create table notes (id int primary key, notes text)`)
		r.trackAll()
		r.trackAll("*.notes")
		r.expectPublished("notes(id)", "users(id)")
		r.trackAll("public.Notes", "public.users.n*")
		r.expectPublished("users(id)")
		r.do(`insert into notes values (1, 'a')`)

		r.exec(`alter table users rename column notes to remarks`)
		r.trackAll("user.notes")
		r.expectPublished("notes(id,notes)", "users(id,remarks)")
		r.expectWarnings(`excludes "user.notes"`)
	})
}

func TestErasureIsNoSignOfAnAppendedType(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table users (id int primary key)`, `insert into users values (1)`)
		r.trackAll()
		r.check()
		r.trackAll("users")
		r.exec(`create table payments (id int primary key)`)
		r.ok(r.feed.Append(r.db, feed.Event{EntityType: "payments", EntityID: "1", Type: "refunded"}))
		_, err := r.feed.Erase(r.Context(), feed.Filter{Types: []string{"users", "payments"}, Entities: []string{"1"}})
		r.ok(err)

		r.trackAll()
		r.expectPublished("users(id)")
		r.expectWarnings(`appended events, such as "refunded"`)
	})
}

func TestTableThatCannotBeTrackedIsSkippedAndNamed(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table logs (line text not null)`, `create table logins (token text primary key, who text)`,
			`create table payments (id int primary key)`, `create table users (id int primary key)`)
		r.ok(r.feed.Append(r.db, feed.Event{EntityType: "payments", EntityID: "1", Type: "refunded"}))
		r.expect("refunded 1")
		r.ok(r.feed.TrackPatterns(r.Context(), feed.Pattern{Tables: "*"}, feed.Pattern{Tables: "shop.*"}))
		r.expectPublished("users(id)")
		r.expectWarnings("matches no table", `logins is skipped: column "token"`, "no primary key", "appended events")
		if !r.hasLogged("no primary key") || !r.hasLogged("pattern=shop.*") {
			r.Error("the log lacks a warning")
		}

		r.exec(`create unique index one_line on logs (line)`, `drop table logins`, `drop table payments`)
		r.check()
		r.expectPublished("logs(line)", "users(id)")
		r.expectWarnings("matches no table")
	})
}

func TestPatternLeavesOutOutfeedsTables(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table users (id int primary key)`)
		r.ok(migrations.Consumer.Apply(r.Context(), r.db, ""))
		r.ok(migrations.Sources.Apply(r.Context(), r.db, "public"))
		r.ok(migrations.Feed.Apply(r.Context(), r.db, "second"))
		r.ok(r.feed.TrackPatterns(r.Context(), feed.Pattern{Tables: "*.*"}))
		r.expectPublished("users(id)")
		r.expectWarnings()
	})
}

func TestPatternWithPartitionsAndSchemas(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(`create table logs (id int primary key, notes text) partition by range (id)`,
		`create table logs_1 partition of logs for values from (0) to (10)`,
		`create table audit (id int primary key) partition by range (id)`,
		`create table audit_1 partition of audit for values from (0) to (10)`,
		`create schema hr`, `create table hr.salaries (id int primary key)`, `create table hr.logs (id int primary key)`)
	r.trackAll("audit", "logs.notes")
	r.expectPublished("logs(id)")
	r.do(`insert into logs_1 values (1)`, "created 1")

	r.exec(`alter table audit detach partition audit_1`, `alter table logs detach partition logs_1`, `alter table hr.salaries set schema public`)
	r.check()
	r.expectPublished("logs(id)", "logs_1(id)")
	r.expectWarnings("audit_1 is skipped", `"notes" private`, `no pattern matched it as "hr.salaries"`)

	r.exec(`drop table audit_1, logs_1`)
	r.ok(r.feed.TrackPatterns(r.Context(), feed.Pattern{Tables: "*.*", Exclude: []string{"audit"}}))
	r.expectPublished("logs(id,notes)", "salaries(id)")
	r.expectWarnings(`hr.logs is skipped: type "logs" is that of table "public.logs"`)
}

func TestTableThatIsTrackedByNameIsLeftAlone(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table users (id int primary key, name text)`, `create table orders (id int primary key, total int)`)
		r.trackAll()
		r.track("users", feed.Table{Type: "users", Columns: []string{"id"}})
		r.track("orders", feed.Table{Type: "order", Columns: []string{"id"}})
		r.trackAll()
		r.exec(`alter table users add age int`, `alter table orders rename to sales`)
		r.check()
		r.expectPublished("order(id)", "users(id)")
		r.expectWarnings()

		r.exec(`alter table users rename to old_users`, `create table users (id int primary key, name text)`)
		r.check()
		r.check()
		r.expectPublished("order(id)", "users(id)")
		r.expectWarnings("old_users is skipped")
	})
}

func TestUntrackingWhatAPatternTracks(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table users (id int primary key)`, `create table orders (id int primary key)`)
		r.trackAll()
		r.ok(r.feed.Untrack(r.Context(), "users"))
		r.check()
		r.expectPublished("orders(id)")
		r.expectWarnings("it was untracked")
		r.trackAll()
		r.expectPublished("orders(id)", "users(id)")

		r.ok(r.feed.TrackPatterns(r.Context()))
		r.exec(`alter table users add age int`, `create table later (id int primary key)`)
		r.check()
		r.backfill("users")
		r.expectPublished("orders(id)", "users(id)")
		r.trackAll()
		r.expectPublished("later(id)", "orders(id)", "users(id,age)")

		r.ok(r.feed.UntrackPattern(r.Context(), "public.*"))
		r.check()
		r.expectPublished()
		if err := r.feed.UntrackPattern(r.Context(), "public.*"); !errors.Is(err, feed.ErrNotTracked) {
			r.Errorf("untracking it again gave %v", err)
		}
	})
}

func TestPatternKeepsARenamedTenantAndSoftDelete(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(createItems, `create table plans (id int primary key)`)
		r.ok(r.feed.TrackPatterns(r.Context(), feed.Pattern{Tables: "*", Tenant: "org", SoftDelete: "removed"}))
		r.exec(`alter table items rename column org to company`, `alter table items rename column removed to gone`)
		// With no feed running, a backfill has to bring the pattern up to date itself.
		r.backfill("items")
		r.do(`insert into plans values (1)`, "created 1")
		r.do(`insert into items (id, company) values (1, 'acme')`, "created 1@acme")
		r.do(`update items set gone = '2024-01-01'`, "deleted 1@acme")
	})
}

func TestOlderReplicaUndoesNoExclusion(t *testing.T) {
	captureOnEach(t, func(older *captureRig) {
		older.exec(`create table users (id int primary key, notes text)`)
		older.trackAll()
		newer := newCaptureRig(older.T, older.db)
		newer.trackAll("users.notes")
		ctx, stop := context.WithCancel(older.Context())
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			feed.ShareRequests(ctx, newer.feed)
		}()
		testkit.Eventually(older, "the newer patterns to hold", func() bool {
			newer.trackAll("users.notes")
			older.trackAll()
			return older.hasLogged("hold until it stops")
		})
		check := feed.TrackChecker(older.feed)
		check(ctx)
		check(ctx)
		older.expectPublished("users(id)")

		stop()
		<-stopped
		check(older.Context())
		check(older.Context())
		older.expectPublished("users(id,notes)")
	})
}

func TestUniqueIndexStandsInForAPrimaryKey(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table codes (maybe int unique, token text not null unique, part int not null, a int not null, b text not null, unique (b, a))`,
			`create unique index partly on codes (part) where part > 0`, `create unique index lowered on codes (lower(b))`,
			`insert into codes values (null, 't', 0, 1, 'x')`)
		r.trackAll()
		r.check()
		r.expectStates(r.expect(`snapshot ["x",1]`), `{"maybe":null,"part":0,"a":1,"b":"x"}`)

		r.exec(`create unique index shorter on codes (a)`)
		r.check()
		r.trackAll()
		r.do(`update codes set a = 2`, `deleted ["x",1]`, `created ["x",2]`)

		err := r.feed.Track(r.Context(), "codes", feed.Table{Type: "code", Columns: []string{"maybe", "part"}})
		if !errors.Is(err, feed.ErrInvalidTable) || !strings.Contains(err.Error(), "only if those columns are published") {
			r.Errorf("with no published index, Track gave %v", err)
		}
	})
}

func TestBadPatternsAreRefused(t *testing.T) {
	r, _ := captureOnSQLite(t)
	for _, patterns := range [][]feed.Pattern{
		{{}}, {{Tables: "users"}}, {{Tables: "*."}}, {{Tables: "*\xff"}}, {{Tables: "*", Exclude: []string{""}}}, {{Tables: "*"}, {Tables: "*"}},
	} {
		if err := r.feed.TrackPatterns(t.Context(), patterns...); !errors.Is(err, feed.ErrInvalidTable) {
			t.Errorf("%+v gave %v", patterns, err)
		}
	}
}
