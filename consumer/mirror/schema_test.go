package mirror_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/testkit"
)

var clinic = []string{
	`create extension hstore`, `create extension citext`, `create extension ltree`,
	`create type mood as enum ('calm', 'cross')`,
	`create type spot as (x int, note text)`,
	`create domain price as numeric(8, 2) not null check (value >= 0)`,
	`create domain pair as int[]`,
	`create domain temper as mood`,
	`create table wards (id int generated always as identity primary key, name citext not null unique, path ltree, head bigint)`,
	`create table staff (id bigint primary key, ward int references wards, mail varchar(40) unique, mood mood, moods mood[], tags hstore,
		shout text generated always as (upper(mail)) stored, rank int generated always as identity)`,
	`alter table wards add foreign key (head) references staff deferrable initially deferred`,
	`create table visits (at timestamptz, staff bigint references staff, fee price default 0, fees price[], spot spot, slots pair[],
		during tstzrange, primary key (at, staff)) partition by range (at)`,
	`create table visits_old partition of visits for values from (minvalue) to ('2024-01-01Z')`,
	`create table visits_new partition of visits for values from ('2024-01-01Z') to ('2030-01-01Z')`,
	`create table codes (code citext, temper temper, of regclass, primary key (code, temper))`,
	`insert into wards (name, path) values ('North', 'a.b'), ('South', null)`,
	`insert into staff values (1, 1, 'a@x', 'calm', '{calm,cross}', 'k=>"v w", n=>NULL'), (2, 2, E'tab\tand\\line\n', null, null, '')`,
	`update wards set head = id`,
	`insert into visits values ('2023-05-01T10:00:00.000001Z', 1, 1.5, '{1,2.25}', row(1, 'a"b'), array['{1,2}'::pair, '{3}'::pair], '[2024-01-02Z,)'),
		('2025-05-01Z', 2, 0, null, row(null, null), null, 'empty')`,
	`insert into codes values ('Ab', 'calm', 'pg_class')`,
}

// equalAsText waits until tables have the same rows in both databases, which are PostgreSQL, and no other
// columns in the copy than the producer's and mine.
func (p *pair) equalAsText(tables ...string) {
	p.Helper()
	for _, table := range tables {
		columns := columnsOf(p, p.source, table)
		p.sameIn(fmt.Sprintf(`select row("%s")::text collate "C" from %s order by 1`, strings.Join(columns, `", "`), table))
		testkit.Eventually(p, "the columns of "+table, func() bool {
			return slices.Equal(slices.DeleteFunc(columnsOf(p, p.copy, table), func(name string) bool { return name == "mine" }), columns)
		})
	}
}

func TestASchemaStaysEqualAsTextThroughMigrations(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(clinic...)
		p.tamper(`create extension hstore`)
		tables := []string{"wards", "staff", "visits", "codes"}
		p.trackAll(tables...)
		p.startSink(p.whole())
		p.equalAsText(tables...)
		const types = `select format_type(atttypid, atttypmod) from pg_attribute where attrelid = '%s'::regclass and attnum > 0 and not attisdropped order by attnum`
		p.gives(fmt.Sprintf(types, "staff"), "bigint", "integer", "character varying(40)", "text", "text", "hstore", "text", "integer")
		p.gives(fmt.Sprintf(types, "visits"), "timestamp with time zone", "bigint", "numeric(8,2)", "numeric(8,2)[]", "text", "text", "tstzrange")
		p.gives(`select distinct contype::text from pg_constraint where connamespace = 'public'::regnamespace and contype <> 'n'`, "p")
		p.tamper(`alter table staff add column mine text`, `update staff set mine = 'kept'`, `create index by_ward on staff (ward)`)

		for _, migration := range []string{
			// Swaps that no order of single writes could make under the producer's unique indexes.
			`update wards set name = 'x' where id = 1; update wards set name = 'NORTH' where id = 2; update wards set name = 'South' where id = 1`,
			`update codes set code = 'AB'`,
			`alter table staff add column born date default '2000-02-29'`,
			`alter type mood add value 'glad'`,
			`update staff set mood = 'glad', moods = '[0:1]={glad,NULL}' where id = 2`,
			`alter type mood rename value 'calm' to 'serene'`,
			`alter table staff alter column ward type bigint, alter column born type text using 'born ' || extract(year from born)`,
			`alter table staff alter column born drop default, alter column born type int using length(born)`,
			`alter table staff drop column tags`,
			`alter table wards alter column id type bigint`,
			`create table visits_far (like visits); insert into visits_far (at, staff, fee) values ('2040-01-01Z', 1, 3);
				alter table visits attach partition visits_far default`,
			`drop table visits_old`,
			`alter type spot add attribute y int`,
			`alter table codes drop constraint codes_pkey, add column n serial primary key, drop column temper`,
			`create table rooms (id uuid primary key, plan jsonb); insert into rooms values (gen_random_uuid(), 'null')`,
			`truncate visits`,
		} {
			p.Log(migration)
			p.produce(migration)
			if strings.Contains(migration, "create table rooms") {
				tables = append(tables, "rooms")
			}
			p.trackAll(tables...)
			p.equalAsText(tables...)
		}
		p.caughtUp()
		p.gives(fmt.Sprintf(types, "staff"), "bigint", "bigint", "character varying(40)", "text", "text", "text", "integer", "text", "integer")
		p.gives(`select mine || ' ' || to_regclass('by_ward') from staff`, "kept by_ward", "kept by_ward")
		if found := p.verifyWhole(false); len(found) > 0 {
			p.Errorf("verify found %q", found)
		}
	}, "postgres-postgres")
}

func TestCreatedTablesFollowColumnsAndKeys(t *testing.T) {
	allPairs(t, func(p *pair) {
		// Only PostgreSQL can alter a column or a key, so the producer's table is made anew each time.
		remake := func(columns, values string) {
			p.produce(`drop table if exists items`, `create table items (`+columns+`)`, `insert into items values `+values)
			p.trackAll("items")
		}
		remake(`id bigint primary key, size bigint, gone text`, `(1, 10, 'x'), (2, 20, 'y')`)
		p.startSink(p.whole())
		p.sameIn(`select id || ' ' || size || gone from items order by 1`)
		p.tamper(`alter table items add column mine text default 'new'`, `update items set mine = 'kept'`,
			`create index by_size on items (size, mine)`, `create index by_gone on items (gone)`)
		indexes := `select name from sqlite_master where name like 'by_%'`
		if p.copy.Name() == "postgres" {
			indexes = `select relname::text from pg_class where relname like 'by\_%'`
		}

		remake(`id bigint primary key, size text, added boolean`, `(1, '007', true), (3, 'large', false)`)
		p.sameIn(`select id || ' ' || size || case when added then '+' else '-' end from items order by 1`)
		p.gives(`select mine from items order by id`, "kept", "new")
		p.gives(indexes, "by_size")
		if got := columnsOf(p, p.copy, "items"); slices.Contains(got, "gone") {
			p.Errorf("the copy has the columns %q", got)
		}

		remake(`id text primary key, size text`, `('1', 'a'), ('007', 'b')`)
		p.sameIn(`select id || ' ' || size from items order by size`)
		remake(`org text, n bigint, size text, primary key (n, org)`, `('a', 1, 'x'), ('b', 1, 'y')`)
		p.sameIn(`select org || n || size from items order by 1`)
		p.produce(`delete from items where org = 'a'`)
		p.sameIn(`select org || n || size from items order by 1`)
		p.gives(`select mine from items`, "new")
		p.gives(indexes, "by_size")
		if got := slices.Sorted(slices.Values(columnsOf(p, p.copy, "items"))); !slices.Equal(got, []string{"mine", "n", "org", "size"}) {
			p.Errorf("the copy has the columns %q", got)
		}
	})
}

func TestTypesComeAndGoButNoTableIsDropped(t *testing.T) {
	crossed(t, func(p *pair) {
		r := p.startSink(p.whole())
		testkit.Eventually(p, "a connection", func() bool { return r.status().Connected && r.status().Copy.Phase != "" })
		if got := r.status().Copy; got != (consumer.CopyStatus{Phase: consumer.Filling}) {
			p.Errorf("with no table to copy, the mirror is %+v", got)
		}
		p.produce(createItems, fill(1, 2), `create table notes (id bigint primary key)`, `insert into notes values (1)`)
		p.trackAll("items")
		p.sameIn(itemLines)
		p.trackAll("notes")
		p.sameIn(`select id from notes`)

		must(p, p.feed.Untrack(p.Context(), "notes"))
		p.produce(`update notes set id = 2`, fill(3, 3))
		p.sameIn(itemLines)
		p.gives(`select id from notes`, "1")
		p.trackAll("notes")
		p.sameIn(`select id from notes`)

		p.tamper(`drop table notes`)
		p.produce(`insert into notes values (3)`)
		p.sameIn(`select id from notes order by 1`)
	})
}

func TestAWholeMirrorKeepsToItsTypesAndTenants(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems, fill(1, 4), `create table notes (id bigint primary key)`)
		must(p, p.feed.Track(p.Context(), "items", feed.Table{Type: "items", Columns: []string{"name", "org"}, Tenant: "org"}))
		p.trackAll("notes")
		p.config.Types, p.config.Tenants = []string{"items"}, []string{"org1"}
		p.startSink(p.whole())
		p.caughtUp()
		p.expect("1 org1 name1", "4 org1 name4")
		p.produce(`update items set org = case id when 1 then 'org2' else 'org1' end where id < 3`)
		p.caughtUp()
		p.expect("2 org1 name2", "4 org1 name4")
		if got := columnsOf(p, p.copy, "notes"); len(got) > 0 {
			p.Error("a type that was not asked for has a table")
		}
	})
}

func TestVerifyComparesAndRepairsAllTables(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems, fill(1, 3), `create table notes (id bigint primary key)`, `insert into notes values (1), (2)`)
		p.trackAll("items", "notes")
		r := p.startSink(p.whole())
		p.caughtUp()
		r.stop()
		p.produce(`delete from notes where id = 2`) // which is lag in notes, and no excuse in items
		p.tamper(`update items set name = 'x' where id = 2`, `update notes set id = 5 where id = 1`)
		want := []string{"changed items 2 name", "extra notes 5", "missing notes 1"}
		if got := p.verifyWhole(true); !slices.Equal(got, want) {
			p.Errorf("verify found %q, want %q", got, want)
		}
		if got := p.verifyWhole(false); len(got) > 0 {
			p.Errorf("after the repair, verify found %q", got)
		}
	})
}
