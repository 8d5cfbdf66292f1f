package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/dbtest"
)

// The bank has three tables, which one mirror copies. Each transfer takes money from checking, adds it to
// savings and is entered in transfers. So any table that is ahead of another shows in the totals.
const (
	bankAccounts = 20
	bankCapital  = bankAccounts * 100
	bankTables   = `create table checking (id bigint primary key, cents bigint not null);
		create table savings (like checking including all);
		create table transfers (like checking including all);`
	bankDeposits = `insert into checking select n, 100 from generate_series(1, 20) n; insert into savings table checking;`
	bankTotals   = `select (select coalesce(sum(cents), 0) from checking) as checking, (select coalesce(sum(cents), 0) from savings) as savings,
		(select coalesce(sum(cents), 0) from transfers) as transfers`
)

var bankTypes = []string{"checking", "savings", "transfers"}

func bankTracks() (config string) {
	for _, name := range bankTypes {
		config += fmt.Sprintf("  - { type: %s, table: %[1]s, columns: [id, cents] }\n", name)
	}
	return config
}

// totals is what the bank's tables add up to.
type totals struct{ Checking, Savings, Transfers int64 }

func (t totals) balanced() bool {
	return t.Checking == bankCapital-t.Transfers && t.Savings == bankCapital+t.Transfers
}

func (h *history) consistent() error {
	if len(h.audits) == 0 {
		return errors.New("the bank's mirror has committed nothing since it was filled")
	}
	for i, t := range h.audits {
		if !t.balanced() {
			return fmt.Errorf("commit %d of %d of the bank's mirror shows half a transaction: %+v", i+1, len(h.audits), t)
		}
	}
	return firstFailed(h.audited)
}

// readTotals returns zeros while the tables are missing.
func readTotals(db *gorm.DB) (t totals) {
	db.Raw(bankTotals).Scan(&t)
	return t
}

// startAudit waits until the copy is filled. From then on, it records what each of the mirror's commits leaves.
func startAudit(t *testing.T, producer, local *gorm.DB) {
	filled := within(func() bool { return readTotals(local).balanced() })
	// The empty table may still be filling. A change to another comes only after that.
	dbtest.Exec(t, producer, "insert into checking values (0, 0)")
	if !filled || !awaitRow(local, "checking", "0") {
		t.Fatal("the bank's mirror is not filled")
	}
	script := `create table audits (xid xid8 primary key, checking bigint, savings bigint, transfers bigint);
		create function audit() returns trigger language plpgsql set search_path = public as $$ begin
			delete from audits where xid = pg_current_xact_id();
			insert into audits select pg_current_xact_id(), t.* from (` + bankTotals + `) t;
			return null; end $$;`
	for _, name := range bankTypes {
		script += "create trigger audit after insert or update or delete or truncate on " + name + " execute function audit();"
	}
	dbtest.Exec(t, local, script)
}

func awaitRow(local *gorm.DB, table, id string) bool {
	return within(func() (found bool) {
		return local.Raw("select exists (select from "+table+" where id = "+id+")").Scan(&found).Error == nil && found
	})
}

func readAudits(t *testing.T, local *gorm.DB) (audits []totals) {
	must(t, local.Raw("select checking, savings, transfers from audits order by xid").Scan(&audits).Error)
	return audits
}

// startTellers makes transfers until stop is called. Those that a fault fails are not repeated.
func startTellers(db *gorm.DB, seed uint64) (stop func()) {
	const transfer = `update checking set cents = cents - %[1]d where id = %[2]d; select pg_sleep(0.002);
		update savings set cents = cents + %[1]d where id = %[3]d; insert into transfers values (%[4]d, %[1]d)`
	ctx, cancel := context.WithCancel(context.Background())
	var tellers sync.WaitGroup
	for n := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 1000+n))
		tellers.Go(func() {
			for ctx.Err() == nil {
				db.Exec(fmt.Sprintf(transfer, 1+random.IntN(9), 1+random.IntN(bankAccounts), 1+random.IntN(bankAccounts), random.Int64()))
				time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			}
		})
	}
	return func() { cancel(); tellers.Wait() }
}

// A bank's migration is one transaction that leaves the totals balanced. It enters the transfer {mark}.
const (
	truncateTransfers = `create temp table carried on commit drop as select coalesce(sum(cents), 0) as cents from transfers;
		truncate transfers; insert into transfers select {mark}, cents from carried;`
	// Only a part of this one fires triggers.
	rewriteChecking = `alter table checking alter cents type bigint using cents - least(id, 1);
		update savings set cents = cents + 1; insert into transfers values ({mark}, 20);`
)

func withBank(faults map[string]func(*world)) map[string]func(*world) {
	faults["kill the bank's mirror"] = func(w *world) { w.kill(w.bankMirror()) }
	faults["truncate one of the bank's tables"] = func(w *world) { w.migrateBank("read committed", truncateTransfers) }
	faults["truncate one of the bank's tables in an old snapshot"] = func(w *world) { w.migrateBank("repeatable read", truncateTransfers) }
	faults["rewrite one of the bank's tables"] = func(w *world) { w.migrateBank("read committed", rewriteChecking) }
	return faults
}

func (w *world) bankMirror() []*process { return w.consumers[len(w.consumers)-1:] }

// migrateBank kills either side, or neither, while the mirror deals with a migration. It then waits for
// the mirror, since a restore would hide a miss.
func (w *world) migrateBank(isolation, migration string) {
	mark := fmt.Sprint(-w.random.Int64())
	dbtest.Psql(w.t, w.server.URL, "begin isolation level "+isolation+"; lock table checking, savings, transfers; select pg_sleep(0.2);"+
		strings.ReplaceAll(migration, "{mark}", mark)+"commit")
	time.Sleep(time.Duration(w.random.IntN(200)) * time.Millisecond)
	w.kill([][]*process{nil, w.bankMirror(), w.replicas}[w.random.IntN(3)])
	arrived := awaitRow(w.local, "transfers", mark)
	w.audited = append(w.audited, probe{"the bank's mirror to pass a migration", arrived})
}

// closeBank completes the history once the tellers have stopped.
func (w *world) closeBank() {
	db, err := dburl.Open(w.server.URL)
	must(w.t, err)
	defer func() { _ = dburl.Close(db) }()
	arrived := within(func() bool {
		final := readTotals(db)
		return final.Transfers > 0 && readTotals(w.local) == final
	})
	w.audited = append(w.audited, probe{"the bank's mirror to have every transfer", arrived})
	w.audits = readAudits(w.t, w.local)
}
