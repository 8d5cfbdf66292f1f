package soak

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var must = feedkit.Must

// within is testkit.Eventually for a wait whose failure is a checker's to report.
func within(done func() bool) bool {
	for deadline := time.Now().Add(2 * testkit.Patience); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// The witness records each event as it gets its id, and which run of a server gave it, so the record
// outlasts pruning. It is restored with the rest of the database.
var witness = []string{
	"create table numbered (n bigserial primary key, id bigint, entity_type text, entity_id text, run bigint, transaction_id bigint)",
	`create function witness() returns trigger language plpgsql as $$ begin
		insert into public.numbered (id, entity_type, entity_id, run, transaction_id)
		select id, entity_type, entity_id, extract(epoch from pg_postmaster_start_time()) * 1000000, coalesce(transaction_id, id)
		from added order by id; return null; end $$`,
	"create trigger witness after insert on outfeed.events referencing new table as added execute function witness()",
}

func replicaConfig() string {
	config := `
retention:
  - { type: account, compact_after: 1s, delete_after: 3s }
  - { type: noise, delete_after: 3s }
track:
`
	for entityType, table := range mirrored() {
		config += fmt.Sprintf("  - { type: %s, table: %s, columns: [id, org, balance], tenant: org }\n", entityType, table)
	}
	return config + bankTracks()
}

// process can be killed and started again.
type process struct {
	*testkit.Process
	launch func() *testkit.Process
}

func (p *process) start() { p.Process = p.launch() }

// world is everything that one round runs.
type world struct {
	t      *testing.T
	random *rand.Rand
	history

	server    *dbtest.Server
	front     *testkit.Proxy // leads everybody to the current server
	url       string
	dbLink    *testkit.Proxy // between the first replica and front
	bouncer   string         // between the last replica and front
	replicas  []*process
	http      []string
	links     []*testkit.Proxy // between the consumers and each replica
	consumers []*process
	local     *gorm.DB // the consumers' database

	writers          *writers
	restored         int64 // how many events the writers had committed at the last restore
	plain, sse, slow *reader
	expiries         atomic.Int64
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 1<<32)), server: dbtest.StartServer(t)}
	w.front, w.url = dbtest.Proxy(t, w.server.URL)
	db := dbtest.Open(t, dbtest.WithParam(t, w.url, "lock_timeout", "10s"))
	dbtest.Exec(t, db, append(businessTables(), bankTables+bankDeposits)...)
	w.writers = newWriters(db, feedkit.Open(t, db, feed.Config{}).Append)
	dbtest.Exec(t, db, witness...)

	var linked string
	w.dbLink, linked = dbtest.Proxy(t, w.url)
	w.bouncer = dbtest.PgBouncer(t, w.url)
	config := testkit.WriteFile(t, "outfeed.yaml", replicaConfig())
	var addrs []string
	for _, database := range []string{linked, w.url, w.bouncer} {
		grpcAddr, httpAddr := testkit.FreeAddr(t), testkit.FreeAddr(t)
		link := testkit.NewProxy(t, grpcAddr)
		addrs, w.links, w.http = append(addrs, link.Addr), append(w.links, link), append(w.http, httpAddr)
		w.replicas = append(w.replicas, &process{launch: func() *testkit.Process {
			return testkit.Outfeed(t, "serve", "--config", config, "--db", database, "--grpc", grpcAddr, "--http", httpAddr)
		}})
	}
	local := dbtest.PostgresURL(t)
	w.local = dbtest.Open(t, local)
	dbtest.Exec(t, w.local, consumerTables()...)
	for _, role := range []string{"once", "once", "mirror", "bank"} {
		w.consumers = append(w.consumers, &process{launch: func() *testkit.Process {
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), roleVariable+"="+role+" "+local+" "+strings.Join(addrs, " "))
			return testkit.Start(t, cmd)
		}})
	}
	for _, p := range w.replicas {
		p.start()
	}
	w.awaitReplicas()
	for _, p := range w.consumers {
		p.start()
	}
	startAudit(t, db, w.local)
	w.plain, w.sse, w.slow = plainReader(addrs), sseReader(w.http), slowReader(addrs, func() { w.expiries.Add(1) })
	for _, r := range []*reader{w.plain, w.sse, w.slow} {
		r.start()
		t.Cleanup(func() { r.stop() })
	}
	return w
}

func (w *world) awaitReplicas() {
	for i, addr := range w.http {
		if !within(func() bool { return testkit.Ready(addr) || w.replicas[i].Exited() }) || w.replicas[i].Exited() {
			w.t.Fatalf("replica %d does not become ready", i)
		}
	}
}

// closeEra records the current server's content. The writers must be paused.
func (w *world) closeEra() {
	db, err := dburl.Open(w.server.URL)
	must(w.t, err)
	defer func() { _ = dburl.Close(db) }()
	dbtest.Exec(w.t, db, "select outfeed.pass(0, 0, null, false)")
	r := readEra(w.t, db, "numbered order by n")
	must(w.t, db.Raw("select run from numbered order by n").Scan(&r.runs).Error)
	must(w.t, db.Raw("select transaction_id from numbered order by n").Scan(&r.transactions).Error)
	w.eras = append(w.eras, r)
}

func readEra(t *testing.T, db *gorm.DB, from string) era {
	r := era{ledger: map[string]bool{}}
	var tokens []string
	must(t, db.Raw("select id, entity_type, entity_id from "+from).Scan(&r.numbered).Error)
	must(t, db.Raw("select token from ledger").Scan(&tokens).Error)
	for _, token := range tokens {
		r.ledger[token] = true
	}
	return r
}

// finish lets the readers catch up once the writers have stopped, and completes the history.
func (w *world) finish() *history {
	w.awaitReplicas()
	lastPlain, lastPaid := w.writers.mark(plain), w.writers.mark(paid)
	w.plain.awaits(lastPlain)
	w.sse.awaits(lastPlain)
	within(func() (applied bool) {
		const query = "select exists (select from applied where entity_id = ? and session = (select max(session) from applied))"
		return w.local.Raw(query, lastPaid).Scan(&applied).Error == nil && applied
	})
	w.plain.stop()
	w.sse.stop()
	w.slow.stop()
	w.compare("at the end", slices.Collect(maps.Values(mirrored())), 0)
	w.closeBank()
	w.closeEra()
	for i, p := range w.consumers {
		if p.Exited() {
			w.t.Errorf("consumer %d gave up", i)
		}
	}

	w.writes, w.harmless = w.writers.writes, append(w.harmless, w.writers.waits...)
	w.plain.with(func(s *session) { s.finished = true })
	w.sse.with(func(s *session) { s.finished = true })
	w.sessions = slices.Concat(w.plain.sessions, w.sse.sessions, w.slow.sessions)
	var last int
	must(w.t, w.local.Raw("select coalesce(max(session), 0) from applied").Scan(&last).Error)
	for n := range last + 1 {
		s := session{reader: "the transactional consumer", entityType: paid, rewound: n < last, finished: n == last}
		must(w.t, w.local.Raw("select id, entity_type, entity_id from applied where session = ? order by n", n).Scan(&s.seen).Error)
		must(w.t, w.local.Raw("select xid from applied where session = ? order by n", n).Scan(&s.commits).Error)
		w.once = append(w.once, s)
	}
	return &w.history
}
