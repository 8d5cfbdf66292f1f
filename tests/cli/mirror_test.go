package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// serveUsers tracks users and notes, and returns the server's gRPC address.
func serveUsers(t *testing.T, source string) string {
	addr := testkit.FreeAddr(t)
	dbtest.Exec(t, dbtest.Open(t, source), createMirrored, fillMirrored(1, 4, "x"), `create table notes (id bigint primary key)`)
	testkit.Outfeed(t, "serve", "--config", configFile(t, fmt.Sprintf(`database: %q
grpc: { bind: %q }
http: { bind: %q }
track: [{ type: users, table: users, columns: [id, org, name], tenant: org }, { type: notes, table: notes, columns: [id] }]
`, source, addr, testkit.FreeAddr(t)))).WaitFor("msg=serving")
	return addr
}

func TestMirrorCommandKeepsACopyThatStatusAndVerifyKnow(t *testing.T) {
	t.Parallel()
	source, target := dbtest.PostgresURL(t), dbtest.PostgresURL(t)
	addr := serveUsers(t, source)
	app, local := dbtest.Open(t, source), dbtest.Open(t, target)
	runOutfeed(t, "verify", "--addr", addr, "--db", target).expect(t, 1, "no mirror has run")
	runOutfeed(t, "mirror", "--addr", addr, "--db", strings.Replace(target, "?", "_typo?", 1)).expect(t, 1, "does not exist")
	mirror := testkit.Outfeed(t, "mirror", "--addr", addr, "--db", target)
	mirror.WaitFor("the copy is consistent")
	dbtest.Exec(t, app, `update users set name = 'y' where id = 2`)
	testkit.Eventually(t, "the update", func() bool { return slices.Equal(mirroredRows(local, "users"), mirroredRows(app, "users")) })
	testkit.Eventually(t, "status to show the phase", func() bool {
		_, mirrors, _ := strings.Cut(runOutfeed(t, "status", "--db", source).stdout, "AS OF")
		return strings.Contains(mirrors, "consistent") && strings.Contains(mirrors, " ago")
	})

	runOutfeed(t, "verify", "--addr", addr, "--db", target).expect(t, 0, ": 4 rows compared, 0 differences")
	dbtest.Exec(t, local, `insert into notes values (7)`, `update users set name = 'z' where id = 1`)
	runOutfeed(t, "verify", "--addr", addr, "--db", target).expect(t, exitDiffers, ": extra notes 7\n", ": changed users 1: name\n")
	runOutfeed(t, "verify", "--addr", addr, "--db", target, "--repair", "--json").expect(t, 0, `"entity_type":"notes"`, "2 repaired")
	mirror.Stop()
	finished(mirror).expect(t, 0)
}

func TestMirrorOnceExportsATenant(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLitePath(t), dbtest.SQLitePath(t)
	addr := serveUsers(t, source)
	export := func(args ...string) outcome {
		return runOutfeed(t, append([]string{"mirror", "--addr", addr, "--db", target, "--once"}, args...)...)
	}
	export("--type", "user").expect(t, 1, `tracks no table as ["user"]`)
	runOutfeed(t, "mirror", "--addr", addr, "--db", dbtest.SQLitePath(t), "--once", "--tenant", "org").expect(t, 0, "no row of these tenants")
	export("--type", "users", "--tenant", "org1").expect(t, 0)
	dbtest.Exec(t, dbtest.Open(t, source), `delete from users where id = 1`, fillMirrored(5, 7, "y"))
	export("--type", "users", "--tenant", "org1").expect(t, 0)
	if got := mirroredRows(dbtest.Open(t, target), "users"); !slices.Equal(got, []string{"4 org1 x", "7 org1 y"}) {
		t.Errorf("the export has %q", got)
	}
	runOutfeed(t, "verify", "--addr", addr, "--db", target).expect(t, 0, "2 rows compared, 0 differences")
	runOutfeed(t, "status", "--db", source).expect(t, 0)
	runOutfeed(t, "mirror", "--addr", addr).expect(t, exitUsage, "--db")
}

func TestEachCopyHasANameOfItsOwnAndKeepsIt(t *testing.T) {
	t.Parallel()
	source, running, stopped := dbtest.SQLitePath(t), dbtest.SQLitePath(t), dbtest.SQLitePath(t)
	addr := serveUsers(t, source)
	testkit.Outfeed(t, "mirror", "--addr", addr, "--db", running).WaitFor("the copy is consistent")
	export := testkit.Outfeed(t, "mirror", "--addr", addr, "--db", running, "--once")
	shows := func(mirrors, consistent int) func() bool {
		return func() bool {
			_, phases, _ := strings.Cut(runOutfeed(t, "status", "--db", source).stdout, "AS OF")
			phases, _, _ = strings.Cut(phases, "\n\n")
			return strings.Count(phases, "\nmirror-") == mirrors && strings.Count(phases, " consistent ") == consistent
		}
	}
	other := testkit.Outfeed(t, "mirror", "--addr", addr, "--db", stopped)
	testkit.Eventually(t, "status to show both", shows(2, 2))
	other.Stop()
	testkit.Eventually(t, "status to show the one that has stopped", shows(2, 1))

	moved := dbtest.SQLitePath(t)
	dbtest.Exec(t, dbtest.Open(t, stopped), "vacuum into '"+moved+"'")
	testkit.Outfeed(t, "mirror", "--addr", addr, "--db", moved)
	testkit.Eventually(t, "the moved copy to go on", shows(2, 2))
	finished(export).expect(t, 1, "another process runs this mirror")
}

func TestAMirrorSinkWithoutATableCreatesThem(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLitePath(t), dbtest.PostgresURL(t)
	file := configFile(t, fmt.Sprintf(`database: %q
sinks: [{ id: copy, kind: mirror, from: { uri: "http://%s" } }]`, target, serveUsers(t, source)))
	startServe(t, "--config", file)
	testkit.Eventually(t, "the sink to be consistent", func() bool {
		return strings.Contains(runOutfeed(t, "status", "--config", file, "--json").stdout, `"consistent"`)
	})
	runOutfeed(t, "verify", "--config", file).expect(t, 0, "copy: 4 rows compared, 0 differences")
}

func TestTwoCommandsKeepASchemaEqualThroughMigrations(t *testing.T) {
	t.Parallel()
	source, target := dbtest.PostgresURL(t), dbtest.PostgresURL(t)
	app, local := dbtest.Open(t, source), dbtest.Open(t, target)
	dbtest.Exec(t, app, `create extension hstore`, `create type mood as enum ('calm')`, `create domain price as numeric(8, 2)`,
		`create table wards (id int generated always as identity primary key, head bigint, tags hstore)`,
		`create table staff (id bigint primary key, ward int references wards, mail text unique, mood mood, twice bigint generated always as (id * 2) stored)`,
		`alter table wards add foreign key (head) references staff`,
		`create table visits (n int primary key, fee price) partition by range (n)`, `create table visits_all partition of visits default`,
		`create table codes (code text not null unique)`,
		`insert into wards (tags) values ('k=>v')`, `insert into staff values (1, 1, 'a@x', 'calm')`, `update wards set head = 1`,
		`insert into visits values (1, 1.5)`, `insert into codes values ('a')`)
	addr := testkit.FreeAddr(t)
	listeners := configFile(t, fmt.Sprintf("grpc: { bind: %q }\nhttp: { bind: %q }\n", addr, testkit.FreeAddr(t)))
	testkit.Outfeed(t, "serve", "--db", source, "--track", "public.*", "--config", listeners)
	testkit.Outfeed(t, "mirror", "--addr", addr, "--db", target)
	equal := func(tables ...string) {
		t.Helper()
		for _, table := range tables {
			testkit.Eventually(t, "table "+table+" to be equal", func() bool {
				var got, want []string
				query := `select t::text from ` + table + ` t order by 1`
				return local.Raw(query).Scan(&got).Error == nil && app.Raw(query).Scan(&want).Error == nil && slices.Equal(got, want)
			})
		}
	}
	equal("wards", "staff", "visits", "codes")
	dbtest.Exec(t, app, `alter table staff add column born date default '2000-02-29', drop column mail`, `alter type mood rename value 'calm' to 'serene'`,
		`alter table wards rename column tags to labels`, `alter table visits alter column fee type text using fee || ' EUR'`,
		`alter table codes rename to tokens`, `create table rooms as select 1 as id, 'null'::jsonb as plan`, `alter table rooms add primary key (id)`)
	equal("wards", "staff", "visits", "tokens", "rooms")
	testkit.Eventually(t, "verify to agree", func() bool { return runOutfeed(t, "verify", "--addr", addr, "--db", target).code == 0 })
}
