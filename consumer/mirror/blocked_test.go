package mirror_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/testkit"
)

func (p *pair) blockedOn(r *running, entityID, reason string) {
	p.Helper()
	testkit.Eventually(p, "the mirror to block on "+reason, func() bool {
		s := r.status()
		blamed, ok := errors.AsType[*consumer.EventError](s.Err)
		return ok && s.Attempts > 1 && blamed.Event.EntityID == entityID && strings.Contains(blamed.Error(), reason)
	})
}

const createPicky = `create table items (id bigint primary key, org text, name text check (name <> 'bad'))`

func TestARowBeyondTheLimitOfAStateIsCopied(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 3))
		inflate := func(id int) {
			must(p, p.source.Exec(`update items set name = ? where id = ?`, strings.Repeat("x", 5*state.MaxBytes), id).Error)
		}
		inflate(1)
		p.start()
		p.converges()
		inflate(2)
		p.converges()
	})
}

func TestBlocksOnARowUntilTheProducerMendsIt(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems, fill(1, 3))
		p.tamper(createPicky)
		p.track(itemsTable())
		r := p.start()
		p.converges()

		p.produce(`update items set name = case id when 3 then 'bad' else 'good' end`)
		p.blockedOn(r, "3", "constraint")
		p.expect("1 org1 name1", "2 org2 name2", "3 org0 name3") // and not a part of the transaction
		if phase := r.status().Copy.Phase; phase != consumer.CatchingUp {
			p.Errorf("a blocked mirror is %s", phase)
		}
		p.produce(`delete from items where id = 3`)
		p.converges()
	})
}

func TestNoStateDeletesNothing(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.tamper(createItems, fill(1, 1))
		must(p, p.feed.Append(p.source, feed.Event{EntityType: "item", EntityID: "1", Type: "deleted"}))
		p.blockedOn(p.start(), "1", "no state")
		p.expect("1 org1 name1")
	}, "sqlite-sqlite")
}

func TestAResyncKeepsTheRowOfADeadLetter(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems, fill(1, 3), `update items set name = 'bad' where id = 2`)
		p.track(itemsTable())
		p.tamper(createPicky, fill(2, 2), fill(9, 9))
		p.config.DeadLetterAfter = 1
		p.start()
		want := []string{"1 org1 name1", "2 org2 name2", "3 org0 name3"}
		testkit.Eventually(p, "the stale row alone to go", func() bool { return slices.Equal(lines(p, p.copy, itemLines), want) })
		p.caughtUp()
		if report := p.expectDifferences(true, "unfit 2"); report.Repaired != 0 {
			p.Errorf("got %+v, want nothing repaired", report)
		}
		p.expect(want...)
	})
}

func TestNeverCutsOrRoundsInSilence(t *testing.T) {
	t.Parallel()
	for kind, c := range map[string]struct{ column, value, reason string }{
		"postgres": {"varchar(3)", "1234", "too long"},
		"sqlite":   {"numeric", "1234567890123456789.12", "declare the column as text"},
	} {
		t.Run(kind, func(t *testing.T) {
			p := newPair(t, openKind(t, "postgres"), openKind(t, kind))
			p.produce(`create table items (id bigint primary key, org text, name numeric)`, `insert into items values (1, 'a', `+c.value+`)`)
			p.tamper(`create table items (id bigint primary key, org text, name ` + c.column + `)`)
			p.track(itemsTable())
			p.blockedOn(p.start(), "1", c.reason)
		})
	}
}

func TestALaterPayloadDoesNotFreeABlockedMirror(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.tamper(createItems)
		p.publish("item", `{"name": "old", "size": 1}`)
		r := p.start()
		p.blockedOn(r, "1", "size")
		p.publish("item", `{"name": "new"}`)
		p.head()
		attempts := r.status().Attempts
		testkit.Eventually(p, "more attempts", func() bool { return r.status().Attempts > attempts+2 })
		p.expect()
		p.tamper(`alter table items add column size int`)
		p.caughtUp()
		p.expect("1 - new")
	}, "sqlite-sqlite")
}
