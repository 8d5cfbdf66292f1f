package sqltarget_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/sqltarget"
	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func open(t *testing.T, db *gorm.DB) *sqltarget.Target {
	dbtest.Exec(t, db, "create table notes (body text unique)")
	target := sqltarget.New(db, "")
	_, err := target.Open(t.Context())
	feedkit.Must(t, err)
	return target
}

// apply runs statements as the events 1, 2, … of a consumer that has no checkpoint.
func apply(t *testing.T, target *sqltarget.Target, statements ...string) error {
	var operations []projector.Operation
	for i, statement := range statements {
		operations = append(operations, projector.Operation{Event: consumer.Event{ID: int64(i + 1)}, Message: &pb.Execute{Sql: statement}})
	}
	return target.Apply(t.Context(), consumer.Batch{Consumer: "sink", To: consumer.Checkpoint{ID: int64(len(statements)), Valid: true}}, operations)
}

func expect(t *testing.T, db *gorm.DB, target *sqltarget.Target, checkpoint int64, want ...string) {
	t.Helper()
	var got []string
	feedkit.Must(t, db.Raw("select body from notes order by body").Scan(&got).Error)
	slices.Sort(got)
	stored, err := target.Load(t.Context(), "sink")
	if !slices.Equal(got, want) || stored.ID != checkpoint || err != nil {
		t.Errorf("notes %q at %d (%v), want %q at %d", got, stored.ID, err, want, checkpoint)
	}
}

func TestStatementsRunAsTheyAre(t *testing.T) {
	test := func(t *testing.T, db *gorm.DB) {
		target := open(t, db)
		feedkit.Must(t, apply(t, target,
			`insert into notes values ('a $1 ? @p1 $$ outfeed.x \ " <é>') -- no semicolon`,
			`insert into notes values ('b; commit; it''s');;`,
			`create table more (n int); insert into more values (1); insert into notes select case when n = 1 then 'c' end from more`,
			`select 1 /* ; rollback */`))
		expect(t, db, target, 4, `a $1 ? @p1 $$ outfeed.x \ " <é>`, "b; commit; it's", "c")

		if err := apply(t, target, `insert into notes values ('from a second copy')`); !errors.Is(err, consumer.ErrMoved) {
			t.Errorf("a stale batch got %v", err)
		}
		expect(t, db, target, 4, `a $1 ? @p1 $$ outfeed.x \ " <é>`, "b; commit; it's", "c")
	}
	dbtest.Each(t, test)
	t.Run("pgbouncer", func(t *testing.T) { test(t, dbtest.Open(t, dbtest.PgBouncer(t, dbtest.PostgresURL(t)))) })
}

func TestAFailingStatementIsBlamedAndCommitsNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		target := open(t, db)
		for _, statement := range []string{
			`insert into notes values ('first')`, `insert into nowhere values (1)`, `insert into notes values ('open`,
			"delete from notes\x00 where false", `commit`, `/* done */ END`, `select 1; -- x` + "\n" + `ROLLBACK;`,
			`begin; insert into notes values ('x'); commit`,
		} {
			err := apply(t, target, `insert into notes values ('first')`, statement, `insert into notes values ('); --')`)
			if blamed, ok := errors.AsType[*consumer.EventError](err); !ok || blamed.Event.ID != 2 {
				t.Errorf("%q: got %v, want event 2 blamed", statement, err)
			}
			expect(t, db, target, 0)
		}
	})
}

func TestADeferredConstraintIsBlamedOnceItsEventIsAlone(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		target := open(t, db)
		dbtest.Exec(t, db, "create table tags (body text references notes (body) deferrable initially deferred)")
		err := apply(t, target, `insert into tags values ('missing')`)
		if !errors.As(err, new(*consumer.EventError)) || !strings.Contains(strings.ToLower(err.Error()), "foreign key") {
			t.Errorf("got %v", err)
		}
		expect(t, db, target, 0)
	})
}

func TestTheEndOfATriggerIsNotTheEndOfTheTransaction(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	target := open(t, db)
	feedkit.Must(t, apply(t, target, `create table a (n); create trigger b after insert on a begin insert into notes values ('fired'); end; insert into a values (1)`))
	expect(t, db, target, 1, "fired")
}

func TestAnOutageBlamesNoEvent(t *testing.T) {
	url := dbtest.PostgresURL(t)
	holder := dbtest.Open(t, url)
	target := open(t, dbtest.Open(t, dbtest.WithParam(t, url, "lock_timeout", "50")))
	tx := holder.Begin()
	defer tx.Rollback()
	feedkit.Must(t, tx.Exec("lock table notes").Error)
	for _, statement := range []string{`insert into notes values ('waits')`, `select pg_terminate_backend(pg_backend_pid())`} {
		if err := apply(t, target, statement); err == nil || errors.As(err, new(*consumer.EventError)) {
			t.Errorf("%s: got %v", statement, err)
		}
	}
}
