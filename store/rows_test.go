package store

import (
	"database/sql"
	"errors"
	"math"
	"net/url"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/tests/dbtest"
)

// cutRig has the tracked tables a and b on PostgreSQL, each with the rows 1 and 2. Only the test runs passes.
type cutRig struct {
	t      *testing.T
	url    string
	db     *gorm.DB
	store  *Store
	reader *RowReader
	tip    Tip
}

func newCutRig(t *testing.T) *cutRig {
	t.Parallel()
	r := &cutRig{t: t, url: dbtest.PostgresURL(t)}
	r.db = dbtest.Open(t, r.url)
	var err error
	r.store, err = Open(t.Context(), r.db, "")
	r.must(err)
	for _, name := range []string{"a", "b"} {
		r.exec("create table "+name+" (id int primary key, balance int)", "insert into "+name+" values (1, 10), (2, 10)")
		r.track(name)
	}
	r.pass()
	r.reader = r.store.RowReader(RowScope{Format: table.Format{Database: "postgres"}})
	r.survey()
	return r
}

func (r *cutRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *cutRig) exec(statements ...string) {
	r.t.Helper()
	dbtest.Exec(r.t, r.db, statements...)
}

func (r *cutRig) track(name string) {
	r.t.Helper()
	_, err := r.store.Install(r.t.Context(), Track{Type: name, NoBackfill: true}, table.Definition{Name: name, Columns: []string{"id", "balance"}}, nil)
	r.must(err)
}

func (r *cutRig) pass() {
	r.t.Helper()
	var err error
	r.tip, err = r.store.Pass(r.t.Context(), r.tip)
	r.must(err)
}

// survey returns the generation of a.
func (r *cutRig) survey() string {
	r.t.Helper()
	_, shapes, err := r.reader.Survey(r.t.Context())
	r.must(err)
	return shapes[0].Generation
}

func (r *cutRig) changes(after int64) (Changes, error) {
	return r.reader.Changes(r.t.Context(), after, math.MaxInt64, r.tip)
}

// expectCut takes each row as its type, id and fields, with spaces between.
func (r *cutRig) expectCut(after int64, want ...string) Changes {
	r.t.Helper()
	c, err := r.changes(after)
	r.must(err)
	var got []string
	for _, rows := range c.Rows {
		for line := range strings.Lines(string(rows.Lines)) {
			got = append(got, rows.Type+" "+strings.Join(strings.Fields(line), " "))
		}
		for _, id := range rows.Gone {
			got = append(got, rows.Type+" "+id+" gone")
		}
	}
	slices.Sort(got)
	if !c.Cut || !slices.Equal(got, want) {
		r.t.Fatalf("the cut (%t) has %q, not %q", c.Cut, got, want)
	}
	return c
}

func (r *cutRig) expectError(want error) {
	r.t.Helper()
	if c, err := r.changes(0); !errors.Is(err, want) {
		r.t.Fatalf("got %+v and %v, not %v", c, err, want)
	}
}

func (r *cutRig) begin(statements ...string) *gorm.DB {
	r.t.Helper()
	tx := r.db.Begin()
	r.t.Cleanup(func() { tx.Rollback() })
	dbtest.Exec(r.t, tx, statements...)
	return tx
}

// Without b, the copy would show the second transaction's change to a alone.
func TestCutHasTheEntitiesOfEventsWithoutIDs(t *testing.T) {
	r := newCutRig(t)
	slow := r.begin(`update b set balance = 7 where id = 2`)
	r.begin(`update a set balance = 99 where id = 2`)
	r.exec(`update a set balance = 9 where id = 1`)
	r.pass()
	r.exec(`update a set balance = 8 where id = 1; update b set balance = 11 where id = 1`)
	r.must(slow.Commit().Error)

	c := r.expectCut(0, "a 1 1 8", "b 1 1 11", "b 2 2 7")
	if c.Through != 1 || !c.Unnumbered {
		t.Errorf("the cut ends at id %d, and needs a pass: %t", c.Through, c.Unnumbered)
	}
	r.pass()
	if c := r.expectCut(r.tip.Head); c.Unnumbered {
		t.Error("a cut without waiting events needs a pass")
	}
}

func TestCutKeepsItsTablesFromBeingEmptied(t *testing.T) {
	r := newCutRig(t)
	_, err := r.reader.read(t.Context(), nil, func(*sql.Conn, Tip) error {
		for _, migration := range []string{`truncate b`, `alter table b alter balance type bigint`} {
			if err := r.db.Exec(`set local lock_timeout = '10ms'; ` + migration).Error; sqlState(err) != "55P03" {
				t.Errorf("between the snapshot and its first read of the table, %q gives %v", migration, err)
			}
		}
		return nil
	})
	r.must(err)
}

// A cut that held a and waited for b would make the migration the victim of a deadlock.
func TestCutGivesWayToAMigration(t *testing.T) {
	r := newCutRig(t)
	migration := r.begin(`truncate b`)
	r.expectError(table.ErrLocked)
	dbtest.Exec(t, migration, `set local lock_timeout = '5s'`, `truncate a`, `insert into a values (2, 40)`)
	r.must(migration.Commit().Error)
	r.expectError(ErrReshaped)
	r.survey()
	r.expectCut(0, "a 1 gone", "a 2 2 40", "b 1 gone", "b 2 gone")
}

func TestRoleWithColumnGrantsTakesNoSnapshotFromBeforeAMigration(t *testing.T) {
	r := newCutRig(t)
	address, err := url.Parse(r.url)
	r.must(err)
	role := strings.TrimPrefix(address.Path, "/") + "_reader"
	r.exec("create role "+role+" login", "grant usage on schema outfeed to "+role, "grant select on all tables in schema outfeed to "+role,
		"grant select (id, balance) on a, b to "+role, `update a set balance = 9 where id = 1`)
	t.Cleanup(func() { r.db.Exec("drop owned by " + role + "; drop role " + role) })
	address.User = url.User(role)
	limited, err := connect(t.Context(), dbtest.Open(t, address.String()), "")
	r.must(err)
	r.reader = limited.RowReader(RowScope{Format: table.Format{Database: "postgres"}})
	r.survey()
	r.expectCut(0, "a 1 1 9")

	for _, migration := range []string{
		`alter table a rename id to x; alter table a rename balance to id; alter table a rename x to balance`,
		`truncate a`,
		`alter table a rename to c; alter table b rename to a`,
	} {
		err := limited.db.Snapshot(t.Context(), func(tx sqldb.Querier) error {
			_, err := tx.ExecContext(t.Context(), `select 1`)
			r.must(err)
			r.exec(migration)
			return postgresInstants{limited}.lockLate(t.Context(), tx, r.reader.tables["a"])
		})
		if !errors.Is(err, ErrReshaped) {
			t.Errorf("after %q, the older snapshot gives %v", migration, err)
		}
	}
}

func TestNoCutWhileAGapIsUnresolved(t *testing.T) {
	for name, migration := range map[string]string{
		"a rewrite":          `alter table a alter balance type int using balance * 100`,
		"a disabled trigger": `alter table a disable trigger user; update a set balance = 0`,
		"a recorded gap":     `begin isolation level repeatable read; truncate a; commit`,
		"a dropped table":    `drop table a; create table a (id int primary key, balance int)`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newCutRig(t)
			before := r.survey()
			r.exec(migration, `update b set balance = 0`)
			r.expectError(ErrUnsettled)
			if _, _, _, err := r.reader.Page(t.Context(), "a", ""); !errors.Is(err, ErrUnsettled) {
				t.Errorf("a page gives %v", err)
			}
			r.track("a")
			r.expectError(ErrReshaped)
			if r.survey() == before {
				t.Error("the generation is the same")
			}
		})
	}
}

func TestHarmlessChangesHoldUpNoCut(t *testing.T) {
	r := newCutRig(t)
	before := r.survey()
	r.exec(`alter table a add note text`, `alter table a alter balance set not null`, `update a set balance = 0 where id = 1`)
	if r.survey() != before {
		t.Error("the generation has changed")
	}
	r.expectCut(0, "a 1 1 0")
}

func TestRestoreGivesNoGenerationASecondMeaning(t *testing.T) {
	r := newCutRig(t)
	var generations []string
	for range 2 {
		r.exec(`update outfeed.feed set tracks = 50`, `alter table a alter balance type int using balance * 2`)
		r.track("a")
		generations = append(generations, r.survey())
	}
	if generations[0] == generations[1] {
		t.Error("two gaps at one count of changes have one generation")
	}
}

func TestCutReadsNoDeadOrUncommittedRowsOfPending(t *testing.T) {
	r := newCutRig(t)
	r.begin(`insert into b select n, 0 from generate_series(10, 5009) n`)
	r.exec(`insert into a select n, 0 from generate_series(10, 5009) n`)
	r.pass()
	r.exec(`update a set balance = 9 where id = 1`)
	_, err := r.reader.read(t.Context(), nil, func(tx *sql.Conn, tip Tip) error {
		read := func() (n int) {
			const query = `select pg_stat_get_xact_blocks_fetched('outfeed.pending'::regclass) + pg_stat_get_xact_blocks_fetched('outfeed.pending_pkey'::regclass)`
			r.must(tx.QueryRowContext(t.Context(), query).Scan(&n))
			return n
		}
		before := read()
		found, err := r.reader.findTouched(t.Context(), tx, &Changes{}, Query{After: tip.Head, Until: tip.Head}, tip, r.tip)
		if n := read() - before; n > 25 || !slices.Equal(found.ids["a"], []string{"1"}) {
			t.Errorf("it read %d blocks of pending, and found %v", n, found.ids)
		}
		return err
	})
	r.must(err)
}

func TestCutLeavesOutAPartitionAttachedAfterItsSnapshot(t *testing.T) {
	r := newCutRig(t)
	r.exec(`create table p (id int primary key, balance int) partition by range (id)`, `create table p1 partition of p for values from (0) to (10)`,
		`create table p2 (like p including all)`, `insert into p values (1, 1)`, `insert into p2 values (11, 1)`)
	r.track("p")
	r.survey()
	_, err := r.reader.read(t.Context(), nil, func(tx *sql.Conn, _ Tip) error {
		r.exec(`alter table p attach partition p2 for values from (10) to (20)`)
		pieces, _, err := r.reader.tables["p"].Page(t.Context(), tx, "", pageRoom)
		if err == nil && string(pieces[0].Lines) != "1\t1\t1\n" {
			t.Errorf("the page is %q", pieces[0].Lines)
		}
		return err
	})
	r.must(err)
}
