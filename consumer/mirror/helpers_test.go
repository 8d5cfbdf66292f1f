package mirror_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = feedkit.Must

// pair is a producer, and a database for its mirror. Both call the table items, and its type is item.
type pair struct {
	*testing.T
	source, copy *gorm.DB
	feed         *feed.Feed
	conn         *grpc.ClientConn
	config       consumer.Config
	// runs are the mirrors that have been started.
	runs []*running
}

var retention = feed.Config{Retention: []feed.Retention{{Type: "item", CompactAfter: time.Hour, DeleteAfter: 2 * time.Hour}}}

func openKind(t *testing.T, kind string) *gorm.DB {
	if kind == "postgres" {
		return dbtest.Open(t, dbtest.PostgresURL(t))
	}
	return dbtest.Open(t, dbtest.SQLitePath(t))
}

func newPair(t *testing.T, source, copy *gorm.DB) *pair {
	p := &pair{T: t, source: source, copy: copy, feed: feedkit.Open(t, source, retention)}
	feedkit.Run(t, p.feed)
	p.conn = feedkit.Serve(t, p.feed)
	p.config = consumer.Config{
		Name: "copy", Heartbeat: 50 * time.Millisecond, MaxBackoff: 20 * time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	return p
}

func onPairs(t *testing.T, test func(p *pair), kinds ...string) {
	t.Parallel()
	for _, name := range kinds {
		t.Run(name, func(t *testing.T) {
			from, to, _ := strings.Cut(name, "-")
			test(newPair(t, openKind(t, from), openKind(t, to)))
		})
	}
}

// allPairs is for what depends on both databases, and crossed for what depends on each alone.
func allPairs(t *testing.T, test func(p *pair)) {
	onPairs(t, test, "postgres-postgres", "postgres-sqlite", "sqlite-postgres", "sqlite-sqlite")
}

func crossed(t *testing.T, test func(p *pair)) {
	onPairs(t, test, "postgres-sqlite", "sqlite-postgres")
}

const createItems = `create table items (id bigint primary key, org text, name text)`

func itemsTable() feed.Table {
	return feed.Table{Type: "item", Columns: []string{"id", "org", "name"}, Tenant: "org"}
}

// items creates both tables and tracks the producer's.
func (p *pair) items() {
	p.Helper()
	p.both(createItems)
	p.track(itemsTable())
}

func (p *pair) track(t feed.Table) { p.Helper(); must(p, p.feed.Track(p.Context(), "items", t)) }

func (p *pair) produce(statements ...string) { p.Helper(); dbtest.Exec(p, p.source, statements...) }

func (p *pair) tamper(statements ...string) { p.Helper(); dbtest.Exec(p, p.copy, statements...) }

func (p *pair) both(statements ...string) {
	p.Helper()
	p.produce(statements...)
	p.tamper(statements...)
}

func fill(first, last int) string {
	return fmt.Sprintf(`insert into items (id, org, name) with recursive n (i) as (select %d union all select i + 1 from n where i < %d)
		select i, 'org' || (i %% 3), 'name' || i from n`, first, last)
}

func (p *pair) sink() *mirror.Sink {
	return mirror.New(p.copy, p.conn, mirror.Config{Type: "item", Table: "items"})
}

// running is a mirror's Run.
type running struct {
	stop   func()
	mu     sync.Mutex
	latest consumer.Status
}

func (r *running) status() consumer.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

func (p *pair) start() *running { return p.startSink(p.sink()) }

func (p *pair) startSink(sink consumer.Sink) *running {
	ctx, cancel := context.WithCancel(p.Context())
	var done sync.WaitGroup
	r, config := &running{stop: func() { cancel(); done.Wait() }}, p.config
	config.Observe = func(s consumer.Status) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.latest = s
	}
	done.Go(func() {
		if err := consumer.Run(ctx, p.conn, config, sink); err != nil {
			p.Error(err)
		}
	})
	p.Cleanup(r.stop)
	p.runs = append(p.runs, r)
	return r
}

// refusal runs a mirror that must stop by itself.
func (p *pair) refusal(sink consumer.Sink, want string) error {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), testkit.Patience)
	defer cancel()
	err := consumer.Run(ctx, p.conn, p.config, sink)
	if err == nil || !strings.Contains(err.Error(), want) {
		p.Errorf("got %v, want an error with %q", err, want)
	}
	return err
}

func (p *pair) head() int64 {
	p.Helper()
	d, err := p.feed.Describe(p.Context())
	must(p, err)
	return d.Head
}

func (p *pair) store() *consumer.Store {
	p.Helper()
	store, err := consumer.OpenStore(p.Context(), p.copy, "")
	must(p, err)
	return store
}

func (p *pair) checkpoint() consumer.Checkpoint {
	p.Helper()
	c, err := p.store().Load(p.Context(), p.config.Name)
	must(p, err)
	return c
}

// caughtUp waits until the backfills have finished, the checkpoint has reached the head and, with tracked
// types, a running mirror is consistent.
func (p *pair) caughtUp() {
	p.Helper()
	consistent := func(r *running) bool { return r.status().Copy.Phase == consumer.Consistent }
	testkit.Eventually(p, "the mirror to catch up", func() bool {
		d, err := p.feed.Describe(p.Context())
		must(p, err)
		for _, tracked := range d.Tracked {
			if tracked.Backfill.Status == feed.BackfillRunning {
				return false
			}
			// The backfill can finish between Describe's reading of the head and of its status.
			d.Head = max(d.Head, tracked.Backfill.FinishedAt)
		}
		c := p.checkpoint()
		return c.Valid && c.ID >= d.Head && (len(d.Tracked) == 0 || len(p.runs) == 0 || slices.ContainsFunc(p.runs, consistent))
	})
}

const itemLines = `select id || ' ' || coalesce(org, '-') || ' ' || coalesce(name, '-') from items order by id`

func lines(t testing.TB, db *gorm.DB, query string) (all []string) {
	t.Helper()
	must(t, db.Raw(query).Scan(&all).Error)
	return all
}

func (p *pair) expect(want ...string) {
	p.Helper()
	if got := lines(p, p.copy, itemLines); !slices.Equal(got, want) {
		p.Fatalf("the mirror has\n%.60q, want\n%.60q", got, want)
	}
}

func (p *pair) converges() {
	p.Helper()
	p.caughtUp()
	want := lines(p, p.source, itemLines)
	testkit.Eventually(p, "the mirror to equal the producer", func() bool { return slices.Equal(lines(p, p.copy, itemLines), want) })
}

// expire ages all events, and prunes.
func (p *pair) expire() {
	p.Helper()
	p.head()
	update := "update outfeed.events set time = time - interval '48 hours', high_time = high_time - interval '48 hours'"
	if p.source.Name() == "sqlite" {
		update = "update outfeed_events set time = time - 172800000000, high_time = high_time - 172800000000"
	}
	p.produce(update)
	_, err := p.feed.Prune(p.Context())
	must(p, err)
}

// verify returns the differences as sorted "kind id columns" lines.
func (p *pair) verify(repair bool) (mirror.Report, []string) {
	p.Helper()
	var found []string
	report, err := p.sink().Verify(p.Context(), p.config, mirror.VerifyOptions{Repair: repair, Each: func(d mirror.Difference) {
		found = append(found, strings.TrimSpace(fmt.Sprint(d.Kind, " ", d.EntityID, " ", strings.Join(d.Columns, ","))))
	}})
	must(p, err)
	slices.Sort(found)
	return report, found
}

func (p *pair) expectDifferences(repair bool, want ...string) mirror.Report {
	p.Helper()
	report, got := p.verify(repair)
	if !slices.Equal(got, want) || report.Differences != len(want) {
		p.Fatalf("verify found %q (%+v), want %q", got, report, want)
	}
	return report
}

// churn inserts, changes, moves and deletes rows with ids up to n, until it is stopped.
func (p *pair) churn(n int) (stop func()) {
	ctx, cancel := context.WithCancel(p.Context())
	var done sync.WaitGroup
	done.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			statement := []string{
				`delete from items where id = %[1]d`,
				`update items set name = 'changed%[2]d' where id = %[1]d`,
				`update items set org = 'moved%[2]d' where id = %[1]d`,
				`insert into items values (%[1]d, 'new', 'back%[2]d') on conflict do nothing`,
				`insert into items values (%[1]d, 'new', 'back%[2]d') on conflict do nothing`,
			}[i%5]
			if err := p.source.Exec(fmt.Sprintf(statement, i*7919%n+1, i)).Error; err != nil {
				p.Error(err)
				return
			}
			time.Sleep(200 * time.Microsecond) // leaves SQLite's lock to others
		}
	})
	stop = func() { cancel(); done.Wait() }
	p.Cleanup(stop)
	return stop
}

// intercepted lets a test stand between the loop and a sink.
type intercepted struct {
	consumer.Sink
	before func(consumer.Batch) error
}

func (s intercepted) Apply(ctx context.Context, b consumer.Batch) error {
	if err := s.before(b); err != nil {
		return err
	}
	return s.Sink.Apply(ctx, b)
}

func endsCut(b consumer.Batch) bool { return len(b.Rows) > 0 && b.Rows[len(b.Rows)-1].GetCut() != nil }

// pagesIn returns the pages of rows in a batch.
func pagesIn(b consumer.Batch) (pages []*pb.Rows) {
	for _, response := range b.Rows {
		pages = append(pages, response.GetRows()...)
	}
	return pages
}

// whole is a mirror that creates a table for each tracked type.
func (p *pair) whole() *mirror.Sink { return mirror.New(p.copy, p.conn, mirror.Config{}) }

// trackAll tracks tables as types of their names, with all the columns that they have now.
func (p *pair) trackAll(tables ...string) {
	p.Helper()
	for _, name := range tables {
		must(p, p.feed.Track(p.Context(), name, feed.Table{Type: name, Columns: columnsOf(p, p.source, name)}))
	}
}

func columnsOf(t testing.TB, db *gorm.DB, table string) (names []string) {
	t.Helper()
	query := `select attname::text from pg_attribute where attrelid = to_regclass(quote_ident($1)) and attnum > 0 and not attisdropped order by attnum`
	if db.Name() == "sqlite" {
		query = `select name from pragma_table_xinfo($1) order by cid`
	}
	pool, err := db.DB()
	must(t, err)
	names, err = sqldb.Column[string](t.Context(), pool, query, table)
	must(t, err)
	return names
}

// sameIn waits until a query has the same result in both databases.
func (p *pair) sameIn(query string) {
	p.Helper()
	want := lines(p, p.source, query)
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			p.Logf("the mirror has\n%.200q, want\n%.200q", got, want)
		}
	}()
	testkit.Eventually(p, "the same result of "+query, func() bool {
		got = nil
		return p.copy.Raw(query).Scan(&got).Error == nil && slices.Equal(got, want)
	})
}

// gives fails unless a query has this result in the mirror's database.
func (p *pair) gives(query string, want ...string) {
	p.Helper()
	if got := lines(p, p.copy, query); !slices.Equal(got, want) {
		p.Fatalf("%s gives\n%q, want\n%q", query, got, want)
	}
}

// verifyWhole returns the differences in all tables as sorted "kind type id columns" lines.
func (p *pair) verifyWhole(repair bool) (found []string) {
	p.Helper()
	_, err := p.whole().Verify(p.Context(), p.config, mirror.VerifyOptions{Repair: repair, Each: func(d mirror.Difference) {
		found = append(found, strings.TrimSpace(fmt.Sprint(d.Kind, " ", d.Type, " ", d.EntityID, " ", strings.Join(d.Columns, ","))))
	}})
	must(p, err)
	slices.Sort(found)
	return found
}

// own names one of Outfeed's tables in the mirror's database.
func (p *pair) own(table string) string {
	if p.copy.Name() == "sqlite" {
		return "outfeed_" + table
	}
	return "outfeed." + table
}

// alike is for what takes a way of its own between two PostgreSQL databases, and the same between any others.
func alike(t *testing.T, test func(p *pair)) { onPairs(t, test, "postgres-postgres", "sqlite-sqlite") }
