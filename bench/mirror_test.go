package bench

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

const createUsers = `create table users (id bigint primary key, org text, name text, email text, active boolean, joined timestamptz)`

// trackedUsers returns the URL of a feed whose n events are the snapshots of a table with n rows.
func trackedUsers(b *testing.B, n int) string {
	url := dbtest.PostgresURL(b)
	db := dbtest.Open(b, url)
	dbtest.Exec(b, db, createUsers, fmt.Sprintf(`insert into users select n, 'tenant-' || n %% 50, 'User ' || n, 'user' || n || '@example.com',
		n %% 7 > 0, now() - n * interval '1 s' from generate_series(1, %d) n`, n))
	f := feedkit.Open(b, db, feed.Config{})
	must(b, f.Track(b.Context(), "users", feed.Table{Type: "user", Columns: []string{"id", "org", "name", "email", "active", "joined"}, Tenant: "org"}))
	must(b, f.Backfill(b.Context(), "user", nil))
	dbtest.Exec(b, db, "vacuum (freeze, analyze)")
	return url
}

// getEventRate asks for the states of n events, one call at a time. Neither reading the events nor
// storing the states is counted.
func getEventRate(b *testing.B, conn *grpc.ClientConn, n int) float64 {
	client := outfeedv1.NewEventServiceClient(conn)
	return rate(n, func() {
		for id := range int64(n) {
			if answer, err := client.GetEvent(b.Context(), &outfeedv1.StateRequest{Id: id + 1}); err != nil || answer.GetContent() == nil {
				b.Fatalf("event %d: got %v, %v", id+1, answer, err)
			}
		}
	})
}

type stateCounter struct{ counter }

func (c *stateCounter) Apply(ctx context.Context, batch consumer.Batch) error {
	for i := range batch.Events {
		if e := &batch.Events[i]; e.State.Status != consumer.StateFound {
			c.b.Errorf("the state of event %d is %s", e.ID, e.State.Status)
		}
	}
	return c.counter.Apply(ctx, batch)
}

func inlineStateRate(b *testing.B, conn *grpc.ClientConn, n int) float64 {
	return rate(n, func() {
		sink := &stateCounter{counter{b: b}}
		must(b, consumer.Replay(b.Context(), conn, consumer.Config{Name: "bench", State: true}, consumer.Range{}, sink))
		if sink.n != int64(n) {
			b.Fatalf("got %d states of %d", sink.n, n)
		}
	})
}

// mirrorRate fills an empty table, up to the commit of the last checkpoint.
func mirrorRate(b *testing.B, conn *grpc.ClientConn, target string, n int) float64 {
	db := dbtest.Open(b, target)
	dbtest.Exec(b, db, createUsers)
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	config := consumer.Config{Name: "bench", Logger: slog.New(slog.DiscardHandler), Observe: func(s consumer.Status) {
		if s.Err != nil {
			b.Error(s.Err)
		}
		if s.Checkpoint >= int64(n) || s.Err != nil {
			cancel()
		}
	}}
	perSecond := rate(n, func() {
		must(b, consumer.Run(ctx, conn, config, mirror.New(db, conn, mirror.Config{Type: "user", Table: "users"})))
	})
	var rows int
	if must(b, db.Raw("select count(email) from users").Scan(&rows).Error); rows != n {
		b.Fatalf("the mirror has %d rows of %d", rows, n)
	}
	return perSecond
}

func BenchmarkMirror(b *testing.B) {
	n := scaled(500_000)
	conn := feedkit.Dial(b, serve(b, trackedUsers(b, n)).grpc)
	rates := alternate(3,
		func() float64 { return getEventRate(b, conn, max(1, n/50)) },
		func() float64 { return inlineStateRate(b, conn, n) },
		func() float64 { return mirrorRate(b, conn, dbtest.PostgresURL(b), n) },
		func() float64 { return mirrorRate(b, conn, dbtest.SQLitePath(b), n) })
	of := " of " + number(float64(n)) + " rows, against one `getEvent` at a time"
	report(b, figure{name: "Inline state" + of, value: rates[1], reference: rates[0], unit: "events/s", atLeast: 30})
	report(b, figure{name: "PostgreSQL mirror" + of, value: rates[2], reference: rates[0], unit: "events/s", atLeast: 15})
	report(b, figure{name: "SQLite mirror" + of, value: rates[3], reference: rates[0], unit: "events/s", atLeast: 15})
}

// BenchmarkMirrorUpkeep has no targets. It shows that a resync and a verification cost about a first fill.
func BenchmarkMirrorUpkeep(b *testing.B) {
	n := scaled(500_000)
	conn := feedkit.Dial(b, serve(b, trackedUsers(b, n)).grpc)
	for i, target := range []string{dbtest.PostgresURL(b), dbtest.SQLitePath(b)} {
		fill, db := mirrorRate(b, conn, target, n), dbtest.Open(b, target)
		dbtest.Exec(b, db, fmt.Sprintf("insert into users (id) select -id from users where id <= %d", max(1, n/10)))
		store, err := consumer.OpenStore(b.Context(), db, "")
		must(b, err)
		must(b, store.Reset(b.Context(), "bench", 0))
		sink := mirror.New(db, conn, mirror.Config{Type: "user", Table: "users"})
		ctx, cancel := context.WithCancel(b.Context())
		config := consumer.Config{Name: "bench", Logger: slog.New(slog.DiscardHandler), Observe: func(s consumer.Status) {
			if s.Checkpoint >= int64(n) || s.Err != nil {
				cancel()
			}
		}}
		resync := rate(n, func() { must(b, consumer.Run(ctx, conn, config, sink)) })
		cancel()
		verify := rate(n, func() {
			if found, err := sink.Verify(b.Context(), config, mirror.VerifyOptions{}); err != nil || found.Rows != n || found.Differences > 0 {
				b.Fatalf("after the resync, got %+v, %v", found, err)
			}
		})
		of := []string{" of a PostgreSQL", " of a SQLite"}[i] + " mirror, against its first fill"
		report(b, figure{name: "Resync" + of, value: resync, reference: fill, unit: "rows/s"})
		report(b, figure{name: "`verify`" + of, value: verify, reference: fill, unit: "rows/s"})
	}
}
