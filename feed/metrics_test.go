package feed

import (
	"testing"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
)

// lastInt keeps the last whole number observed, which is outfeed.database.up.
type lastInt struct {
	noop.Observer
	value int64
}

func (o *lastInt) ObserveInt64(_ metric.Int64Observable, value int64, _ ...metric.ObserveOption) {
	o.value = value
}

// Each connection can cost a query, and thousands would outlast a scrape. One whose report cannot be
// read shows whether they are looked at.
func TestMetricsDoNotReadConnections(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f, err := Open(t.Context(), db, Config{Name: "shop"})
		if err != nil {
			t.Fatal(err)
		}
		d := f.connections.DB
		if _, err := d.Pool.ExecContext(t.Context(), d.Q(`insert into outfeed.reports (role, owner, name, session, report, seen, expires)
			values ('connection', '', 'address', 'session', '[]', 0, `+d.Millis()+` + 3600000)`)); err != nil {
			t.Fatal(err)
		}
		if _, err := f.Consumers(t.Context()); err == nil {
			t.Fatal("the report can be read")
		}
		var up lastInt
		if f.observe(t.Context(), &up); up.value != 1 {
			t.Error("the database counts as down")
		}
	})
}
