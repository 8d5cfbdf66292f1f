package bench

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// The feed is not running: this is what the writer itself pays.
func BenchmarkAnnotation(b *testing.B) {
	for _, database := range [][2]string{{"PostgreSQL", dbtest.PostgresURL(b)}, {"SQLite", dbtest.SQLitePath(b)}} {
		db, rows := dbtest.Open(b, database[1]), scaled(50_000)
		dbtest.Exec(b, db, "create table accounts (id bigint primary key, balance bigint)", fmt.Sprintf(
			"with recursive n (i) as (select 1 union all select i + 1 from n where i < %d) insert into accounts select i, 0 from n", rows))
		f := feedkit.Open(b, db, feed.Config{})
		must(b, f.Track(b.Context(), "accounts", feed.Table{Type: "account", Columns: []string{"id", "balance"}, NoBackfill: true}))
		plain := func(statement string) error {
			return db.Transaction(func(tx *gorm.DB) error { return tx.Exec(statement).Error })
		}
		annotated := func(statement string) error {
			return f.Transaction(db, func(tx *gorm.DB) error {
				must(b, f.Annotate(tx, map[string]string{"actor": "u7", "request": "0b9d6c1e-6f3a-4d55-9d0e-2f1c7a8b9e10"}))
				return tx.Exec(statement).Error
			})
		}
		single := func(write func(string) error) func() float64 {
			n := scaled(1000)
			return func() float64 {
				return 1e6 / rate(n, func() {
					for range n {
						must(b, write("update accounts set balance = balance + 1 where id = 1"))
					}
				})
			}
		}
		bulk := func(write func(string) error) func() float64 {
			return func() float64 {
				return 1e6 / rate(rows, func() { must(b, write("update accounts set balance = balance + 1")) })
			}
		}
		costs := alternate(3, single(annotated), single(plain), bulk(annotated), bulk(plain))
		report(b, figure{name: database[0] + ": annotated transaction with one tracked update, against a plain one", value: costs[0], reference: costs[1], unit: "µs"})
		report(b, figure{name: database[0] + ": annotated update of " + number(float64(rows)) + " tracked rows, against a plain one", value: costs[2], reference: costs[3], unit: "µs a row"})
	}
}

// Each binary migrates a database of its own, and is timed from its start until it has numbered what waits there.
func BenchmarkBacklog(b *testing.B) {
	type binary func(t testing.TB, args ...string) *exec.Cmd
	numbering := func(command binary, n, perTransaction int) func() float64 {
		return func() float64 {
			url := dbtest.PostgresURL(b)
			testkit.Start(b, command(b, "migrate", "--db", url)).Output()
			db := dbtest.Open(b, url)
			dbtest.Exec(b, db, fmt.Sprintf(`insert into outfeed.pending (xid, entity_type, entity_id, event_type, tenant_id)
				select (3 + n / %d)::text::xid8, 'order', n::bigint * 7919 %% 1000003, 'updated', 'tenant-' || n %% 50 from generate_series(1, %d) n`,
				perTransaction, n), "checkpoint")
			var server *testkit.Process
			defer func() { server.Stop() }()
			return rate(n, func() {
				server = testkit.Start(b, command(b, "serve", "--db", url, "--grpc", testkit.FreeAddr(b), "--http", testkit.FreeAddr(b)))
				for head := 0; head < n; time.Sleep(10 * time.Millisecond) {
					must(b, db.Raw("select coalesce(max(id), 0) from outfeed.events").Scan(&head).Error)
					if server.Exited() {
						b.Fatal("the server has ended")
					}
				}
			})
		}
	}
	n := scaled(200_000)
	for _, perTransaction := range []int{3, n} {
		rates := alternate(3, numbering(testkit.Command, n, perTransaction), numbering(testkit.ReleasedCommand, n, perTransaction))
		report(b, figure{
			name:  fmt.Sprintf("Numbering a backlog of %s events in transactions of %s, against the last release", number(float64(n)), number(float64(perTransaction))),
			value: rates[0], reference: rates[1], unit: "events/s", atLeast: 1.3,
		})
	}
	rates := alternate(1, numbering(testkit.Command, 10*n, 3), numbering(testkit.Command, n, 3), numbering(testkit.ReleasedCommand, 10*n, 3))
	report(b, figure{name: "Numbering ten times that backlog, against the smaller one", value: rates[0], reference: rates[1], unit: "events/s", atLeast: 0.8})
	report(b, figure{name: "Numbering ten times that backlog, against the last release", value: rates[0], reference: rates[2], unit: "events/s", atLeast: 1.3})
}
