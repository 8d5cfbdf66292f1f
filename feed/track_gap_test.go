package feed_test

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// check does what a running feed does every few seconds, and fails the test if that fails.
func (r *captureRig) check() {
	r.Helper()
	feed.TrackChecker(r.feed)(r.Context())
	if r.hasLogged("retrying") {
		r.Fatal(r.logged.String())
	}
}

// migration is a change to a tracked table with no check in between its statements. The word CHECK
// stands for one.
type migration struct {
	statements []string
	// events are those that the next check adds.
	events []string
	gap    bool
}

func (r *captureRig) expectMigration(m migration) {
	r.Helper()
	r.check()
	before := r.tracking().Generation
	for _, statement := range m.statements {
		if statement == "CHECK" {
			r.check()
		} else {
			r.exec(statement)
		}
	}
	r.recorder.Events()
	if status := r.tracking().Backfill.Status; len(m.events) > 0 && status != feed.BackfillRunning {
		r.Errorf("before the check, the backfill is %s", status)
	}
	r.check()
	r.expect(m.events...)
	r.expectProblem("")
	after := r.tracking().Generation
	if gap := m.gap || len(m.events) > 0; gap != (after > before) {
		r.Fatalf("the generation went from %d to %d; want a gap: %t", before, after, gap)
	}
	r.check()
	r.expect()
	if again := r.tracking().Generation; again != after {
		r.Fatalf("a second check raised the generation from %d to %d", after, again)
	}
}

func steps(script string) []string { return strings.Split(script, "\n") }

var bothRows = []string{"snapshot 1", "snapshot 2"}

func TestMigrationsOfAPostgresTable(t *testing.T) {
	for name, m := range map[string]migration{
		"rewritten in place": {statements: steps(`alter table things alter n type int using n + 1`), events: bothRows},
		"rewritten, with a default": {statements: steps(`alter table things alter n set default 1
CHECK
alter table things alter n type int using n + 1`), events: bothRows},
		"another type":    {statements: steps(`alter table things alter name type varchar`), events: bothRows},
		"column replaced": {statements: steps(`alter table things drop n, add n int default 7`), events: bothRows},
		"columns swapped": {statements: steps(`alter table things rename n to old; alter table things rename other to n`), events: bothRows},
		"triggers disabled": {statements: steps(`alter table things disable trigger user
delete from things where id = 2
alter table things enable trigger user`), events: []string{"deleted 2", "snapshot 1"}},
		"label in an array of a domain": {statements: steps(`alter type mood rename value 'sad' to 'blue'`), events: bothRows},
		"label in a composite":          {statements: steps(`alter type size rename value 's' to 'small'`), events: bothRows},
		"attribute renamed":             {statements: steps(`alter type box3 rename attribute w to width`), events: bothRows},
		"attribute added":               {statements: steps(`alter type box3 add attribute h int`), events: bothRows},
		"new label, later renamed": {statements: steps(`alter type mood add value 'calm'
CHECK
alter type mood rename value 'calm' to 'still'`), events: bothRows},

		"new label":                {statements: steps(`alter type mood add value 'calm' before 'sad'`)},
		"type renamed":             {statements: steps(`alter type mood rename to feeling`)},
		"vacuum full":              {statements: steps(`vacuum full things`)},
		"catalog rewritten":        {statements: steps(`vacuum (full, freeze) pg_trigger, pg_attribute`)},
		"truncate":                 {statements: steps(`truncate things`)},
		"index and grant":          {statements: steps(`create index on things (n); grant select on things to public; grant select (n) on things to public`)},
		"unused column rewritten":  {statements: steps(`alter table things alter other type bigint using other + 1`)},
		"column added by rewrite":  {statements: steps(`alter table things add r float default random()`)},
		"statistics, null, values": {statements: steps(`alter table things alter n set statistics 5, alter n set not null, alter name set default 'x'; analyze things`)},
		"not null, later a vacuum": {statements: steps(`alter table things alter n set not null
CHECK
vacuum full things`)},
		"vacuum stores a default": {statements: steps(`cluster things using things_pkey`)},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := captureOnPostgres(t)
			r.exec(`create type mood as enum ('sad', 'glad'); create domain temper as mood;
				create type size as enum ('s'); create type box3 as (w int, sizes size[]);
				create table things (id int primary key, name text, n int, other int, moods temper[], box box3);
				insert into things values (1, 'a', 1, 10, '{sad}', row(1, '{s}')), (2, 'b', 2, 20, null, null)`)
			columns := []string{"name", "n", "moods", "box"}
			if name == "vacuum stores a default" {
				r.exec(`alter table things add late int default 3`)
				columns = append(columns, "late")
			}
			r.track("things", feed.Table{Type: "thing", Columns: columns})
			r.expectMigration(m)
		})
	}
}

const createParted = `create table parted (id int primary key, name text) partition by range (id);
	create table low partition of parted for values from (0) to (10);
	create unlogged table high partition of parted for values from (10) to (20);
	insert into parted values (1, 'a'), (11, 'b');
	create table loose (name text, id int primary key); insert into loose values ('c', 21), ('d', 22)`

func (r *captureRig) trackParted() {
	r.Helper()
	r.exec(createParted)
	r.track("parted", feed.Table{Type: "part", Columns: []string{"name"}, History: true})
}

func TestMigrationsOfPartitions(t *testing.T) {
	const (
		attach = `alter table parted attach partition loose for values from (20) to (30)`
		create = `create table fresh partition of parted for values from (30) to (40)`
	)
	for name, m := range map[string]migration{
		"attached": {statements: []string{attach}, events: []string{"snapshot 21", "snapshot 22"}},
		"two attached": {statements: []string{attach, `create table made (like parted); insert into made values (31);
			alter table parted attach partition made for values from (30) to (40)`}, events: []string{"snapshot 21", "snapshot 22", "snapshot 31"}},
		"attached with partitions of its own": {statements: []string{`create table mid (like parted including all) partition by hash (id);
			create table leaf partition of mid for values with (modulus 1, remainder 0); insert into mid values (31);
			alter table parted attach partition mid for values from (30) to (40)`}, events: []string{"snapshot 31"}},
		"detached": {statements: steps(`alter table parted detach partition low`), events: []string{"deleted 1"}},
		"dropped":  {statements: steps(`drop table high`), events: []string{"deleted 11"}},
		"changed while detached": {statements: steps(`alter table parted detach partition low
update low set id = 2
alter table parted attach partition low for values from (0) to (10)`), events: []string{"deleted 1", "snapshot 2"}},
		"created, written and dropped":   {statements: []string{create, `insert into parted values (31)`, `drop table fresh`}, events: []string{"deleted 31"}},
		"attached, written and detached": {statements: []string{attach, `update loose set name = 'x' where id = 21`, `alter table parted detach partition loose`}, events: []string{"deleted 21"}},
		"created, written and truncated": {statements: []string{create, `insert into parted values (31)`, `truncate fresh`}, events: []string{"deleted 31"}},
		"created and loaded without triggers": {statements: []string{create + `; alter table fresh disable trigger user;
			insert into fresh values (31); alter table fresh enable trigger user`}, events: []string{"snapshot 31"}},
		"one partition's triggers disabled": {statements: steps(`alter table low disable trigger user
update low set name = 'x'
alter table low enable trigger user`), events: []string{"snapshot 1"}},
		"rewritten": {statements: steps(`alter table parted alter name type text using upper(name)`), events: []string{"snapshot 1", "snapshot 11"}},

		"created":             {statements: []string{create}},
		"created and written": {statements: []string{create, `insert into parted values (31)`}},
		"attached empty":      {statements: []string{`create table made (like parted); alter table parted attach partition made for values from (30) to (40)`}},
		"vacuum full":         {statements: steps(`vacuum full parted`)},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := captureOnPostgres(t)
			r.trackParted()
			r.expectMigration(m)
			r.expectHistoryLeadsToTable("part")
			var noted int
			r.exec(`update parted set name = 'last'`)
			r.ok(r.db.Raw(`select count(*) from outfeed.new_partitions`).Scan(&noted).Error)
			if noted != 0 {
				t.Errorf("writes to known partitions left %d notes", noted)
			}
		})
	}
}

func TestPartitionThatIsBeingDetached(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.trackParted()
	r.check()
	r.recorder.Events()
	reader := r.db.Begin()
	defer reader.Rollback()
	r.ok(reader.Exec(`select from parted`).Error)
	detached := make(chan error, 1)
	go func() { detached <- r.db.Exec(`alter table parted detach partition low concurrently`).Error }()
	r.awaitLockWait("virtualxid")
	r.exec(`select pg_cancel_backend(pid) from pg_stat_activity where datname = current_database() and wait_event = 'virtualxid'`)
	if <-detached == nil {
		t.Fatal("the detach was not interrupted")
	}
	r.ok(reader.Commit().Error)
	r.check()
	r.expect("deleted 1")
	r.expectMigration(migration{statements: steps(`alter table parted detach partition low finalize`)})
}

func TestCrashEmptiesAnUnloggedPartition(t *testing.T) {
	t.Parallel()
	server := dbtest.StartServer(t)
	url := server.NewDatabase()
	r := newCaptureRig(t, dbtest.Open(t, url))
	r.trackParted()
	r.check()
	generation := r.tracking().Generation

	server.Restart()
	r = newCaptureRig(t, dbtest.Open(t, url))
	r.check()
	if r.expect(); r.tracking().Generation != generation {
		t.Error("a clean restart was taken for a gap")
	}
	server.Crash()
	r = newCaptureRig(t, dbtest.Open(t, url))
	r.check()
	r.expect("deleted 11")
}

func TestPartitionsThatTheRoleReadsOnlyThroughTheirParent(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	admin := &captureRig{T: t, db: dbtest.Open(t, url)}
	role, asRole := admin.newRole(url)
	admin.exec(createParted, `create schema outfeed authorization `+role, `grant select on parted to `+role, `grant trigger on parted, low, high, loose to `+role)
	r := newCaptureRig(t, asRole)
	r.track("parted", feed.Table{Type: "part", Columns: []string{"name"}})
	r.check()
	r.expect("snapshot 1", "snapshot 11")
	admin.exec(`alter table parted attach partition loose for values from (20) to (30)`)
	r.check()
	r.expect("snapshot 1", "snapshot 11", "snapshot 21", "snapshot 22")

	// This one gets no trigger for TRUNCATE.
	admin.exec(`create table fresh partition of parted for values from (30) to (40)`, `insert into parted values (31)`)
	r.check()
	admin.exec(`truncate fresh`)
	r.check()
	r.expect("created 31", "deleted 31")
}

func TestRoleThatMayNotChangeTriggersStillFindsGaps(t *testing.T) {
	owner, url := captureOnPostgres(t)
	owner.trackParted()
	owner.check()
	role, asRole := owner.newRole(url)
	owner.exec(`grant select on parted, loose to `+role, `grant usage on schema outfeed to `+role,
		`grant select, insert, update, delete on all tables in schema outfeed to `+role, `grant execute on function outfeed.pass, outfeed.backfill to `+role)
	r := newCaptureRig(t, asRole)
	owner.exec(`alter table parted attach partition loose for values from (20) to (30)`, `drop table low`)
	r.check()
	r.expect("deleted 1", "snapshot 21", "snapshot 22")
	r.expectProblem("")

	owner.exec(`alter table parted alter name type varchar`)
	r.check()
	r.expectProblem("migrate --triggers")
}

func TestGapDuringABackfillOfOnePartition(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.trackParted()
	r.check()
	r.recorder.Events()
	table := feed.Table{Type: "part", Columns: []string{"name"}, History: true}
	r.exec(`alter table parted attach partition loose for values from (20) to (30)`)
	r.track("parted", table)
	r.exec(`drop table low`)
	r.track("parted", table)
	r.check()
	r.expect("deleted 1", "snapshot 21", "snapshot 22")
}

// The host's change commits while an install waits for the table, after it has looked at the catalog.
func TestInstallHidesNoGap(t *testing.T) {
	for name, change := range map[string]string{
		"triggers": `alter table items disable trigger user; update items set name = 'x'; alter table items enable trigger user`,
		"rewrite":  `alter table items alter name type text using 'x'`,
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := captureOnPostgres(t)
			r.trackItems()
			r.do(`insert into items (id) values (1)`, "created 1")
			host := r.db.Begin()
			defer host.Rollback()
			r.ok(host.Exec(change).Error)
			table := itemsTable()
			table.Columns = []string{"name", "id"} // new triggers, and no backfill
			tracked := make(chan error, 1)
			go func() { tracked <- r.feed.Track(t.Context(), "items", table) }()
			r.awaitLockWait("relation")
			r.ok(host.Commit().Error)
			r.ok(<-tracked)
			r.check()
			r.expect("snapshot 1")
		})
	}
}

func TestGapWhileNothingRanIsFoundAtTheStart(t *testing.T) {
	r, url := captureOnPostgres(t)
	r.trackItems()
	r.do(`insert into items (id, name) values (1, 'a')`, "created 1")
	r.exec(`alter table items alter name type text using 'b'`)
	restarted := newCaptureRig(t, dbtest.Open(t, url))
	restarted.track("items", itemsTable())
	restarted.run()
	testkit.Eventually(t, "a backfill", func() bool { return restarted.hasLogged("finished a backfill") })
	r.expectStates(r.expect("snapshot 1"), `{"id":1,"name":"b"}`)
}

func TestGapWithoutBackfillIsReportedAndCountedOnce(t *testing.T) {
	r, _ := captureOnPostgres(t)
	table := itemsTable()
	table.NoBackfill = true
	r.exec(createItems, `insert into items (id) values (1)`)
	r.track("items", table)
	generations := map[int64]bool{r.tracking().Generation: true}
	r.exec(`alter table items alter name type text using 'b'`)
	for range 3 {
		r.expectProblem("run a backfill")
		r.check()
		generations[r.tracking().Generation] = true
	}
	if r.expect(); len(generations) != 2 {
		t.Errorf("one gap gave the generations %v", generations)
	}
	r.backfill("item")
	r.expect("snapshot 1")
	r.expectProblem("")
}

func TestGenerationRisesAcrossUntrack(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.backfill("item")
		before := r.tracking().Generation
		r.ok(r.feed.Untrack(r.Context(), "item"))
		r.track("items", itemsTable())
		if after := r.tracking().Generation; after <= before {
			r.Errorf("the generation went from %d to %d", before, after)
		}
	})
}

func TestDroppedTriggersComeBack(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.do(`insert into items (id) values (1), (2)`, "created 1", "created 2")
		var drops []string
		r.ok(r.db.Raw(r.pick(
			`select format('drop trigger %I on items', tgname) from pg_trigger where tgrelid = 'items'::regclass`,
			`select 'drop trigger ' || name from sqlite_master where type = 'trigger' and tbl_name = 'items'`)).Scan(&drops).Error)
		r.exec(drops...)
		r.do(`delete from items where id = 1`)
		check := feed.TrackChecker(r.feed)
		check(r.Context())
		r.expectProblem("has gone")
		check(r.Context())
		r.expectProblem("")
		r.expect("deleted 1", "snapshot 2")
		r.do(`delete from items`, "deleted 2")
	})
}

func TestDisabledTriggersAreLeftToTheHost(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.trackItems()
	r.exec(`alter table items disable trigger user`)
	check := feed.TrackChecker(r.feed)
	for range 3 {
		check(t.Context())
	}
	r.expectProblem("disabled")
}

func TestMigrationsOfASQLiteTable(t *testing.T) {
	const create = `(id integer primary key, n int, other int, name text)`
	// rebuild follows SQLite's recipe, which puts the triggers back.
	rebuild := func(r *captureRig, columns string) []string {
		var triggers []string
		r.ok(r.db.Raw(`select sql from sqlite_master where type = 'trigger' and tbl_name = 'things'`).Scan(&triggers).Error)
		return append([]string{`create table next ` + columns, `insert into next select id, n + 1, other, name from things`,
			`drop table things`, `alter table next rename to things`}, triggers...)
	}
	fixed := func(script string, events ...string) func(*captureRig) migration {
		return func(*captureRig) migration { return migration{statements: steps(script), events: events} }
	}
	for name, build := range map[string]func(r *captureRig) migration{
		"rebuilt": func(r *captureRig) migration { return migration{statements: rebuild(r, create), events: bothRows} },
		"rebuilt to the same statement": func(r *captureRig) migration {
			r.exec(rebuild(r, create)...)
			return migration{statements: rebuild(r, create), events: bothRows}
		},
		"rebuilt and vacuumed": func(r *captureRig) migration {
			return migration{statements: append(rebuild(r, create), `vacuum`), events: bothRows}
		},
		"trigger away for a write": func(r *captureRig) migration {
			var trigger struct{ Name, SQL string }
			r.ok(r.db.Raw(`select name, sql from sqlite_master where tbl_name = 'things' and name like '%delete'`).Scan(&trigger).Error)
			return migration{
				statements: []string{`create table later (a)`, `drop trigger ` + trigger.Name, `delete from things where id = 2`, trigger.SQL},
				events:     []string{"deleted 2", "snapshot 1"},
			}
		},
		"column replaced":      fixed(`alter table things drop n; alter table things add n int default 7`, bothRows...),
		"last column replaced": fixed(`alter table things drop name; alter table things add name text default 'z'`, bothRows...),
		"columns swapped":      fixed(`alter table things rename n to old; alter table things rename other to n`, bothRows...),
		"replace through a new index": fixed(`create unique index by_other on things (other)
replace into things values (3, 3, 20, 'c')`, "deleted 2"),

		"replace through a new partial index": fixed(`create unique index by_other on things (other) where n > 0
replace into things values (3, 3, 20, 'c')`, "deleted 2"),
		"indexed column renamed": func(r *captureRig) migration {
			r.exec(`create unique index by_other on things (other)`)
			return migration{statements: steps(`alter table things rename other to another`)}
		},
		"column of a partial index renamed": func(r *captureRig) migration {
			r.exec(`create unique index by_n on things (n) where n > 0`)
			return migration{statements: steps(`alter table things rename n to m`), gap: true}
		},

		"vacuum":                fixed(`vacuum`),
		"column added":          fixed(`alter table things add extra text`),
		"unused column dropped": fixed(`alter table things drop other`),
		"unused column renamed": fixed(`alter table things rename other to another`),
		"index and other table": fixed(`create index by_n on things (n); create table later (a); analyze`),
		"column added, later a vacuum": fixed(`alter table things add extra text
CHECK
vacuum`),
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := captureOnSQLite(t)
			r.exec(`create table things `+create, `insert into things values (1, 1, 10, 'a'), (2, 2, 20, 'b')`)
			r.track("things", feed.Table{Type: "thing", Columns: []string{"name", "n"}})
			r.expectMigration(build(r))
		})
	}
}
