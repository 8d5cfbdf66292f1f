package grpcpull_test

import (
	"sync/atomic"
	"testing"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestWhatWasQueuedWithoutAnOffsetOutlastsTheLease(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	// Each call brings the next three ids, and none is sent twice.
	var sent atomic.Int64
	c := pulling(t, func(partition string, _ int64, out sender) error {
		last := sent.Add(3)
		return upTo(last)(partition, last-3, out)
	})
	convert := c.Convert
	c.Convert = func(at grpcpull.Position, r *response) (grpcpull.Page, error) {
		page, err := convert(at, r)
		page.Offset = ""
		if r.Id == 3 {
			err = db.Exec(`delete from outfeed_source_leases where name = 'up/default'`).Error
		}
		return page, err
	}
	run(t, db, c).expect("default", feedkit.Range(1, 6))
}
