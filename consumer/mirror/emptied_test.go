package mirror_test

import (
	"testing"
	"time"
)

func TestATableThatIsEmptiedUnderARunningMirrorIsFilledAgain(t *testing.T) {
	alike(t, func(p *pair) {
		p.produce(createItems, fill(1, 3))
		p.trackAll("items")
		r := p.startSink(p.whole())
		p.converges()
		p.tamper(`delete from items`)
		p.sameIn(itemLines)
		p.tamper(`drop table items`)
		p.sameIn(itemLines)
		r.stop()

		// Here the next row comes before any look at the idle tables.
		p.config.Heartbeat = time.Minute
		p.runs = nil
		p.startSink(p.whole())
		p.produce(fill(4, 4))
		p.sameIn(itemLines)
		p.tamper(`delete from items`)
		p.produce(fill(5, 5))
		p.sameIn(itemLines)

		// A table that the producer empties is not read again.
		filled := `select rows_filled from ` + p.own("mirror_tables")
		p.produce(`delete from items`)
		p.sameIn(itemLines)
		p.produce(fill(6, 6))
		p.sameIn(itemLines)
		p.gives(filled, "5")
	})
}
