package acceptance

import (
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// It sets up the manual's three roles with the release, and upgrades by repeating the manual's two steps.
func TestReleasedManualsSQL(t *testing.T) {
	t.Parallel()
	m := readManual(t, "sql")
	m.leaveOut("docs/mirror.md 1")                          // TestReleasedManualsGo has it
	prefix := "r" + strings.ToLower(rand.Text()[:12]) + "_" // roles belong to the whole server
	database := dbtest.PostgresURL(t)
	as := func(role string) string {
		u, err := url.Parse(database)
		must(t, err)
		u.User = url.UserPassword(prefix+role, "secret")
		return u.String()
	}
	dbtest.Psql(t, database, tenantsTable+"; create table copies (id integer primary key, name text);"+m.block("docs/security.md", 1, "outfeed_", prefix))
	for _, role := range []string{"server", "writer", "owner"} {
		dbtest.Psql(t, database, "alter role "+prefix+role+" password 'secret'")
		t.Cleanup(func() { dbtest.Psql(t, database, "drop owned by "+prefix+role+" cascade; drop role "+prefix+role) })
	}
	dbtest.Psql(t, database, "grant select, insert, update, delete on copies to "+prefix+"server")
	config := testkit.WriteFile(t, "outfeed.yaml", `
track: [{ type: tenant, table: tenants, columns: [id, name] }]
sources: [{ id: ingest, kind: grpc, config: { bind: "127.0.0.1:0" } }]
sinks: [{ id: copy, kind: mirror, from: { types: [tenant] }, config: { table: copies } }]`)
	migrate := []string{"migrate", "--config", config, "--triggers", "--db", as("owner")}
	grants := m.block("docs/security.md", 2, "outfeed_", prefix)
	appending, listing, _ := strings.Cut(m.block("docs/embedding.md", 1), "\n\n")
	db := dbtest.Open(t, database)
	var want []string
	write := func(id, addr string) {
		t.Helper()
		dbtest.Exec(t, db, "insert into tenants (id, name) values ("+id+", 'Acme')")
		dbtest.Psql(t, as("writer"), appending)
		want = append(want, "tenant "+id+" created", "order 42 paid")
		var got []string
		for _, e := range replayAll(t, addr) {
			got = append(got, e.String())
		}
		equal(t, "the events", got, want)
		testkit.Eventually(t, "the mirror to have tenant "+id, func() bool { return count(t, db, "copies where id = "+id) == 1 })
	}

	run(t, testkit.ReleasedCommand(t, migrate...))
	dbtest.Psql(t, as("owner"), grants)
	old := serveReleased(t, "--config", config, "--db", as("server"))
	testkit.Eventually(t, "the backfill", func() bool { return count(t, db, "outfeed.tracks where backfill = 'running'") == 0 })
	write("1", old.addr)
	run(t, testkit.Command(t, migrate...))
	write("2", old.addr) // before the grants are repeated
	dbtest.Psql(t, as("owner"), grants)
	current := serve(t, "--config", config, "--db", as("server"))
	equal(t, "the released replica's exit code", old.Stop(), 0)
	write("3", current.addr)

	equal(t, "the rows of events", strings.Count(dbtest.Psql(t, as("server"), listing), "\n"), len(want))
	equal(t, "the rejects", dbtest.Psql(t, as("server"), m.block("docs/source-grpc-pull.md", 1)), "")
	if log := current.Stderr(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "permission denied") {
		t.Errorf("the new replica has logged trouble:\n%s", log)
	}
}
