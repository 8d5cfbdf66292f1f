package cli_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const createMirrored = `create table users (id bigint primary key, org text, name text)`

func fillMirrored(first, last int, name string) string {
	return fmt.Sprintf(`insert into users with recursive n (i) as (select %d union all select i + 1 from n where i < %d)
		select i, 'org' || (i %% 3), '%s' from n`, first, last, name)
}

// mirroredRows returns nil while the database is away.
func mirroredRows(db *gorm.DB, table string) (rows []string) {
	db.Raw(`select id || ' ' || org || ' ' || name from ` + table + ` order by id`).Scan(&rows)
	return rows
}

// mirroredPair is a producer and a mirror of its users, each a process that keeps its addresses.
type mirroredPair struct {
	*testing.T
	source, copy             *gorm.DB
	producerFile, mirrorFile string
	producer, mirror         *testkit.Process
}

func newMirroredPair(t *testing.T, source, copy string) *mirroredPair {
	p := &mirroredPair{T: t, source: dbtest.Open(t, source), copy: dbtest.Open(t, copy)}
	dbtest.Exec(t, p.source, createMirrored)
	dbtest.Exec(t, p.copy, createMirrored)
	const listeners = "database: %q\ngrpc: { bind: %q }\nhttp: { bind: %q }\n"
	addr := testkit.FreeAddr(t)
	p.producerFile = configFile(t, fmt.Sprintf(listeners, source, addr, testkit.FreeAddr(t))+
		"track: [{ type: user, table: users, columns: [id, org, name], tenant: org }]\n")
	p.mirrorFile = configFile(t, fmt.Sprintf(listeners, copy, testkit.FreeAddr(t), testkit.FreeAddr(t))+
		`sinks: [{ id: local-users, kind: mirror, from: { uri: "http://`+addr+`", types: [user] }, config: { table: users } }]`)
	return p
}

func (p *mirroredPair) serve(file string) *testkit.Process {
	process := testkit.Outfeed(p, "serve", "--config", file)
	process.WaitFor("msg=serving")
	return process
}

func (p *mirroredPair) converges() {
	p.Helper()
	testkit.Eventually(p, "the mirror to equal the producer", func() bool {
		want := mirroredRows(p.source, "users")
		return len(want) > 0 && slices.Equal(mirroredRows(p.copy, "users"), want)
	})
}

// killMirror also ends the lease, for which its successor would wait.
func (p *mirroredPair) killMirror() {
	p.mirror.Kill()
	table := "outfeed.sink_leases"
	if p.copy.Name() == "sqlite" {
		table = "outfeed_sink_leases"
	}
	testkit.Eventually(p, "the lease to be freed", func() bool { return p.copy.Exec("delete from "+table).Error == nil })
}

func TestMirrorConvergesThroughKillsAndARestart(t *testing.T) {
	t.Parallel()
	postgres := dbtest.StartServer(t)
	p := newMirroredPair(t, postgres.NewDatabase(), postgres.NewDatabase())
	const rows = 5003
	dbtest.Exec(t, p.source, fillMirrored(1, rows, "first"))

	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			// It fails while PostgreSQL restarts.
			p.source.Exec(fmt.Sprintf([]string{
				`delete from users where id = %[1]d`, `update users set name = 'n%[2]d' where id = %[1]d`,
				`update users set org = 'o%[2]d' where id = %[1]d`, `insert into users values (%[1]d + 1, 'new', 'n%[2]d') on conflict do nothing`,
			}[i%4], i*7919%rows, i))
			time.Sleep(time.Millisecond)
		}
	})
	var reached int64
	progress := func() {
		t.Helper()
		from := reached
		testkit.Eventually(t, "the checkpoint to move", func() bool {
			p.copy.Raw(`select event_id from outfeed.checkpoints`).Scan(&reached)
			return reached > from
		})
	}
	p.mirror, p.producer = p.serve(p.mirrorFile), p.serve(p.producerFile)
	for _, fault := range []func(){
		func() { p.killMirror(); p.mirror = p.serve(p.mirrorFile) },
		func() { p.producer.Kill(); p.producer = p.serve(p.producerFile) },
		postgres.Restart,
	} {
		progress()
		fault()
	}
	progress()
	stop()
	writer.Wait()
	p.converges()
	p.producer.WaitFor("msg=serving")
	testkit.Eventually(t, "verify to agree", func() bool { return runOutfeed(t, "verify", "--config", p.mirrorFile).code == 0 })
}

func TestMirrorResyncsAfterARestoreThoughKilledMidway(t *testing.T) {
	t.Parallel()
	source := dbtest.PostgresURL(t)
	p := newMirroredPair(t, source, dbtest.PostgresURL(t))
	dbtest.Exec(t, p.source, fillMirrored(1, 2000, "kept"))
	p.producer, p.mirror = p.serve(p.producerFile), p.serve(p.mirrorFile)
	p.converges()
	dump := dbtest.Tool(t, "pg_dump", source)
	dbtest.Exec(t, p.source, fillMirrored(5001, 5100, "lost"), `update users set name = 'lost' where id <= 100`, `delete from users where id between 101 and 200`)
	p.converges()

	p.producer.Kill()
	dbtest.Psql(t, source, "drop schema outfeed cascade; drop table users;\n"+dump)
	dbtest.Exec(t, p.source, fillMirrored(6001, 7000, "later")) // passes the old head

	// A lock on one row stops the resync in the middle.
	hold := p.copy.Begin()
	defer hold.Rollback()
	feedkit.Must(t, hold.Exec(`select from users where id = 100 for update`).Error)
	p.producer = p.serve(p.producerFile)
	p.mirror.WaitFor("resyncing from the start")
	testkit.Eventually(t, "the resync to reach the locked row", func() bool {
		var waiting int
		p.copy.Raw(`select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`).Scan(&waiting)
		return waiting > 0
	})
	p.mirror.Kill()
	hold.Rollback() // Until then, the dead mirror's transaction keeps its lease locked.
	p.killMirror()
	if rows := mirroredRows(p.copy, "users"); !slices.Contains(rows, "1 org1 lost") || !slices.Contains(rows, "5001 org0 lost") {
		t.Fatal("in the middle of a resync, the table should hold all its old rows")
	}

	p.mirror = p.serve(p.mirrorFile)
	p.converges()
}

func TestVerifyCommand(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, url string) {
		db := dbtest.Open(t, url)
		dbtest.Exec(t, db, createMirrored, `create table copies (id bigint primary key, org text, name text)`, fillMirrored(1, 5, "x"))
		file := configFile(t, fmt.Sprintf(`database: %q
track: [{ type: user, table: users, columns: [id, org, name] }]
sinks: [{ id: own, kind: mirror, from: { types: [user] }, config: { table: copies } }]`, url))
		server := startServe(t, "--config", file)
		server.WaitFor("finished a backfill")
		testkit.Eventually(t, "the copies", func() bool { return len(mirroredRows(db, "copies")) == 5 })
		verify := func(args ...string) outcome {
			return runOutfeed(t, append([]string{"verify", "--config", file}, args...)...)
		}
		verify().expect(t, 0, "own: 5 rows compared, 0 differences")

		dbtest.Exec(t, db, `delete from copies where id = 1`, `update copies set name = 'y' where id = 2`, `insert into copies values (9, '', '')`)
		verify("own").expect(t, exitDiffers, "own: missing 1\n", "own: changed 2: name\n", "own: extra 9\n")
		verify("--repair", "--json").expect(t, 0, `{"sink":"own","kind":"changed","entity_id":"2","columns":["name"],"repaired":true}`, "3 repaired")
		if got, want := mirroredRows(db, "copies"), mirroredRows(db, "users"); !slices.Equal(got, want) {
			t.Errorf("after the repair the mirror has %q, want %q", got, want)
		}

		server.Stop()
		dbtest.Exec(t, db, `delete from users where id = 3`)
		verify("--wait", "0s").expect(t, exitStalled, "0 differences, 0 repaired, 1 behind", "stopped or blocked")
		verify("other").expect(t, exitUsage, `no mirror "other"; the file has own`)
	})
}

func TestMirrorConfigurationIsChecked(t *testing.T) {
	t.Parallel()
	runOutfeed(t, "validate", "--config", configFile(t, `sinks:
  - id: copy
    kind: mirror
    from: { types: [a, b], event_types: [created], start: now }
    config: { table: users }
`)).expect(t, 1, "exactly one entity type", "event_types", "from the beginning")

	path := dbtest.SQLitePath(t)
	dbtest.Exec(t, dbtest.Open(t, path), createMirrored, `create table narrow (id bigint primary key)`)
	server := startServe(t, "--db", path, "--track", "users", "--config", configFile(t, `sinks:
  - { id: a, kind: mirror, from: { types: [users] }, config: { table: narrow } }
  - { id: b, kind: mirror, from: { types: [users] }, config: { table: shared } }
  - { id: c, kind: mirror, from: { types: [users] }, config: { table: shared } }
`))
	server.WaitFor("lacks the published columns")
	server.WaitFor("a table of its own")
}
