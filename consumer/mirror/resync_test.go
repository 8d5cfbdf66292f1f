package mirror_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// wideRows is a number of rows that takes several pages once they are widened.
const wideRows = 300

func widen(letter string) string {
	return fmt.Sprintf(`update items set name = '%s' || id`, strings.Repeat(letter, 12_000))
}

// pageByPage gives a mirror one response at a time, and ends its Run where stop says.
type pageByPage struct {
	consumer.Sink
	stop func(consumer.Batch) bool
}

func (s pageByPage) Apply(ctx context.Context, b consumer.Batch) error {
	for _, response := range b.Rows {
		one := b
		one.Rows = []*pb.SubscribeRowsResponse{response}
		one.To = consumer.Checkpoint{ID: response.GetPosition(), Cursor: response.GetCursor(), Valid: true}
		if response == b.Rows[len(b.Rows)-1] {
			one.To = b.To
		}
		if err := s.Sink.Apply(ctx, one); err != nil {
			return err
		}
		if s.stop(one) {
			return consumer.Permanent(errPaused)
		}
		b.From = one.To
	}
	if len(b.Rows) == 0 {
		return s.Sink.Apply(ctx, b)
	}
	return nil
}

func rowsIn(b consumer.Batch) (rows int64) {
	for _, page := range pagesIn(b) {
		rows += int64(bytes.Count(page.GetLines(), []byte("\n")))
	}
	return rows
}

// takeOnePage runs a mirror until it has committed some rows, and returns how many.
func (p *pair) takeOnePage(sink consumer.Sink) (rows int64) {
	p.Helper()
	paged := pageByPage{sink, func(b consumer.Batch) bool {
		rows = rowsIn(b)
		return rows > 0
	}}
	// The loop may take the half of a batch for another copy's work, and begin again.
	err := consumer.Run(p.Context(), p.conn, p.config, intercepted{paged, func(consumer.Batch) error {
		if rows > 0 {
			return consumer.Permanent(errPaused)
		}
		return nil
	}})
	if !errors.Is(err, errPaused) || rows >= wideRows/2 {
		p.Fatalf("the mirror took %d rows, and ended with %v", rows, err)
	}
	return rows
}

// counting counts the rows that a mirror is sent.
func counting(sink consumer.Sink, rows *atomic.Int64) consumer.Sink {
	return intercepted{sink, func(b consumer.Batch) error {
		rows.Add(rowsIn(b))
		return nil
	}}
}

func TestAFillResumesAndIsNotSentTheBackfill(t *testing.T) {
	alike(t, func(p *pair) {
		p.both(createItems)
		p.produce(fill(1, wideRows), widen("a"))
		p.track(itemsTable())
		first := p.takeOnePage(p.sink())
		p.gives(`select count(*) from items`, fmt.Sprint(first))
		var rest atomic.Int64
		p.startSink(counting(p.sink(), &rest))
		testkit.Eventually(p, "the backfill", func() bool { return p.head() >= wideRows })
		p.converges()
		if first+rest.Load() != wideRows {
			p.Errorf("the mirror was sent %d rows and then %d, for a table of %d", first, rest.Load(), wideRows)
		}
	})
}

func TestAResyncAfterExpiryResumesAndShowsNothingHalfDone(t *testing.T) {
	alike(t, func(p *pair) {
		p.items()
		p.produce(fill(1, wideRows))
		r := p.start()
		p.converges()
		r.stop()
		before := lines(p, p.copy, itemLines)
		p.produce(`delete from items where id % 10 = 0`, widen("b"))
		p.expire()

		first := p.takeOnePage(p.sink())
		p.expect(before...)
		p.produce(`delete from items where id = 1`) // which is staged already
		var rest atomic.Int64
		p.startSink(counting(p.sink(), &rest))
		p.converges()
		if want := int64(wideRows * 9 / 10); first+rest.Load() != want {
			p.Errorf("the mirror was sent %d rows and then %d, for a table of %d", first, rest.Load(), want)
		}
		p.gives(`select count(*) from `+p.own("mirror_staged"), "0")
	})
}

func TestAFillNeedsNoBackfill(t *testing.T) {
	for name, off := range map[string]bool{"running": false, "off": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A feed that does not run leaves its backfill where it is.
			p := newPair(t, openKind(t, "sqlite"), openKind(t, "postgres"))
			p.source = openKind(t, "sqlite")
			p.feed = feedkit.Open(t, p.source, retention)
			p.conn = feedkit.Serve(t, p.feed)
			p.both(createItems)
			p.produce(fill(1, 2))
			p.tamper(fill(2, 3))
			definition := itemsTable()
			definition.NoBackfill = off
			p.track(definition)
			if off {
				feedkit.Run(t, p.feed)
			}
			p.start()
			p.comesTo("items", "1", "2")
		})
	}
}

func TestAResetResyncs(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 3))
		p.start()
		p.converges()
		for _, after := range []int64{0, p.head()} {
			p.tamper(fill(4, 4), `delete from items where id = 1`)
			must(p, p.store().Reset(p.Context(), "copy", after))
			p.comesTo("items", "1", "2", "3")
		}
	})
}

func TestAChangeThatFiresNoTriggerRemovesRowsThatHaveNoEvent(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(createItems+` partition by range (id)`, `create table low partition of items for values from (0) to (3)`,
			`create table high partition of items default`, fill(1, 4))
		p.tamper(createItems)
		definition := itemsTable()
		definition.NoBackfill = true
		p.track(definition)
		p.start()
		p.converges()
		p.produce(`alter table items detach partition low`)
		p.comesTo("items", "3", "4")
		p.produce(`truncate items`)
		p.comesTo("items")
	}, "postgres-postgres")
}

func TestWhatTheReleaseStoredGoesOn(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 3))
		_, cursor, err := feedkit.Replay(p.Context(), p.feed, feed.Subscription{})
		must(p, err)
		// It was in the middle of a resync, and inside a response.
		p.store()
		p.tamper(fill(1, 1), fill(8, 9), `insert into `+p.own("mirror_unseen")+` values ('copy', '9'), ('copy', '1')`)
		must(p, p.store().Save(p.Context(), consumer.Batch{Consumer: "copy", To: consumer.Checkpoint{ID: 1, Cursor: cursor + " " + cursor, Valid: true}}))
		r := p.start()
		p.converges()
		p.gives(`select count(*) from `+p.own("mirror_unseen"), "0")

		// A replica of the release takes a turn, and leaves a value less than exact.
		r.stop()
		p.produce(`update items set name = 'new' where id = 2`)
		_, cursor, err = feedkit.Replay(p.Context(), p.feed, feed.Subscription{})
		must(p, err)
		moved := consumer.Batch{Consumer: "copy", From: p.checkpoint(), To: consumer.Checkpoint{ID: p.head(), Cursor: cursor, Valid: true}}
		must(p, p.store().Save(p.Context(), moved))
		p.start()
		p.converges()
		if !slices.Contains(lines(p, p.copy, itemLines), "2 org2 new") {
			p.Error("the row that the other replica passed is stale")
		}
	})
}
