package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
)

var (
	seed       = flag.Uint64("soak.seed", 1, "the first round's seed")
	wantFaults = flag.Int("soak.faults", 1, "run rounds until this many faults are injected")
	wantEvents = flag.Int("soak.events", 1, "and until this many events are committed")
	only       = flag.String("soak.only", "", "inject only the faults whose names match this regular expression")
	pause      = flag.Duration("soak.pause", 250*time.Millisecond, "a writer's mean pause between transactions")
)

// round injects the named faults in a seeded order, checks every guarantee, and returns how many events committed.
func round(t *testing.T, seed uint64, names []string) int {
	w := newWorld(t, seed)
	stopWriters := w.writers.start(seed, *pause)
	defer stopWriters()
	stopTellers := startTellers(dbtest.Open(t, w.url), seed)
	defer stopTellers()
	for _, i := range w.random.Perm(len(names)) {
		w.linger()
		t.Logf("%5.1f s: %s", time.Since(w.writers.began).Seconds(), names[i])
		faults[names[i]](w)
	}
	w.linger()
	stopWriters()
	stopTellers()
	h := w.finish()
	for guarantee, check := range checkers {
		if err := check(h); err != nil {
			t.Errorf("%s is breached: %v", guarantee, err)
		}
	}
	t.Logf("%d events committed; %d eras; %d sessions of clients, %d of the transactional consumer; %d mirrored rows; %d commits of the bank's mirror",
		w.writers.events.Load(), len(h.eras), len(h.sessions), len(h.once), len(h.comparisons[len(h.comparisons)-1].mirror), len(h.audits))
	return int(w.writers.events.Load())
}

func TestGuaranteesUnderFaults(t *testing.T) {
	wanted, err := regexp.Compile(*only)
	must(t, err)
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(faults)), func(name string) bool { return !wanted.MatchString(name) })
	if len(names) == 0 {
		t.Fatalf("no fault matches %q", *only)
	}
	var injected, events int
	for s := *seed; (injected < *wantFaults || events < *wantEvents) && !t.Failed(); s++ {
		t.Run(fmt.Sprint("seed ", s), func(t *testing.T) { events += round(t, s, names) })
		injected += len(names)
	}
	t.Logf("%d events and %d faults; breached: %t", events, injected, t.Failed())
}

// With no history lost, one session from the first id to the last must hold every committed event.
func TestBareIDSurvivesKillsAndCrashes(t *testing.T) {
	round(t, *seed, []string{"kill two replicas", "kill two replicas", "crash PostgreSQL", "crash PostgreSQL", "hold a transaction open"})
}

// The same writers and the same checker, on the outbox that most services write for themselves.
func TestPlainBigserialOutboxLosesEvents(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	dbtest.Exec(t, db, append(businessTables(), "create table outbox (id bigserial primary key, entity_type text, entity_id text)")...)
	writers := newWriters(db, func(tx *gorm.DB, events ...feed.Event) error {
		rows := make([]map[string]any, len(events))
		for i, e := range events {
			rows[i] = map[string]any{"entity_type": e.EntityType, "entity_id": e.EntityID}
		}
		return tx.Table("outbox").Create(rows).Error
	})
	r := &reader{name: "the polling client", entityType: plain, visit: func(_ context.Context, r *reader) {
		var events []event
		db.Raw("select * from outbox where entity_type = ? and id > ? order by id", plain, r.lastID()).Scan(&events)
		for _, e := range events {
			r.see(e)
		}
	}}
	r.start()
	stopWriters := writers.start(*seed, *pause)
	must(t, writers.holdOpen(func() { writers.allCommit(); r.awaits(writers.mark(plain)) }))
	stopWriters()
	r.awaits(writers.mark(plain))
	r.stop()

	r.sessions[0].finished = true
	h := &history{writes: writers.writes, eras: []era{readEra(t, db, "outbox order by id")}, sessions: r.sessions}
	must(t, h.atomic())
	if err := h.resumable(); err == nil || !strings.Contains(err.Error(), "lost") {
		t.Fatalf("the checker finds no loss: %v", err)
	}
}
