package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// checkpointAt returns the checkpoint of a consumer that has handled the events up to id, and no more.
func checkpointAt(t *testing.T, p *producer, id int64) consumer.Checkpoint {
	sink := &memory{before: failing(id+1, errors.New("not yet"))}
	r := start(t, p.conn, consumer.Config{}, sink)
	r.reach(id)
	r.stop()
	return sink.checkpoint()
}

func TestFromNowCutOffBeforeItsFirstEvent(t *testing.T) {
	t.Parallel()
	for _, service := range []string{"", "outfeed.v1.EventService"} {
		for _, past := range []int{0, 3} {
			for _, partitions := range []int{0, 1} {
				p, sink := newProducer(t, sqlite(t)), &memory{traits: consumer.Traits{Partitions: partitions}}
				p.add("order", past)
				cfg := consumer.Config{FromNow: true, Service: service, Heartbeat: time.Minute}
				r := start(t, p.conn, cfg, sink)
				testkit.Eventually(t, "the start to be stored", func() bool { return sink.checkpoint().Valid })
				r.stop()
				p.add("order", 2)
				head := int64(past + 2)
				start(t, p.conn, cfg, sink).reach(head)
				expectIDs(t, sink.ids(), ids(head-1, head))
			}
		}
	}
}

func TestRareTypeAdvancesAndIdleFeedWritesNothing(t *testing.T) {
	t.Parallel()
	for _, partitions := range []int{0, 2} {
		p, sink := newProducer(t, sqlite(t)), &memory{traits: consumer.Traits{Partitions: partitions}}
		conn := &tap{ClientConnInterface: p.conn}
		r := start(t, conn, consumer.Config{Types: []string{"rare"}}, sink)
		p.add("common", 100)
		r.reach(100)
		writes := len(sink.seen())
		conn.hear(t, 8)
		if seen := sink.seen(); len(seen) != writes || len(sink.events()) > 0 {
			t.Errorf("after %d writes, the idle feed led to %+v", writes, seen)
		}
	}
}

func TestEmptyFeedSignalsCaughtUp(t *testing.T) {
	t.Parallel()
	p, sink := newProducer(t, sqlite(t)), &memory{traits: consumer.Traits{Resync: true}}
	start(t, p.conn, consumer.Config{}, sink)
	testkit.Eventually(t, "heartbeats", func() bool { return len(sink.seen()) >= 3 })
	if b := sink.seen()[2]; !b.CaughtUp || b.From != b.To || b.To.Cursor == "" {
		t.Errorf("heartbeat %+v", b)
	}
}

func TestOnlyTheLastPartOfAResponseIsCaughtUp(t *testing.T) {
	t.Parallel()
	p, sink := newProducer(t, sqlite(t)), &memory{traits: consumer.Traits{MaxBatch: 4}}
	p.add("order", 10)
	start(t, p.conn, consumer.Config{}, sink).reach(10)
	for _, b := range sink.seen() {
		if b.CaughtUp != (b.To.ID == 10) || len(b.Events) > 4 {
			t.Errorf("batch %+v", b)
		}
	}
}

func TestRestoreIsDetected(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.add("order", 3)
	older := p.backup()
	p.add("order", 7)
	inside, end := checkpointAt(t, p, 6), checkpointAt(t, p, 10)
	restored, lossless := older(), p.backup()()
	restored.add("other", 20)

	for name, stored := range map[string]consumer.Checkpoint{"inside a response": inside, "after a response": end} {
		t.Run(name, func(t *testing.T) {
			sink := &memory{stored: stored}
			if err := start(t, restored.conn, consumer.Config{}, sink).wait(); !errors.Is(err, consumer.ErrRewound) || len(sink.seen()) > 0 {
				t.Errorf("Run returned %v after %+v", err, sink.seen())
			}

			sink = &memory{stored: stored, traits: consumer.Traits{Resync: true}}
			start(t, restored.conn, consumer.Config{}, sink).reach(23)
			expectIDs(t, sink.ids(), ids(1, 23))
			if b := sink.seen()[0]; !b.Restart || b.From != stored || b.To != (consumer.Checkpoint{Valid: true}) {
				t.Errorf("the resync began with %+v", b)
			}
		})
	}

	sink := &memory{stored: inside}
	start(t, lossless.conn, consumer.Config{}, sink).reach(10)
	expectIDs(t, sink.ids(), ids(7, 10))
}

func TestRestoreUnderARunningConsumer(t *testing.T) {
	t.Parallel()
	for name, traits := range map[string]consumer.Traits{"cursor": {}, "bare id": {BareID: true, Partitions: 2}} {
		t.Run(name, func(t *testing.T) {
			p, sink := newProducer(t, sqlite(t)), &memory{traits: traits}
			p.add("order", 3)
			restored := p.backup()()
			restored.add("other", 20)
			p.add("order", 7)
			proxy := testkit.NewProxy(t, p.addr)
			r := start(t, dial(t, proxy.Addr), consumer.Config{}, sink)
			r.reach(10)
			proxy.Retarget(restored.addr)
			proxy.Cut()
			if err := r.wait(); !errors.Is(err, consumer.ErrRewound) {
				t.Errorf("Run returned %v", err)
			}
			if c := sink.checkpoint(); c.ID != 10 || (c.Cursor == "") != traits.BareID || len(sink.ids()) != 10 {
				t.Errorf("checkpoint %+v after %v", c, sink.ids())
			}
		})
	}
}

func TestBadCheckpointStopsEvenASinkThatResyncs(t *testing.T) {
	t.Parallel()
	p, other := newProducer(t, sqlite(t)), newProducer(t, sqlite(t))
	p.add("order", 5)
	other.add("order", 5)
	cut := checkpointAt(t, p, 2)
	cut.Cursor = cut.Cursor[:len(cut.Cursor)-3]
	edited := checkpointAt(t, p, 5)
	edited.ID = 1
	for _, c := range []struct {
		stored consumer.Checkpoint
		want   error
	}{
		{consumer.Checkpoint{ID: 2, Cursor: "nonsense", Valid: true}, consumer.ErrBadCursor},
		{consumer.Checkpoint{ID: 2, Cursor: "\xff\xfe", Valid: true}, consumer.ErrBadCursor},
		{consumer.Checkpoint{ID: 2, Cursor: " ", Valid: true}, consumer.ErrBadCursor},
		{cut, consumer.ErrBadCursor},
		{edited, consumer.ErrBadCursor},
		{checkpointAt(t, other, 5), consumer.ErrForeign},
		{consumer.Checkpoint{ID: 6, Valid: true}, consumer.ErrBeyondHead},
	} {
		sink := &memory{stored: c.stored, traits: consumer.Traits{Resync: true}}
		err := start(t, p.conn, consumer.Config{}, sink).wait()
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.want.Error()) || len(sink.seen()) > 0 {
			t.Errorf("from %+v, Run returned %v after %d batches; want %v", c.stored, err, len(sink.seen()), c.want)
		}
	}
}

func TestRunningConsumerFollowsAReset(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, sqlite(t)), newLedger(t, db)
		p.add("order", 3)
		must(t, l.store.Reset(t.Context(), "c", 0)) // wins over FromNow
		r := start(t, p.conn, consumer.Config{FromNow: true}, l.sink(func(_ *gorm.DB, e consumer.Event) error {
			if e.ID == 4 {
				return errors.New("poison")
			}
			return nil
		}))
		r.reach(3)

		must(t, l.store.Reset(t.Context(), "c", 1))
		testkit.Eventually(t, "the rewind", func() bool { return l.checkpoint().ID == 3 })
		l.expect(1, 2, 2, 3, 3)

		p.add("order", 2)
		r.blocked(2)
		must(t, l.store.Reset(t.Context(), "c", 4))
		r.until("the skip", func(s consumer.Status) bool { return s.Checkpoint == 5 && s.Err == nil })
		l.expect(1, 2, 2, 3, 3, 5)
	})
}

func TestBadConfiguration(t *testing.T) {
	t.Parallel()
	authorizer, err := api.Tokens(api.Token{Secret: "0123456789abcdef0123"})
	must(t, err)
	p := newProducer(t, sqlite(t), api.WithAuthorizer(authorizer))
	for want, cfg := range map[string]consumer.Config{
		"name is empty":      {},
		"control characters": {Name: "a\x00b"},
		"Heartbeat is 1ms":   {Name: "c", Heartbeat: time.Millisecond},
		"MaxBackoff":         {Name: "c", MaxBackoff: -1},
		"DeadLetterAfter":    {Name: "c", DeadLetterAfter: -1},
		"Config.DeadLetters": {Name: "c", DeadLetterAfter: 1},
		"Config.Service":     {Name: "c", Service: "/EventService"},
		"unknown service No": {Name: "c", Service: "No"},
		"not authenticated":  {Name: "c"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		if err := consumer.Run(ctx, p.conn, cfg, &memory{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", cfg, err, want)
		}
		cancel()
	}
	if err := start(t, p.conn, consumer.Config{}, (&ledger{t: t}).sink(nil)).wait(); err == nil || !strings.Contains(err.Error(), "database is nil") {
		t.Errorf("without a database: %v", err)
	}
	if _, err := consumer.Dial(slices.Repeat([]string{p.addr}, 2)); err == nil || !strings.Contains(err.Error(), "credentials") {
		t.Errorf("without credentials: %v", err)
	}
}

func TestExpiredCheckpoint(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.add("order", 2)
	stored := checkpointAt(t, p, 2)
	p.add("order", 3)
	pruner := feedkit.Open(t, p.db, feed.Config{Attach: true, Retention: []feed.Retention{{Type: "order", DeleteAfter: time.Millisecond}}})
	testkit.Eventually(t, "the events to be dropped", func() bool {
		_, err := pruner.Prune(t.Context())
		must(t, err)
		kept, _, err := feedkit.Replay(t.Context(), p.feed, feed.Subscription{})
		return err == nil && len(kept) == 0
	})
	p.add("order", 2)

	sink := &memory{stored: stored}
	if err := start(t, p.conn, consumer.Config{}, sink).wait(); !errors.Is(err, consumer.ErrExpired) || len(sink.seen()) > 0 {
		t.Errorf("Run returned %v after %+v", err, sink.seen())
	}
	sink = &memory{stored: stored, traits: consumer.Traits{Resync: true}}
	start(t, p.conn, consumer.Config{}, sink).reach(7)
	expectIDs(t, sink.ids(), ids(6, 7))
	if b := sink.seen()[0]; !b.Restart {
		t.Errorf("the resync began with %+v", b)
	}
}

func TestFromNowDoesNotSkipAfterALostCheckpoint(t *testing.T) {
	t.Parallel()
	p, sink := newProducer(t, sqlite(t)), &memory{}
	r := start(t, p.conn, consumer.Config{FromNow: true}, sink)
	testkit.Eventually(t, "the start to be stored", func() bool { return sink.checkpoint().Valid })
	p.add("order", 1)
	r.reach(1)
	sink.mu.Lock()
	sink.stored = consumer.Checkpoint{}
	sink.mu.Unlock()
	p.add("order", 1)
	r.reach(2)
	expectIDs(t, sink.ids(), []int64{1, 1, 2})
}
