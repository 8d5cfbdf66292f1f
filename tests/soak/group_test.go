package soak

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/internal/shard"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

const (
	// groupRole is followed by the number of shards.
	groupRole = "group-"
	// The group has 4 shards, then 6, then 3. So the entities of one of this many always share a shard.
	finestShards = 12
)

func consumeInGroup(ctx context.Context, db *gorm.DB, conn *consumer.Conn, config consumer.Config, shards string) (err error) {
	config.Name, config.Types = "group", []string{paid, plain}
	config.Shards, err = strconv.Atoi(shards)
	if err != nil {
		return err
	}
	sink := gormsink.New(db, func(tx *gorm.DB, e consumer.Event) error {
		return tx.Exec("insert into shared (id, entity_type, entity_id) values (?, ?, ?)", e.ID, e.EntityType, e.EntityID).Error
	})
	sink.MaxBatch = 1 // less than a transaction
	return consumer.Run(ctx, conn, config, sink)
}

// sharedEvent is an event as the group applied it, in the transaction Xid.
type sharedEvent struct {
	ID, Xid              int64
	EntityType, EntityID string
}

// checkGroup wants each of the era's events once and, within a shard, in order and with its transaction.
func checkGroup(r era, applied []sharedEvent) error {
	transactions := map[int64]int64{}
	for i, e := range r.numbered {
		if e.EntityType == paid || e.EntityType == plain {
			transactions[e.ID] = r.transactions[i]
		}
	}
	last := map[shard.Shard]sharedEvent{}
	for _, e := range applied {
		own := shard.Of(shard.Hash(e.EntityType, e.EntityID), finestShards)
		before := last[own]
		switch {
		case transactions[e.ID] == 0:
			return fmt.Errorf("event %d is not the group's", e.ID)
		case e.ID <= before.ID:
			return fmt.Errorf("event %d was applied after %d", e.ID, before.ID)
		case transactions[e.ID] == transactions[before.ID] && e.Xid != before.Xid:
			return fmt.Errorf("events %d and %d of one transaction and shard committed apart", before.ID, e.ID)
		}
		last[own] = e
	}
	if len(applied) != len(transactions) {
		return fmt.Errorf("%d of %d events were lost", len(transactions)-len(applied), len(transactions))
	}
	return nil
}

func TestTheGroupsCheckerRejectsBadHistories(t *testing.T) {
	r := era{numbered: []event{{1, paid, "a"}, {2, paid, "a"}}, transactions: []int64{1, 1}}
	one, two := sharedEvent{1, 7, paid, "a"}, sharedEvent{2, 7, paid, "a"}
	must(t, checkGroup(r, []sharedEvent{one, two}))
	for name, applied := range map[string][]sharedEvent{
		"a loss": {one}, "a repeat": {one, two, two}, "disorder": {two, one},
		"half a transaction": {one, {2, 8, paid, "a"}}, "an invention": {one, {3, 7, paid, "a"}},
	} {
		if checkGroup(r, applied) == nil {
			t.Errorf("it accepts %s", name)
		}
	}
}

func TestAGroupOfThreeUnderFaults(t *testing.T) {
	w := newWorld(t, *seed)
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	dbtest.Exec(t, db, "create table shared (n bigserial primary key, id bigint, entity_type text, entity_id text, xid bigint default txid_current())")
	store, err := consumer.OpenStore(t.Context(), db, "")
	must(t, err)
	var addrs []string
	for _, link := range w.links {
		addrs = append(addrs, link.Addr)
	}
	shards := 4
	copies := make([]*process, 3)
	for i := range copies {
		copies[i] = &process{launch: func() *testkit.Process {
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s%d %s %s", roleVariable, groupRole, shards, url, strings.Join(addrs, " ")))
			return testkit.Start(t, cmd)
		}}
		copies[i].start()
	}
	await := func(what, condition string, args ...any) {
		t.Helper()
		if !within(func() (met bool) { return db.Raw("select "+condition, args...).Scan(&met).Error == nil && met }) {
			t.Fatalf("gave up waiting for %s", what)
		}
		t.Logf("%5.1f s: %s", time.Since(w.writers.began).Seconds(), what)
	}
	catchUp := func(what string) {
		t.Helper()
		mark := w.writers.mark(paid)
		await(what, `(select min(event_id) from outfeed.checkpoints where consumer <> 'group') >= (select max(id) from shared where entity_id = ?)`, mark)
	}
	// deploy replaces the copies one by one, each by a kill.
	deploy := func(count int) {
		shards = count
		for i := range copies {
			w.kill(copies[i : i+1])
		}
		await(fmt.Sprint(count, " shards"), "exists (select from outfeed.checkpoints where cursor = ?)", fmt.Sprint("shards:", count))
	}

	stopWriters := w.writers.start(*seed, *pause)
	defer stopWriters()
	catchUp("the start")
	paused := w.some(copies, 1)[0]
	paused.Signal(syscall.SIGSTOP)
	catchUp("the others to take a paused copy's shards")
	paused.Signal(syscall.SIGCONT)
	w.linger()
	w.kill(slices.Concat(w.some(w.replicas, 1), w.some(copies, 1)))
	deploy(6)
	catchUp("the new shards")
	w.freeze(w.some(copies, 2))
	deploy(3)
	stopWriters()

	h := w.finish()
	final := h.eras[len(h.eras)-1]
	conn, err := consumer.Dial(addrs, plaintext)
	must(t, err)
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
	defer cancel()
	must(t, store.Wait(ctx, conn, "group", final.numbered[len(final.numbered)-1].ID))
	var applied []sharedEvent
	must(t, db.Raw("select id, xid, entity_type, entity_id from shared order by n").Scan(&applied).Error)
	must(t, checkGroup(final, applied))
	for i, p := range copies {
		if p.Exited() {
			t.Errorf("copy %d gave up:\n%s", i, p.Stderr())
		}
	}
	t.Logf("the group applied %d events", len(applied))
}
