package bench

import (
	"fmt"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// The feed is not running: this is what the writer itself pays.
func BenchmarkTrigger(b *testing.B) {
	for _, database := range [][2]string{{"PostgreSQL", dbtest.PostgresURL(b)}, {"SQLite", dbtest.SQLitePath(b)}} {
		db, rows := dbtest.Open(b, database[1]), scaled(50_000)
		for _, table := range []string{"tracked", "untracked"} {
			dbtest.Exec(b, db, "create table "+table+" (id bigint primary key, name text, balance bigint)", fmt.Sprintf(
				"with recursive n (i) as (select 1 union all select i + 1 from n where i < %d) insert into %s select i, 'name ' || i, 0 from n", rows, table))
		}
		must(b, feedkit.Open(b, db, feed.Config{}).Track(b.Context(), "tracked", feed.Table{Type: "row", Columns: []string{"id", "name", "balance"}}))
		single := func(table string) func() float64 {
			return func() float64 {
				return 1e6 / rate(1000, func() {
					for i := range 1000 {
						must(b, db.Exec("update "+table+" set balance = balance + 1 where id = ?", 1+i%rows).Error)
					}
				})
			}
		}
		bulk := func(table string) func() float64 {
			return func() float64 {
				return 1e6 / rate(rows, func() { dbtest.Exec(b, db, "update "+table+" set balance = balance + 1") })
			}
		}
		costs := alternate(3, single("tracked"), single("untracked"), bulk("tracked"), bulk("untracked"))
		report(b, figure{name: database[0] + ": committed update of one tracked row, against an untracked one", value: costs[0], reference: costs[1], unit: "µs"})
		report(b, figure{name: database[0] + ": update of " + number(float64(rows)) + " tracked rows at once, against untracked ones", value: costs[2], reference: costs[3], unit: "µs a row"})
	}
}

func BenchmarkNumbering(b *testing.B) {
	db, n := dbtest.Open(b, dbtest.PostgresURL(b)), scaled(200_000)
	f := feedkit.Open(b, db, feed.Config{})
	must(b, db.Exec(`insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id)
		select 'order', (random() * 1e6)::int, 'updated', 'tenant-' || n % 50 from generate_series(1, ?::int) n`, n).Error)
	report(b, figure{name: "Numbering a backlog of " + number(float64(n)) + " events", unit: "events/s", value: rate(n, func() {
		if d, err := f.Describe(b.Context()); err != nil || d.Head != int64(n) {
			b.Fatalf("the head is %d (%v)", d.Head, err)
		}
	})})
	var size float64
	must(b, db.Raw("select pg_total_relation_size('outfeed.events')::float8").Scan(&size).Error)
	report(b, figure{name: "Disk for a thin event with a tenant, indexes included", value: size / float64(n), unit: "bytes"})
}
