package feed_test

import (
	"database/sql"
	"errors"
	"runtime"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// expectTask tracks a table that has one row, and checks what the feed serves once write has added another.
func expectTask(t *testing.T, f *feed.Feed, write func() error) {
	t.Helper()
	must(t, f.Track(t.Context(), "tasks", feed.Table{Type: "task", Columns: []string{"id"}}))
	defer feedkit.Run(t, f)()
	live := follow(t, f, feed.Subscription{State: true})
	live.through(1)
	must(t, write())
	expectMetadata(t, live.through(3), "new actor=u7", "n actor=u7")
	if state := string(live.last.States[0].JSON); state != `{"id":"new"}` {
		t.Errorf("the state is %s", state)
	}
}

const createTasks = "create table tasks (id text primary key); insert into tasks values ('old')"

func TestOpenSQL(t *testing.T) {
	t.Parallel()
	for driver, source := range map[string]string{"pgx": dbtest.PostgresURL(t), "sqlite": dbtest.SQLitePath(t) + "?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)"} {
		t.Run(driver, func(t *testing.T) {
			ctx := t.Context()
			db, err := sql.Open(driver, source)
			must(t, err)
			defer db.Close()
			_, err = db.ExecContext(ctx, createTasks)
			must(t, err)
			f, err := feed.OpenSQL(ctx, db, feed.Config{})
			must(t, err)
			expectTask(t, f, func() error {
				return f.TransactionSQL(ctx, func(tx *sql.Tx) error {
					must(t, f.AnnotateSQL(ctx, tx, annotation{"actor": "u7"}))
					_, err := tx.ExecContext(ctx, "insert into tasks values ('new')")
					return errors.Join(err, f.AppendSQL(ctx, tx, note("n")))
				})
			})
		})
	}
}

func TestOpenPgx(t *testing.T) {
	t.Cleanup(runtime.GC) // ends the feed's goroutine, for goleak
	t.Run("one connection", func(t *testing.T) {
		ctx := t.Context()
		pool, err := pgxpool.New(ctx, dbtest.WithParam(t, dbtest.PostgresURL(t), "pool_max_conns", "1"))
		must(t, err)
		defer pool.Close()
		_, err = pool.Exec(ctx, createTasks)
		must(t, err)
		f, err := feed.OpenPgx(ctx, pool, feed.Config{})
		must(t, err)
		expectTask(t, f, func() error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				must(t, f.AnnotatePgx(ctx, tx, annotation{"actor": "u7"}))
				_, err := tx.Exec(ctx, "insert into tasks values ('new')")
				return errors.Join(err, f.AppendPgx(ctx, tx, note("n")))
			})
		})
	})
}
