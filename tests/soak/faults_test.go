package soak

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outfeed/outfeed/tests/testkit"
)

// Each fault undoes what it can before it returns. It need not wait for the product to recover.
var faults = withBank(withMigrations(map[string]func(*world){
	"kill two replicas":            func(w *world) { w.kill(w.some(w.replicas, 2)) },
	"kill a consumer":              func(w *world) { w.kill(w.some(w.consumers, 1)) },
	"freeze a replica":             func(w *world) { w.freeze(w.some(w.replicas, 1)) },
	"freeze every replica":         func(w *world) { w.freeze(w.replicas) },
	"freeze consumers":             func(w *world) { w.freeze(w.some(w.consumers, 2)) },
	"crash PostgreSQL":             func(w *world) { w.server.Crash() },
	"promote a lagging standby":    func(w *world) { w.restore(w.laggingStandby()) },
	"restore one dump twice":       func(w *world) { w.restoreTwice(w.dump()) },
	"put one cold copy back twice": func(w *world) { w.restoreTwice(w.coldCopy()) },
	"move by dump and restore":     (*world).moveWhole,
	"cut the database":             func(w *world) { w.front.Cut() },
	"black-hole the database":      func(w *world) { w.dbLink.Blackhole() },
	"cut the consumers":            func(w *world) { w.eachLink((*testkit.Proxy).Cut) },
	"black-hole the consumers":     func(w *world) { w.eachLink((*testkit.Proxy).Blackhole) },
	"hold a transaction open":      (*world).holdOpen,
	"prune in mid-replay":          (*world).overtake,
	"fill PgBouncer's pool":        (*world).fillPool,
}))

func withMigrations(faults map[string]func(*world)) map[string]func(*world) {
	for _, m := range migrations {
		faults[m.name] = func(w *world) { w.migrate(m) }
	}
	return faults
}

// linger lets a fault last, or the world work between faults.
func (w *world) linger() { time.Sleep(time.Duration(100+w.random.IntN(700)) * time.Millisecond) }

func (w *world) some(all []*process, n int) (picked []*process) {
	for _, i := range w.random.Perm(len(all))[:n] {
		picked = append(picked, all[i])
	}
	return picked
}

func (w *world) kill(victims []*process) { w.whileKilled(victims, w.linger) }

func (w *world) whileKilled(victims []*process, meanwhile func()) {
	for _, p := range victims {
		if p.Exited() {
			w.t.Fatalf("a process gave up by itself:\n%s", p.Stderr())
		}
		p.Kill()
	}
	meanwhile()
	for _, p := range victims {
		p.start()
	}
}

func (w *world) freeze(victims []*process) {
	for _, p := range victims {
		p.Signal(syscall.SIGSTOP)
		defer p.Signal(syscall.SIGCONT)
	}
	w.harmless = append(w.harmless, probe{"commits beside frozen processes", w.writers.allCommit()})
	if len(victims) < len(w.replicas) {
		w.live = append(w.live, probe{"an event beside frozen processes", w.plain.awaits(w.writers.mark(plain))})
	}
	w.linger()
}

func (w *world) eachLink(disturb func(*testkit.Proxy)) {
	for _, link := range w.links {
		disturb(link)
	}
}

func (w *world) holdOpen() {
	for held := false; !held; {
		_ = w.writers.holdOpen(func() {
			held = true
			w.harmless = append(w.harmless, probe{"commits beside an open transaction", w.writers.allCommit()})
			w.live = append(w.live, probe{"an event beside an open transaction", w.plain.awaits(w.writers.mark(plain))})
		})
	}
}

// overtake waits for the replicas' retention to pass the slow reader.
func (w *world) overtake() {
	before := w.expiries.Load()
	if !within(func() bool { return w.expiries.Load() > before }) {
		w.t.Error("the slow reader was never told that it had expired")
	}
}

// fillPool has more sleeping queries wait at PgBouncer than it has connections.
func (w *world) fillPool() {
	ctx, cancel := context.WithTimeout(w.t.Context(), testkit.Patience)
	defer cancel()
	var hogs sync.WaitGroup
	for range 12 {
		hogs.Go(func() {
			if conn, err := pgx.Connect(ctx, w.bouncer); err == nil {
				_, _ = conn.Exec(ctx, "select pg_sleep(0.7)")
				_ = conn.Close(ctx)
			}
		})
	}
	hogs.Wait()
}
