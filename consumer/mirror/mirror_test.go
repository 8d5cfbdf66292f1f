package mirror_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestConvergentWhenRowsChangeAndVanishDuringABackfill(t *testing.T) {
	allPairs(t, func(p *pair) {
		p.both(createItems)
		p.produce(fill(1, 3001))
		p.tamper(`insert into items values (0, 'stale', 'stale'), (5, 'stale', 'stale')`)
		stop := p.churn(3001)
		p.track(itemsTable())
		p.start()
		p.start() // a second copy is harmless
		testkit.Eventually(p, "live changes among the snapshots", func() bool { return p.checkpoint().ID > 3100 })
		stop()
		p.converges()
	})
}

func TestOneWritePerEntityAndNoneForEqualRows(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 3), `update items set name = 'a'`, `update items set name = 'b'`, `delete from items where id = 3`)
		p.tamper(`insert into items values (2, 'org2', 'b')`, `create table writes (id bigint)`)
		if p.copy.Name() == "sqlite" {
			p.tamper(`create trigger i after insert on items begin insert into writes values (new.id); end`,
				`create trigger u after update on items begin insert into writes values (new.id); end`)
		} else {
			p.tamper(`create function w() returns trigger language plpgsql as 'begin insert into writes values (new.id); return null; end'`,
				`create trigger w after insert or update on items for each row execute function w()`)
		}
		p.start()
		p.converges()
		if got := lines(p, p.copy, `select id from writes`); !slices.Equal(got, []string{"1"}) {
			p.Errorf("rows written: %q, want only 1", got)
		}
	}, "sqlite-postgres", "sqlite-sqlite")
}

func TestTenantMovesAndAScopedToken(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		tokens, err := api.Tokens(api.Token{Secret: "secret", Scope: api.Scope{Name: "copy", Tenants: []string{"a", "b"}}})
		must(p, err)
		p.conn = feedkit.Dial(p, feedkit.Serve(p, p.feed, api.WithAuthorizer(tokens)).Target(), grpc.WithPerRPCCredentials(dial.Bearer("secret")))
		p.produce(`insert into items values (1, 'a', 'x'), (2, 'a', 'x'), (3, 'hidden', 'x'), (4, 'hidden', 'x'), (5, 'a', 'x')`)
		p.start()
		p.caughtUp()
		p.expect("1 a x", "2 a x", "5 a x")
		p.produce(`update items set org = case id when 1 then 'b' when 2 then 'hidden' else 'a' end where id < 4`,
			`update items set org = 'b' where id = 5`, `update items set org = 'a' where id = 5`)
		p.caughtUp()
		p.expect("1 b x", "3 a x", "5 a x")
		if report := p.expectDifferences(true); report.Rows != 3 {
			p.Errorf("verify saw %d rows, want the token's 3", report.Rows)
		}
	})
}

func TestAppendedEventsDeleteOnlyWhatIsGone(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(`insert into items values (7, 'a', 'x'), (8, 'a', 'x')`)
		r := p.start()
		p.caughtUp()
		for _, id := range []string{"7", "007", "junk"} { // without the tenant, so their state is gone
			must(p, p.feed.Append(p.source, feed.Event{EntityType: "item", EntityID: id, Type: "viewed"}))
		}
		p.caughtUp()
		p.expect("7 a x", "8 a x")

		r.stop()
		p.produce(`delete from items where id = 8`)
		must(p, p.feed.Append(p.source, feed.Event{EntityType: "item", EntityID: "8", TenantID: "a", Type: "archived"}))
		p.expire() // compaction keeps "archived" in place of the tombstone
		p.start()
		p.caughtUp()
		p.expect("7 a x")
	})
}

func TestMirrorsATypeWithAResolver(t *testing.T) {
	crossed(t, func(p *pair) {
		p.tamper(createItems)
		var entities sync.Map
		p.feed.Resolve("item", state.Func(func(_ context.Context, keys []state.Key) (found []state.Entity, _ error) {
			for _, key := range keys {
				if e, ok := entities.Load(key.ID); ok {
					found = append(found, e.(state.Entity))
				}
			}
			return found, nil
		}))
		announce := func(tenants ...string) {
			for _, tenant := range tenants {
				must(p, p.feed.Append(p.source, feed.Event{EntityType: "item", EntityID: "1", TenantID: tenant, Type: "changed"}))
			}
			p.caughtUp()
		}
		p.start()
		entities.Store("1", state.Entity{ID: "1", TenantID: "a", JSON: []byte(`{"org": "a", "name": "x"}`)})
		announce("a")
		p.expect("1 a x")
		entities.Store("1", state.Entity{ID: "1", TenantID: "b", JSON: []byte(`{"id": 1, "org": "b"}`)})
		announce("b", "a") // the old tenant hears of it last
		p.expect("1 b -")
		entities.Delete("1")
		announce("b")
		p.expect()
	})
}

func TestCompositeKeysInAnotherOrderAndUnpublished(t *testing.T) {
	allPairs(t, func(p *pair) {
		p.produce(`create table items (id bigint, org text, name text, primary key (org, id))`)
		p.tamper(`create table items (name text, id bigint, org text, note text not null default 'own', primary key (id, org))`,
			`insert into items values ('stale', 1, 'z', 'own'), ('stale', 1, 'a', 'kept')`)
		p.track(feed.Table{Type: "item", Columns: []string{"name"}})
		p.produce(`insert into items values (1, 'a', 'x'), (2, 'a', 'y'), (9007199254740993, 'q"\,]é', 'z'), (3, '3', 'n')`)
		p.start()
		p.converges()
		p.produce(`update items set org = 'b' where id = 2`, `delete from items where name = 'z'`)
		p.converges()
		if got := lines(p, p.copy, `select note from items order by id`); !slices.Equal(got, []string{"kept", "own", "own"}) {
			p.Errorf("the mirror's own column has %q", got)
		}
		p.tamper(`update items set org = 'c' where id = 2`)
		p.expectDifferences(true, `extra ["c",2]`, `missing ["b",2]`)
		p.converges()
	})
}

func TestRefusesTables(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems, fill(1, 1))
		p.track(itemsTable())
		p.tamper(`create table orgs (id text primary key)`)
		const columns = `create table items (id bigint primary key, org text, name text`
		for statements, want := range map[string]string{
			`select 1`: `no table "items"`,
			`create table items (id bigint primary key)`:                      `lacks the published columns ["org" "name"]`,
			`create table items (id bigint, org text, name text)`:             `no primary key`,
			`create table items (id bigint, org text primary key, name text)`: `must be the producer's, ["id"]`,
			columns + ` unique)`: `second unique constraint`,
			columns + `); create unique index by_name on items (lower(name))`:     `second unique constraint by_name`,
			columns + ` references orgs)`:                                         `foreign key`,
			columns + `, note text not null)`:                                     `"note" is not published`,
			columns + `); create table notes (item bigint references items (id))`: `of table notes pointing at it`,
		} {
			p.tamper(strings.Split(statements, ";")...)
			_ = p.refusal(p.sink(), want)
			if c := p.checkpoint(); c.Valid {
				p.Fatalf("%s: the checkpoint moved to %+v", statements, c)
			}
			p.tamper(`drop table if exists notes`, `drop table if exists items`)
		}
	})
}

func TestRefusesSettingsThatHideChanges(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.items()
		for want, config := range map[string]consumer.Config{
			"Types": {Types: []string{"other"}}, "EventTypes": {EventTypes: []string{"created"}},
			"Entities": {Entities: []string{"1"}}, "FromNow": {FromNow: true}, "Service": {Service: "EventService"},
		} {
			p.config = config
			p.config.Name = "copy"
			_ = p.refusal(p.sink(), want)
		}
		_ = p.refusal(mirror.New(p.copy, p.conn, mirror.Config{Table: "items"}), "Type")
	}, "sqlite-sqlite")
}

func TestANewlyPublishedColumn(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 2))
		r := p.start()
		p.converges()
		wider := itemsTable()
		wider.Columns = append(wider.Columns, "size")
		p.both(`alter table items add column size int`)
		p.produce(`update items set size = id`)
		p.track(wider)
		p.caughtUp()
		if got := lines(p, p.copy, `select size from items order by id`); !slices.Equal(got, []string{"1", "2"}) {
			p.Errorf("the new column has %q", got)
		}

		r.stop()
		before := p.checkpoint()
		p.produce(`alter table items add column color text`)
		wider.Columns = append(wider.Columns, "color")
		p.track(wider)
		_ = p.refusal(p.sink(), `lacks the published columns ["color"]`)
		if after := p.checkpoint(); after != before {
			p.Errorf("the checkpoint moved from %+v to %+v", before, after)
		}
	})
}

func TestStopsAtAForeignOrGarbledCursor(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 1))
		r := p.start()
		p.converges()
		r.stop()
		other := newPair(p.T, dbtest.Open(p, dbtest.SQLitePath(p)), p.copy)
		if err := other.refusal(other.sink(), "another feed"); !errors.Is(err, consumer.ErrForeign) {
			p.Errorf("got %v, want ErrForeign", err)
		}
		p.tamper(`update outfeed_checkpoints set cursor = 'x' || cursor`)
		if err := p.refusal(p.sink(), "cursor"); !errors.Is(err, consumer.ErrBadCursor) {
			p.Errorf("got %v, want ErrBadCursor", err)
		}
		p.expect("1 org1 name1")
	}, "sqlite-sqlite")
}

func TestAReplayOfPartOfHistoryUndoesNothing(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(`insert into items values (1, 'a', 'x'), (2, 'a', 'x')`, `update items set org = 'b' where id = 1`)
		p.start()
		p.converges()
		// The range ends with the move's "deleted", and the running mirror overtakes the states that it has read.
		overtaken := intercepted{p.sink(), func(consumer.Batch) error {
			p.produce(`update items set name = 'newer' where id = 2`)
			p.converges()
			return nil
		}}
		must(p, consumer.Replay(p.Context(), p.conn, p.config, consumer.Range{Until: 3}, overtaken))
		p.expect("1 b x", "2 a newer")
	})
}
