package grpcpull_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestReplicasShareOutPartitionsAndANewOneLeavesTheOthersAlone(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"sqlite":    func(t *testing.T) string { return dbtest.SQLitePath(t) },
		"pgbouncer": func(t *testing.T) string { return dbtest.PgBouncer(t, dbtest.PostgresURL(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := url(t)
			// Each replica has an upstream of its own, which counts the streams that are open.
			join := func(last int64, partitions ...string) (replica, *atomic.Int32) {
				open := new(atomic.Int32)
				c := pulling(t, func(partition string, after int64, out sender) error {
					open.Add(1)
					defer open.Add(-1)
					return upTo(last)(partition, after, out)
				})
				c.Partitions = partitions
				return run(t, dbtest.Open(t, url), c), open
			}
			first, ofFirst := join(50, "a", "b", "c")
			for _, partition := range []string{"a", "b", "c"} {
				first.expect(partition, feedkit.Range(1, 50))
			}
			second, ofSecond := join(100, "new", "a", "b", "c")
			testkit.Eventually(t, "two partitions each", func() bool { return ofFirst.Load() == 2 && ofSecond.Load() == 2 })
			first.stop()
			for _, partition := range []string{"new", "a", "b", "c"} {
				second.expect(partition, feedkit.Range(1, 100))
			}
		})
	}
}

// gated serves the ids up to 5, and those up to 10 once gate is closed.
func gated(gate <-chan struct{}) func(string, int64, sender) error {
	return func(partition string, after int64, out sender) error {
		_ = sendRange(out, after, 5)
		select {
		case <-gate:
		case <-out.Context().Done():
		}
		return upTo(10)(partition, max(after, 5), out)
	}
}

func TestAReplicaThatLostItsLeaseCommitsNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		gate, ended := make(chan struct{}), make(chan struct{})
		end := sync.OnceFunc(func() { close(ended) })
		r := run(t, db, pulling(t, func(partition string, after int64, out sender) error {
			defer end()
			return gated(gate)(partition, after, out)
		}))
		r.expect(only, feedkit.Range(1, 5))
		dbtest.Exec(t, db, q(db, `update outfeed.source_leases set holder = 'another', expires = expires + 3600000 where name = 'up/default'`))
		close(gate)
		<-ended
		r.stop()
		r.expect(only, feedkit.Range(1, 5))
	})
}

func TestAnOffsetThatWentBackWithTheDatabaseIsPulledAgain(t *testing.T) {
	db, gate := dbtest.Open(t, dbtest.SQLitePath(t)), make(chan struct{})
	r := run(t, db, pulling(t, gated(gate)))
	r.expect(only, feedkit.Range(1, 5))
	dbtest.Exec(t, db, `update outfeed_source_offsets set position = '3', commits = commits - 1`)
	close(gate)
	r.expect(only, append(feedkit.Range(1, 5), feedkit.Range(4, 10)...))
}

func TestACommitWhoseAnswerWasLostIsNotRepeated(t *testing.T) {
	url := dbtest.PostgresURL(t)
	direct, gate := dbtest.Open(t, url), make(chan struct{})
	proxy, proxied := dbtest.Proxy(t, url)
	r := run(t, dbtest.Open(t, proxied), pulling(t, gated(gate)))
	r.expect(only, feedkit.Range(1, 5))

	// A deferred trigger stalls the next COMMIT itself, and does not let a cancellation undo it.
	dbtest.Exec(t, direct, `create function stall() returns trigger language plpgsql as $$ begin
			loop begin perform pg_advisory_xact_lock(7); return null; exception when query_canceled then null; end; end loop;
		end $$`,
		`create constraint trigger stall after update on outfeed.source_offsets initially deferred for each row execute function stall()`)
	lock := direct.Begin()
	defer lock.Rollback()
	dbtest.Exec(t, lock, `select pg_advisory_xact_lock(7)`)
	close(gate)
	testkit.Eventually(t, "the commit to stall", func() bool {
		var stalled bool
		direct.Raw(`select exists (select from pg_stat_activity where datname = current_database() and wait_event = 'advisory' and query = 'commit')`).Scan(&stalled)
		return stalled
	})
	proxy.Cut()
	lock.Rollback()
	r.expect(only, feedkit.Range(1, 10))
	r.stop()
	r.expect(only, feedkit.Range(1, 10))
}
