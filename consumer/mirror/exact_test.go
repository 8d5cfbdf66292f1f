package mirror_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
)

const (
	createAwkward = `create table items (id bigint primary key, doc jsonb, raw json, docs jsonb[], shifted int[], boxes box[], pairs pair[],
		exact numeric, zero float8, padded char(3), marks text)`
	awkward = `'null', ' {"a" : 1,"a":2} ', '{{"1","null"},{"[2]",NULL}}', '[0:1]={7,8}', '{(1,1),(0,0);(3,3),(2,2)}',
		array['{1,2}'::pair, '{3}'::pair], 1.10, '-0', 'a', E'\\N \\. \t\n\r\b\f' || chr(11)`
)

func TestValuesThatJSONLosesArriveExactly(t *testing.T) {
	for _, name := range []string{"own table", "created table"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, openKind(t, "postgres"), openKind(t, "postgres"))
			p.both(`create domain pair as int[]`)
			p.produce(createAwkward, `insert into items values (1, `+awkward+`)`, `insert into items values (2)`)
			p.trackAll("items")
			sink := p.whole()
			if name == "own table" {
				p.tamper(createAwkward)
				sink = mirror.New(p.copy, p.conn, mirror.Config{Type: "items", Table: "items"})
			}
			p.startSink(sink)
			p.equalAsText("items")
			p.produce(`insert into items values (3, ` + awkward + `)`) // which goes another way than a fill
			p.equalAsText("items")
			must(t, p.store().Reset(t.Context(), "copy", 0)) // and so does a resync
			p.tamper(`delete from items where id = 3`)
			p.equalAsText("items")
			p.caughtUp()

			p.tamper(`update items set doc = null, docs = '{"1","null","[2]",NULL}', shifted = '{7,8}', exact = 1.1, zero = 0 where id = 1`)
			for _, want := range [][]string{{"doc", "docs", "shifted", "exact", "zero"}, nil} {
				var got []string
				_, err := sink.Verify(t.Context(), p.config, mirror.VerifyOptions{Repair: true, Each: func(d mirror.Difference) { got = d.Columns }})
				if err != nil || !slices.Equal(got, want) {
					t.Fatalf("verify found %q, want %q: %v", got, want, err)
				}
			}
			p.equalAsText("items")
		})
	}
}

func TestSQLiteHoldsPostgresValuesWhole(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(`create table items (id int primary key, doc jsonb, n jsonb, shifted int[], list text[], exact numeric, flag boolean, raw bytea, at timestamptz)`,
			`insert into items values (1, 'null', '1.10', '[0:1]={7,8}', '{a,NULL}', 1.10, true, '\x00ff', '2024-01-02T03:04:05.000678Z')`,
			`insert into items values (2)`)
		p.trackAll("items")
		p.startSink(p.whole())
		p.caughtUp()
		p.gives(`select concat_ws(' ', quote(doc), quote(n), quote(shifted), quote(list), quote(exact), quote(flag), quote(raw), quote(at)) from items order by id`,
			`'null' '1.10' '[0:1]={7,8}' '["a",null]' '1.10' 1 X'00FF' '2024-01-02T03:04:05.000678Z'`, strings.TrimSpace(strings.Repeat("NULL ", 8)))
	}, "postgres-sqlite")
}

func TestSQLiteValuesKeepTheirStorageClass(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(`create table items (id integer primary key, loose, at datetime)`, `insert into items values (1, 1, '2024-01-02 03:04:05+02:00'),
			(2, '1', 5), (3, 1.0, null), (4, x'00ff', ''), (5, x'', 0.1), (6, cast(x'61ff000a' as text), 9e999)`)
		p.trackAll("items")
		p.startSink(p.whole())
		p.sameIn(`select typeof(loose) || hex(loose) || quote(at) from items order by id`)
	}, "sqlite-sqlite")
}

func TestAnOwnTableOfOtherTypesTakesTheStatesForm(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(`create type spot as (x int)`, `create table items (id int primary key, flag boolean, tags text[], cash money, spot spot)`,
			`insert into items values (1, true, '{a}', 1234.5, row(1))`)
		p.tamper(`create table items (id bigint primary key, flag int, tags jsonb, cash numeric, spot jsonb)`)
		must(p, p.feed.Track(p.Context(), "items", feed.Table{Type: "item", Columns: columnsOf(p, p.source, "items")}))
		p.start()
		p.caughtUp()
		p.gives(`select concat_ws(' ', flag, tags, cash, spot) from items`, `1 ["a"] 1234.50 {"x": 1}`)
	}, "postgres-postgres")
}

// mend runs the statements that a refusal gives.
func (p *pair) mend(refusal error) {
	p.Helper()
	_, statements, ok := strings.Cut(fmt.Sprint(refusal), "Run: ")
	if !ok {
		p.Fatalf("the refusal has no statement: %v", refusal)
	}
	p.tamper(statements)
}

func TestOneRefusalHasAllTheStatementsThatMendATable(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(`create table items (id bigint primary key, org text, name text, n int)`, fill(1, 2), `update items set n = id`)
		must(p, p.feed.Track(p.Context(), "items", feed.Table{Type: "item", Columns: columnsOf(p, p.source, "items")}))
		p.tamper(`create table orgs (id text primary key)`,
			`create table items (id bigint primary key deferrable, org text references orgs, name text unique references orgs,
				n int generated always as identity, exclude (n with =)) `,
			`create unique index by_org on items (lower(org))`, `create table notes (name text references items (name))`)
		refusal := p.refusal(p.sink(), `"n", which cannot be updated`)
		for _, want := range []string{"items_org_fkey", "items_name_fkey", "items_name_key", "by_org", "notes_name_fkey", "items_n_excl", "deferrable"} {
			if !strings.Contains(refusal.Error(), want) {
				p.Errorf("the refusal lacks %s: %v", want, refusal)
			}
		}
		p.mend(refusal)
		p.start()
		p.converges()
		p.produce(`update items set n = 7`)
		p.sameIn(`select n from items`)
	}, "postgres-postgres")
}

// On PostgreSQL 18, as in make test-versions, the column is virtual and the key is temporal.
func TestACopyMayHaveColumnsThatItGeneratesItself(t *testing.T) {
	t.Parallel()
	p := newPair(t, openKind(t, "postgres"), dbtest.Open(t, dbtest.PostgresURL(t)))
	const create = `create table items (id int4range, during int4range, name text%s, primary key (id, during%s))`
	key, own := "", "stored"
	newer := lines(t, p.copy, `select (current_setting('server_version_num')::int >= 180000)::text`)[0] == "true"
	if newer {
		key, own = " without overlaps", "virtual"
	}
	p.produce(fmt.Sprintf(create, "", key), `insert into items values ('[1,2)', '[1,5)', 'a')`)
	p.tamper(fmt.Sprintf(create, ", shout text generated always as (upper(name)) "+own+", n int generated always as identity", key))
	must(t, p.feed.Track(t.Context(), "items", feed.Table{Type: "item", Columns: []string{"name"}}))
	if newer {
		p.mend(p.refusal(p.sink(), "WITHOUT OVERLAPS"))
	}
	p.start()
	p.caughtUp()
	p.produce(`update items set name = 'b'`)
	p.caughtUp()
	p.gives(`select shout || n from items`, "B1")
	p.expectDifferences(false)
}

func TestATriggerThatChangesRowsStopsTheMirrorAndARepair(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 2))
		p.tamper(`alter table items add column mine text`)
		stamp := func(name, column string) {
			if p.copy.Name() == "sqlite" {
				p.tamper(fmt.Sprintf(`create trigger %s after update of name on items begin update items set %s = 'stamp' where id = new.id; end`, name, column))
				return
			}
			p.tamper(fmt.Sprintf(`create function %s() returns trigger language plpgsql as $$ begin new.%s = 'stamp'; return new; end $$`, name, column),
				fmt.Sprintf(`create trigger %s before update on items for each row execute function %[1]s()`, name))
		}
		stamp("harmless", "mine")
		r := p.start()
		p.converges()
		p.produce(`update items set name = 'a'`)
		p.converges()
		r.stop()

		stamp("last_update", "org")
		p.tamper(`update items set name = 'b' where id = 1`)
		report, err := p.sink().Verify(p.Context(), p.config, mirror.VerifyOptions{Repair: true})
		if report.Repaired > 0 || !strings.Contains(fmt.Sprint(err), "last_update") {
			p.Errorf("a repair reported %+v and %v", report, err)
		}
		p.produce(`update items set name = 'c' where id = 2`)
		_ = p.refusal(p.sink(), "last_update")
		p.expect("1 stamp b", "2 org2 a")
	})
}

func TestARepairThatTheColumnRoundsIsNotClaimed(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(`create table items (id bigint primary key, org text, name numeric)`, `insert into items values (1, 'a', 1.25), (2, 'a', 2)`)
		p.tamper(`create table items (id bigint primary key, org text, name numeric(5, 1))`)
		p.track(itemsTable())
		p.start()
		p.caughtUp()
		if report := p.expectDifferences(true, "unfit 1"); report.Repaired != 0 {
			p.Errorf("got %+v", report)
		}
	}, "postgres-postgres")
}

func TestAnUnpublishedColumnLeavesTheCopy(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 2))
		whole := *p
		whole.copy = openKind(p.T, p.copy.Name())
		whole.startSink(whole.whole())
		p.start()
		whole.caughtUp()
		p.converges()
		p.track(feed.Table{Type: "item", Columns: []string{"id", "org"}, Tenant: "org"})
		whole.caughtUp()
		p.caughtUp()
		p.expect("1 org1 -", "2 org2 -")
		if got := columnsOf(p, whole.copy, "item"); !slices.Equal(got, []string{"id", "org"}) {
			p.Errorf("the created table has the columns %q", got)
		}
	})
}

func TestAnUnpublishedColumnThatCannotBeClearedIsNamed(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems, fill(1, 1))
		p.tamper(`create table items (id bigint primary key, org text, name text not null)`)
		p.track(itemsTable())
		r := p.start()
		p.converges()
		r.stop()
		p.track(feed.Table{Type: "item", Columns: []string{"id", "org"}, Tenant: "org"})
		_ = p.refusal(p.sink(), `"name" is not published`)
	})
}
