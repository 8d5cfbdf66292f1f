package consumer_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestErasureDropsDeadLettersAndLeavesReceipts(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, db), newLedger(t, sqlite(t))
		saved := func(id string) feed.Event {
			return feed.Event{EntityType: "user", EntityID: id, Type: "saved", Payload: []byte("secret")}
		}
		// A user's own event of that type is no erasure.
		p.append(saved("1"), saved("2"), feed.Event{EntityType: "user", EntityID: "2", Type: "erased"})
		cfg := consumer.Config{EventTypes: []string{"saved"}, DeadLetterAfter: 1}
		sink := l.sink(func(_ *gorm.DB, e consumer.Event) error {
			if e.Type == "saved" {
				return errors.New("refused")
			}
			return nil
		})
		for _, cfg := range []consumer.Config{cfg, {Name: "orders", Types: []string{"order"}}} {
			r := start(t, p.conn, cfg, sink)
			r.reach(3)
			testkit.Eventually(t, "its report", func() bool {
				all, err := p.feed.Consumers(t.Context())
				return err == nil && slices.ContainsFunc(all, func(c feed.Consumer) bool { return c.Copies > 0 && slices.Equal(c.Filter.Types, cfg.Types) })
			})
			r.stop()
		}
		pending := func() (names []string) {
			all, err := p.feed.Consumers(t.Context())
			must(t, err)
			for _, c := range all {
				if c.PendingErasure > 0 {
					names = append(names, c.Name)
				}
			}
			return names
		}

		_, err := p.feed.Erase(t.Context(), feed.Filter{Types: []string{"user"}, Entities: []string{"1"}})
		must(t, err)
		if got := pending(); !slices.Equal(got, []string{"c"}) || len(l.letters()) != 2 {
			t.Fatalf("the erasure is pending for %q, and there are %d dead letters", got, len(l.letters()))
		}
		start(t, p.conn, cfg, sink).reach(4)
		if letters := l.letters(); len(letters) != 1 || letters[0].Event.EntityID != "2" {
			t.Errorf("the dead letters are %+v", letters)
		}
		l.expect() // The sink has not asked for the type.
		testkit.Eventually(t, "the receipt", func() bool { return len(pending()) == 0 })

		for want, cfg := range map[*[]int64]consumer.Config{
			{4}: {Name: "all"},
			{}:  {Name: "omits", OmitErasures: true},
			{4}: {Name: "names", OmitErasures: true, EventTypes: []string{"erased"}},
		} {
			var got []int64
			must(t, consumer.Replay(t.Context(), p.conn, cfg, consumer.Range{}, &memory{before: func(_ context.Context, b consumer.Batch) error {
				for _, e := range b.Events {
					if e.IsErasure() {
						got = append(got, e.ID)
					}
				}
				return nil
			}}))
			expectIDs(t, got, *want)
		}
	})
}

func TestErasureReachesAConsumerOfChangedColumns(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, l := newProducer(t, db), newLedger(t, sqlite(t))
		p.trackUsers()
		cfg := consumer.Config{Changed: []string{"name"}, DeadLetterAfter: 1}
		r := start(t, p.conn, cfg, l.sink(func(_ *gorm.DB, e consumer.Event) error {
			if e.Type == "updated" {
				return errors.New("refused")
			}
			return nil
		}))
		dbtest.Exec(t, db, "insert into users values (1, 'Ann', 1)", "update users set name = 'Anne'", "update users set age = 2")
		r.reach(3)
		if len(l.letters()) != 1 {
			t.Fatalf("the dead letters are %+v", l.letters())
		}
		_, err := p.feed.Erase(t.Context(), feed.Filter{Types: []string{"user"}, Entities: []string{"1"}})
		must(t, err)
		r.reach(4)
		if letters := l.letters(); len(letters) > 0 {
			t.Errorf("the erasure left %+v", letters)
		}
		l.expect()

		// A feed that has just opened reads them from the table.
		dbtest.Exec(t, db, "update users set name = 'Bo'", "update users set age = 3")
		cfg = consumer.Config{Name: "asks", Changed: []string{"name"}, EventTypes: []string{"updated", "erased"}}
		var got memory
		must(t, consumer.Replay(t.Context(), newProducer(t, db).conn, cfg, consumer.Range{}, &got))
		expectIDs(t, got.ids(), []int64{4, 5})
	})
}
