package feed_test

import (
	"os"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestReadersDoNotFailTheHostsDeferredTransactions(t *testing.T) {
	t.Parallel()
	path := dbtest.SQLitePath(t)
	db := dbtest.Open(t, path)
	f := feedkit.Open(t, db, feed.Config{})
	must(t, f.Append(db, paid("1")))
	dbtest.Exec(t, db, `create table counter (n)`)
	elsewhere := feedkit.Open(t, dbtest.Open(t, path), feed.Config{Attach: true})
	stop := feedkit.Run(t, f)
	replay(t, f, feed.Subscription{})

	// Any write to the file between this transaction's read and its write fails it.
	pool, err := db.DB()
	must(t, err)
	conn, err := pool.Conn(t.Context())
	must(t, err)
	_, err = conn.ExecContext(t.Context(), `begin deferred; select count(*) from counter`)
	must(t, err)
	for _, who := range []feed.Identity{{Name: "billing"}, {Name: "127.0.0.1:9", Connection: true}} {
		reporter, err := host.NewReporter(t.Context(), f, who)
		must(t, err)
		reporter.Report(host.Progress{Checkpoint: 1, Subscribed: true})
	}
	replay(t, f, feed.Subscription{})
	testkit.Eventually(t, "another process to list both readers", func() bool {
		readers, err := elsewhere.Consumers(t.Context())
		must(t, err)
		return len(readers) == 2
	})
	stop()
	must(t, elsewhere.ForgetConsumer(t.Context(), "", "nobody"))
	_, err = conn.ExecContext(t.Context(), `insert into counter values (1); commit`)
	must(t, err)
	must(t, conn.Close())

	must(t, dburl.Close(db))
	other, _ := host.Database(elsewhere)
	must(t, dburl.Close(other))
	must(t, os.Remove(path))
	readers, err := feedkit.Open(t, dbtest.Open(t, path), feed.Config{}).Consumers(t.Context())
	if err != nil || len(readers) > 0 {
		t.Errorf("a new database at the same path lists %+v, %v", readers, err)
	}
}
