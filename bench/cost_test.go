package bench

import (
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// BenchmarkTrigger runs no feed: this is what the writer itself pays.
func BenchmarkTrigger(b *testing.B) {
	b.Run("PostgreSQL", func(b *testing.B) { triggerCosts(b, "PostgreSQL", dbtest.PostgresURL(b), scaled(300_000), 3.5) })
	b.Run("SQLite", func(b *testing.B) { triggerCosts(b, "SQLite", dbtest.SQLitePath(b), scaled(50_000), 0) })
}

// BenchmarkTriggerOptions compares a type that has changes, or a where that every row meets, with one that has neither.
func BenchmarkTriggerOptions(b *testing.B) {
	for _, database := range [][2]string{{"PostgreSQL", dbtest.PostgresURL(b)}, {"SQLite", dbtest.SQLitePath(b)}} {
		a := newAccounts(b, database[1], scaled(30_000),
			feed.Table{Type: "plain"}, feed.Table{Type: "changes", Changes: true}, feed.Table{Type: "filtered", Where: "name <> 'draft'"})
		costs := alternate(3, a.single("plain"), a.single("changes"), a.single("filtered"), a.bulk("plain"), a.bulk("changes"), a.bulk("filtered"))
		for i, option := range []string{"`changes`", "`where`"} {
			report(b, figure{name: database[0] + ": committed update of one row with " + option + ", against without", value: costs[1+i], reference: costs[0], unit: "µs"})
			report(b, figure{name: database[0] + ": update of many rows with " + option + ", against without", value: costs[4+i], reference: costs[3], unit: "µs a row"})
		}
	}
}

func triggerCosts(b *testing.B, database, url string, rows int, most float64) {
	a := newAccounts(b, url, rows, feed.Table{Type: "tracked"})
	costs := alternate(3, a.single("tracked"), a.single("untracked"), a.bulk("tracked"), a.bulk("untracked"))
	report(b, figure{name: database + ": committed update of one tracked row, against an untracked one", value: costs[0], reference: costs[1], unit: "µs"})
	report(b, figure{
		name:  database + ": update of " + number(float64(rows)) + " tracked rows at once, against untracked ones",
		value: costs[2], reference: costs[3], unit: "µs a row", atMost: most,
	})
}

// accounts has a table named "untracked", and one of the same rows for each tracked type.
type accounts struct {
	b    *testing.B
	db   *gorm.DB
	rows int
}

func newAccounts(b *testing.B, url string, rows int, tracked ...feed.Table) accounts {
	db := dbtest.Open(b, url)
	create := func(table string) {
		dbtest.Exec(b, db, "create table "+table+" (id bigint primary key, name text, balance bigint)", fmt.Sprintf(
			"with recursive n (i) as (select 1 union all select i + 1 from n where i < %d) insert into %s select i, 'name ' || i, 0 from n", rows, table))
	}
	create("untracked")
	f := feedkit.Open(b, db, feed.Config{})
	for _, t := range tracked {
		create(t.Type)
		t.Columns = []string{"id", "name", "balance"}
		must(b, f.Track(b.Context(), t.Type, t))
	}
	return accounts{b, db, rows}
}

// single measures the microseconds for a statement that updates one row.
func (a accounts) single(table string) func() float64 {
	return func() float64 {
		return 1e6 / rate(1000, func() {
			for i := range 1000 {
				must(a.b, a.db.Exec("update "+table+" set balance = balance + 1 where id = ?", 1+i%a.rows).Error)
			}
		})
	}
}

// bulk measures the microseconds for each row of a statement that updates all.
func (a accounts) bulk(table string) func() float64 {
	return func() float64 {
		return 1e6 / rate(a.rows, func() { dbtest.Exec(a.b, a.db, "update "+table+" set balance = balance + 1") })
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
