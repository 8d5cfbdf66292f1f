package soak

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/dbtest"
)

// The writers use the ids below firstQuiet. Only migrations change the rows from there on, so no later
// write mends a copy that missed one.
const firstQuiet = 1000

const accountColumns = "(id bigint primary key, org text not null, balance bigint not null)"

// migration changes rows without firing a trigger. Each has a tracked and mirrored table of its own, so
// that the backfill for one hides no other.
type migration struct {
	name, table string
	partitioned bool
	offline     bool     // every replica is down meanwhile
	steps       []string // scripts, with a pause between them
}

var migrations = []migration{
	{name: "attach a filled partition", table: "attached", partitioned: true, steps: []string{`
		create table attached_new (like attached including all);
		insert into attached_new select n, 'a', n from generate_series(2000, 2019) n;
		alter table attached attach partition attached_new for values from (2000) to (3000)`}},
	{name: "detach a partition", table: "detached", partitioned: true, steps: []string{
		`alter table detached detach partition detached_quiet concurrently`}},
	{name: "drop a partition", table: "dropped", partitioned: true, steps: []string{`drop table dropped_quiet`}},
	{name: "change a partition while it is detached", table: "reattached", partitioned: true, steps: []string{`
		alter table reattached detach partition reattached_quiet;
		update reattached_quiet set balance = -balance;
		delete from reattached_quiet where id % 3 = 0;
		alter table reattached attach partition reattached_quiet for values from (1000) to (2000)`}},
	{name: "rewrite a column", table: "rewritten", steps: []string{
		`alter table rewritten alter balance type bigint using balance * 100`}},
	{name: "rewrite a column with every replica down", table: "offline", partitioned: true, offline: true, steps: []string{
		`alter table offline alter balance type bigint using balance * 100`}},
	{name: "swap a table", table: "swapped", steps: []string{`begin;
		lock table swapped;
		create table swapped_new (like swapped including all);
		insert into swapped_new select id, org, balance + 7 from swapped where id % 3 > 0;
		alter table swapped rename to swapped_old;
		alter table swapped_new rename to swapped;
		commit`}},
	{name: "swap a column", table: "recolumned", steps: []string{`
		alter table recolumned add cents bigint not null default 0;
		update recolumned set cents = balance * 100 where id >= 1000`, `begin;
		alter table recolumned rename balance to old_balance;
		alter table recolumned alter old_balance drop not null;
		alter table recolumned rename cents to balance;
		commit`}},
	{name: "disable the triggers for a while", table: "disabled", steps: []string{`
		alter table disabled disable trigger user;
		update disabled set balance = -balance where id >= 1000;
		delete from disabled where id >= 1000 and id % 3 = 0`,
		`alter table disabled enable trigger user`}},
}

// mirrored maps each tracked type to its table, which has the same name in the consumers' database.
func mirrored() map[string]string {
	tables := map[string]string{tracked: "accounts"}
	for _, m := range migrations {
		tables[m.table] = m.table
	}
	return tables
}

func (m migration) create() string {
	script := "create table {t} " + accountColumns + ";"
	if m.partitioned {
		script = "create table {t} " + accountColumns + ` partition by range (id);
			create table {t}_busy partition of {t} for values from (0) to (1000);
			create table {t}_quiet partition of {t} for values from (1000) to (2000);`
	}
	return strings.ReplaceAll(script+"insert into {t} select n, 'a', n from generate_series(1000, 1019) n", "{t}", m.table)
}

// migrate does not wait for the product to notice, so the next faults meet its backfill.
func (w *world) migrate(m migration) {
	w.compareMigrated("before a migration", m.table)
	apply := func() {
		for i, script := range m.steps {
			if i > 0 {
				w.linger()
			}
			dbtest.Psql(w.t, w.server.URL, script)
		}
	}
	if m.offline {
		w.whileKilled(w.replicas, apply)
	} else {
		apply()
	}
}

// compareMigrated records the quiet rows of tables, or of all, once the mirror has had time to get them right.
func (w *world) compareMigrated(when string, tables ...string) {
	if len(tables) == 0 {
		for _, m := range migrations {
			tables = append(tables, m.table)
		}
	}
	w.compare(when, tables, firstQuiet)
}

func (w *world) compare(when string, tables []string, fromID int) {
	if w.convergent() != nil {
		return // one wait in vain is enough
	}
	db, err := dburl.Open(w.server.URL)
	must(w.t, err)
	defer func() { _ = dburl.Close(db) }()
	c := comparison{when: when, producer: readRows(w.t, db, tables, fromID)}
	within(func() bool {
		c.mirror = readRows(w.t, w.local, tables, fromID)
		return maps.Equal(c.mirror, c.producer)
	})
	w.comparisons = append(w.comparisons, c)
}

func readRows(t *testing.T, db *gorm.DB, tables []string, fromID int) map[string]string {
	var queries []string
	for _, table := range tables {
		queries = append(queries, fmt.Sprintf("select '%[1]s ' || id as key, org || ' ' || balance as row from %[1]s where id >= %[2]d", table, fromID))
	}
	var rows []struct{ Key, Row string }
	must(t, db.Raw(strings.Join(queries, " union all ")).Scan(&rows).Error)
	byKey := map[string]string{}
	for _, r := range rows {
		byKey[r.Key] = r.Row
	}
	return byKey
}
