package mirror_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/testkit"
)

// watchDeletions has the mirror's database note each row that is deleted, as a cascade would.
func (p *pair) watchDeletions() (expect func(n int)) {
	p.tamper(`create table deletions (id bigint)`)
	if p.copy.Name() == "sqlite" {
		p.tamper(`create trigger d after delete on items begin insert into deletions values (old.id); end`)
	} else {
		p.tamper(`create function d() returns trigger language plpgsql as 'begin insert into deletions values (old.id); return null; end'`,
			`create trigger d after delete on items for each row execute function d()`)
	}
	return func(n int) {
		p.Helper()
		if got := lines(p, p.copy, `select id from deletions`); len(got) != n {
			p.Errorf("the mirror deleted %d rows, want %d", len(got), n)
		}
	}
}

func TestAddingATenantColumnDeletesNoRow(t *testing.T) {
	crossed(t, func(p *pair) {
		p.both(createItems)
		p.produce(fill(1, 100))
		p.track(feed.Table{Type: "item", Columns: []string{"id", "org", "name"}})
		deleted := p.watchDeletions()
		p.start()
		p.converges()
		p.track(itemsTable())
		p.converges()
		p.produce(`update items set org = 'moved'`, `delete from items where id = 1`)
		p.converges()
		deleted(1)
	})
}

func TestAWidenedKeyIsRefusedBeforeARowIsDeleted(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 20))
		deleted := p.watchDeletions()
		ended := make(chan error, 1)
		go func() { ended <- consumer.Run(p.Context(), p.conn, p.config, p.sink()) }()
		p.converges()
		const widen = `alter table items drop constraint items_pkey, add primary key (id, org)`
		p.produce(widen)
		p.track(itemsTable())
		testkit.Eventually(p, "the mirror to stop", func() bool { return len(ended) > 0 })
		if err := <-ended; err == nil || !strings.Contains(err.Error(), `must be the producer's, ["id" "org"]`) {
			p.Errorf("the mirror ended with %v", err)
		}
		deleted(0)

		p.tamper(widen, `insert into items values (99, 'deleted under the old key', '')`)
		p.start()
		p.converges()
		deleted(1)
	}, "postgres-postgres")
}

func TestEndsAtTheRealRowWhateverOrderItsEventsHave(t *testing.T) {
	for name, c := range map[string]struct {
		tenants, want []string
	}{
		"all":  {nil, []string{"1 b x", "2 c x"}},
		"a, c": {[]string{"a", "c"}, []string{"2 c x"}},
		"a, b": {[]string{"a", "b"}, []string{"1 b x"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, openKind(t, "postgres"), openKind(t, "sqlite"))
			p.items()
			p.produce(`insert into items values (1, 'a', 'x'), (2, 'a', 'x')`,
				`create function push() returns trigger language plpgsql as $$ begin update items set org = 'c' where id = 2; return null; end $$`,
				`create trigger push after update on items for each row when (new.id = 1) execute function push()`)
			p.config.Tenants = c.tenants
			p.start()
			p.caughtUp()
			p.produce(`update items set org = 'b'`)
			p.caughtUp()
			p.expect(c.want...)
		})
	}
}

func TestAnAppendedEventWithAnyNameAndTenantDeletesNoRow(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.both(createItems, fill(1, 1))
		definition := itemsTable()
		definition.NoBackfill = true
		p.track(definition)
		p.start()
		for _, name := range []string{"viewed", "deleted"} {
			must(p, p.feed.Append(p.source, feed.Event{EntityType: "item", EntityID: "1", TenantID: "wrong", Type: name}))
			p.caughtUp()
			p.expect("1 org1 name1")
		}
	}, "sqlite-sqlite")
}

func TestARejectedRowThatHasLeftItsEventsTenantBlocksVisibly(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(createItems)
		p.tamper(`create table items (id bigint primary key, org text, name text check (name <> 'bad'))`)
		p.track(itemsTable())
		p.produce(`insert into items values (1, 'a', 'bad')`, `update items set org = 'b'`)
		r := p.start()
		testkit.Eventually(p, "the mirror to blame an event", func() bool {
			_, blamed := errors.AsType[*consumer.EventError](r.status().Err)
			return blamed
		})
		p.produce(`update items set name = 'good'`)
		p.converges()
	}, "sqlite-sqlite")
}
