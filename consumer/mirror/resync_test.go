package mirror_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestResyncsAfterExpiryAndThroughAnInterruption(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 500))
		r := p.start()
		p.converges()
		r.stop()
		p.produce(`delete from items where id % 10 = 0`, `update items set name = 'new'`)
		p.expire()

		var applied atomic.Int64
		interrupted, interrupt := context.WithCancel(p.Context())
		err := consumer.Run(interrupted, p.conn, p.config, intercepted{p.sink(), func(b consumer.Batch) error {
			if applied.Load() > 0 {
				interrupt()
				return interrupted.Err()
			}
			applied.Add(int64(len(b.Events)))
			return nil
		}})
		must(p, err)
		interrupt()
		renewed := len(lines(p, p.copy, `select id from items where name = 'new'`))
		if rows := len(lines(p, p.copy, itemLines)); rows != 500 || renewed == 0 || renewed == 450 {
			p.Fatalf("in the middle of the resync there are %d rows, %d of them new; want all 500, and some new", rows, renewed)
		}
		p.start()
		p.converges()
	})
}

// heartbeats counts the batches that find the mirror caught up.
func heartbeats(p *pair) (sink consumer.Sink, await func()) {
	var beats atomic.Int64
	sink = intercepted{p.sink(), func(b consumer.Batch) error {
		if b.CaughtUp {
			beats.Add(1)
		}
		return nil
	}}
	return sink, func() {
		from := beats.Load()
		testkit.Eventually(p, "heartbeats", func() bool { return beats.Load() > from+3 })
	}
}

func TestKeepsUnseenRowsUntilABackfillHasFinished(t *testing.T) {
	for name, off := range map[string]bool{"running": false, "off": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A feed that does not run leaves its backfill where it is.
			p := newPair(t, openKind(t, "sqlite"), openKind(t, "postgres"))
			p.source = openKind(t, "sqlite")
			p.feed = feedkit.Open(t, p.source, retention)
			p.conn = feedkit.Serve(t, p.feed)
			p.both(createItems, fill(1, 2))
			p.tamper(fill(3, 3))
			definition := itemsTable()
			definition.NoBackfill = off
			p.track(definition)

			sink, await := heartbeats(p)
			p.startSink(sink)
			await()
			p.expect("1 org1 name1", "2 org2 name2", "3 org0 name3")
			must(p, p.feed.Backfill(p.Context(), "item", nil))
			feedkit.Run(t, p.feed)
			p.converges()
		})
	}
}

func TestResetToZeroResyncsAndAnyOtherResetRemovesNothing(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 3))
		p.tamper(fill(1, 4))
		// The first batch begins a resync, which the reset then skips through.
		ctx, cancel := context.WithCancel(p.Context())
		defer cancel()
		must(p, consumer.Run(ctx, p.conn, p.config, intercepted{p.sink(), func(b consumer.Batch) error {
			if len(b.Events) > 0 {
				cancel()
			}
			return ctx.Err()
		}}))
		must(p, p.store().Reset(p.Context(), "copy", p.head()))
		sink, await := heartbeats(p)
		p.startSink(sink)
		await()
		if got := lines(p, p.copy, `select id from items order by id`); !slices.Equal(got, []string{"1", "2", "3", "4"}) {
			p.Fatalf("after a reset to the head, the rows are %q", got)
		}
		must(p, p.store().Reset(p.Context(), "copy", 0))
		p.converges()
	})
}
