package feed_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// slowPasses makes each pass that finds events work until finish is called, as on a large backlog.
// attempts counts those passes, whether they commit or not.
func slowPasses(t *testing.T, url string) (attempts func() int, finish func()) {
	db := dbtest.Open(t, url)
	dbtest.Exec(t, db, `create sequence attempts`, `create table finished ()`,
		`create function dawdle() returns trigger language plpgsql as $$ begin
			perform nextval('public.attempts');
			while not exists (select from public.finished) loop perform pg_sleep(0.02); end loop;
			return new;
		end $$`,
		`create trigger dawdle before insert on outfeed.events for each row execute function dawdle()`)
	attempts = func() (n int) {
		must(t, db.Raw(`select case when is_called then last_value else 0 end from attempts`).Scan(&n).Error)
		return n
	}
	return attempts, func() { dbtest.Exec(t, db, `insert into finished default values`) }
}

func openLogged(t *testing.T, db *gorm.DB) (*feed.Feed, *testkit.Buffer) {
	log := &testkit.Buffer{}
	return feedkit.Open(t, db, feed.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}), log
}

func awaitLog(t *testing.T, log *testkit.Buffer, text string) {
	t.Helper()
	testkit.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(log.String(), text) })
}

func limitPool(t *testing.T, db *gorm.DB, connections int) *gorm.DB {
	pool, err := db.DB()
	must(t, err)
	pool.SetMaxOpenConns(connections)
	return db
}

func TestLongPassIsRunOnce(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T, string) *gorm.DB{
		"direct":         func(t *testing.T, url string) *gorm.DB { return dbtest.Open(t, url) },
		"pgbouncer":      func(t *testing.T, url string) *gorm.DB { return dbtest.Open(t, dbtest.PgBouncer(t, url)) },
		"one connection": func(t *testing.T, url string) *gorm.DB { return limitPool(t, dbtest.Open(t, url), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := dbtest.PostgresURL(t)
			db := open(t, url)
			f, log := openLogged(t, db)
			feed.SetPassPatience(f, time.Second)
			attempts, finish := slowPasses(t, url)
			must(t, f.Append(db, paid("1")))

			// The caller that starts the pass leaves, and the pass outlasts the patience.
			caller, leave := context.WithCancel(t.Context())
			left := make(chan error)
			go func() {
				_, err := f.Describe(caller)
				left <- err
			}()
			testkit.Eventually(t, "the pass to begin", func() bool { return attempts() > 0 })
			leave()
			if err := <-left; !errors.Is(err, context.Canceled) {
				t.Errorf("the caller that left: %v", err)
			}
			awaitLog(t, log, "numbering is taking long")
			must(t, f.Ready(t.Context()))
			finish()
			events, _ := replay(t, f, feed.Subscription{})
			expectIDs(t, events, 1)
			if n := attempts(); n != 1 {
				t.Errorf("the event was numbered %d times", n)
			}
		})
	}
}

func TestHistoryAnswersDuringALongPass(t *testing.T) {
	t.Parallel()
	t.Run("on the same server", func(t *testing.T) { historyAnswersDuringALongPass(t, false) })
	t.Run("after a crash", func(t *testing.T) { historyAnswersDuringALongPass(t, true) })
}

func historyAnswersDuringALongPass(t *testing.T, crashed bool) {
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	earlier := feedkit.Open(t, db, feed.Config{})
	must(t, earlier.Append(db, paid("1"), paid("2")))
	_, cursor := replay(t, earlier, feed.Subscription{Until: 1})
	attempts, finish := slowPasses(t, url)
	must(t, earlier.Append(db, paid("3")))
	if crashed {
		dbtest.Exec(t, db, "delete from outfeed.server") // as recovery does to an unlogged table
	}

	f := feedkit.Start(t, db) // its first pass is the long one
	testkit.Eventually(t, "the pass to begin", func() bool { return attempts() > 0 })
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	must(t, f.Ready(ctx))
	old, _, err := feedkit.Replay(ctx, f, feed.Subscription{Start: feed.Start{Cursor: cursor}, Until: 2})
	must(t, err)
	expectIDs(t, old, 2)

	// A replay to the head gets the history and heartbeats, and ends only with what had committed.
	w := follow(t, f, feed.Subscription{UntilHead: true, Heartbeat: 50 * time.Millisecond})
	expectIDs(t, w.through(2), 1, 2)
	if w.last.CaughtUp || w.next().CaughtUp {
		t.Error("the replay has caught up, while a committed event has no id")
	}
	finish()
	rest, err := w.drain()
	must(t, err)
	if len(rest) != 1 || rest[0].EntityID != "3" {
		t.Errorf("the replay ended with %+v", rest)
	}
	if !w.last.CaughtUp || attempts() != 1 {
		t.Errorf("caught up: %t, after %d attempts", w.last.CaughtUp, attempts())
	}
}

func TestDeadConnectionIsLeft(t *testing.T) {
	t.Parallel()
	for name, connections := range map[string]int{"a pool": 16, "one connection": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := dbtest.PostgresURL(t)
			proxy, url := dbtest.Proxy(t, direct)
			f, log := openLogged(t, limitPool(t, dbtest.Open(t, url), connections))
			feed.SetPassPatience(f, time.Second)
			replay(t, f, feed.Subscription{})

			// While no connection can be made, callers learn of it.
			proxy.Blackhole()
			proxy.Refuse(true)
			if _, err := f.Describe(t.Context()); !errors.Is(err, feed.ErrUnavailable) {
				t.Errorf("with the server out of reach: %v", err)
			}
			must(t, f.Append(dbtest.Open(t, direct), paid("1")))
			proxy.Refuse(false)
			awaitLog(t, log, "the server is running no pass")
			testkit.Eventually(t, "the event", func() bool {
				d, err := f.Describe(t.Context())
				return err == nil && d.Head == 1
			})
		})
	}
}

func TestConnectionsToAStandbyAreDiscarded(t *testing.T) {
	t.Parallel()
	primary := dbtest.StartServer(t)
	proxy, url := dbtest.Proxy(t, primary.URL)
	db := hostPool(t, url)
	f, log := openLogged(t, db)
	standby := primary.Standby()
	feedkit.Run(t, f)
	must(t, f.Ready(t.Context()))

	proxy.Refuse(true)
	proxy.Cut()
	awaitLog(t, log, "cannot number events")
	proxy.Retarget(standby.Addr)
	proxy.Refuse(false)
	awaitLog(t, log, "read-only standby")
	// The host holds connections of its own to the standby until after the feed has left it.
	var held []*gorm.DB
	for range 4 {
		tx := db.Begin()
		must(t, tx.Error)
		held = append(held, tx)
	}
	proxy.Retarget(primary.Addr)
	awaitLog(t, log, "numbering events again")
	for _, tx := range held {
		must(t, tx.Rollback().Error)
	}
	testkit.Eventually(t, "the pool to leave the standby", func() bool {
		return dbtest.Psql(t, standby.URL, `select count(*) from pg_stat_activity where backend_type = 'client backend'`) == "1\n"
	})
	must(t, f.Append(db, paid("1")))
	if events, _ := replay(t, f, feed.Subscription{}); len(events) != 1 {
		t.Errorf("got %d events", len(events))
	}
}
