package mirror_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestWaitReturnsOnceAMirrorShowsAWrite(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(createItems)
		p.trackAll("items")
		p.config.Heartbeat = time.Minute // So no heartbeat ends a wait.
		p.startSink(p.whole())
		store := p.store()
		wait := func() {
			ctx, cancel := context.WithTimeout(p.Context(), 30*time.Second)
			defer cancel()
			must(p, store.Wait(ctx, p.conn, p.config.Name, p.head()))
		}
		for i := 1; i <= 20; i++ {
			p.produce("delete from items", fmt.Sprintf("insert into items values (%d, 'a', 'b')", i))
			wait()
			p.expect(fmt.Sprint(i, " a b"))
			must(p, p.feed.Append(p.source, feed.Event{EntityType: "mail", EntityID: "1", Type: "sent"}))
			wait()
		}
	}, "postgres-postgres", "sqlite-sqlite")
}

// Between cuts a mirror's cursor is ahead of its checkpoint's id, which for any other consumer is an error.
func TestWaitBeginsDuringAMirrorsFirstCommit(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(createItems, fill(1, 1))
		p.trackAll("items")
		copying := p.startSink(p.whole())
		p.converges()
		p.caughtUp()
		copying.stop()
		store := p.store()
		p.tamper("update outfeed.checkpoints set consumer = 'aside', event_id = 0", "update outfeed.mirror_states set consumer = 'aside'")

		first := p.copy.Begin()
		defer first.Rollback()
		dbtest.Exec(p, first, "lock table outfeed.checkpoints",
			"update outfeed.checkpoints set consumer = 'new'", "update outfeed.mirror_states set consumer = 'new'")
		waited := make(chan error, 1)
		go func() { waited <- store.Wait(p.Context(), p.conn, "new", 1) }()
		testkit.Eventually(p, "the wait to ask for the checkpoint", func() bool {
			return len(lines(p, p.copy, `select pid from pg_stat_activity where datname = current_database() and wait_event = 'relation'`)) > 0
		})
		must(p, first.Commit().Error)
		must(p, <-waited)
	}, "postgres-postgres")
}

func TestWaitFollowsAMirrorWhoseTypeIsNoLongerTracked(t *testing.T) {
	alike(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 1))
		p.start()
		p.converges()
		wait := func() {
			ctx, cancel := context.WithTimeout(p.Context(), 30*time.Second)
			defer cancel()
			must(p, p.store().Wait(ctx, p.conn, p.config.Name, p.head()))
		}
		wait()

		must(p, p.feed.Untrack(p.Context(), "item"))
		p.feed.Resolve("item", state.Func(func(context.Context, []state.Key) ([]state.Entity, error) {
			return []state.Entity{{ID: "1", TenantID: "a", JSON: []byte(`{"org": "a", "name": "resolved"}`)}}, nil
		}))
		must(p, p.feed.Append(p.source, feed.Event{EntityType: "item", EntityID: "1", TenantID: "a", Type: "changed"}))
		wait()
		p.expect("1 a resolved")
	})
}

func TestAMirrorTakesOverFromAnotherAndHasNoShards(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(createItems, fill(1, 10))
		p.trackAll("items")
		first := p.startSink(p.whole())
		p.converges()
		second := p.startSink(p.whole())
		testkit.Eventually(p, "the second to stand by", func() bool { return second.status().Standby })
		first.stop()
		p.produce(fill(11, 20))
		p.converges()

		p.config.Shards = 2
		_ = p.refusal(p.whole(), "a mirror cannot be split")
	}, "postgres-postgres")
}
