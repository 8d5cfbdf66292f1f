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
	mirror := testkit.Outfeed(t, "mirror", "--addr", addr, "--db", target)
	mirror.WaitFor("the copy is consistent")
	dbtest.Exec(t, app, `update users set name = 'y' where id = 2`)
	testkit.Eventually(t, "the update", func() bool { return slices.Equal(mirroredRows(local, "users"), mirroredRows(app, "users")) })
	testkit.Eventually(t, "status to show the phase", func() bool {
		_, mirrors, _ := strings.Cut(runOutfeed(t, "status", "--db", source).stdout, "AS OF")
		return strings.Contains(mirrors, "consistent") && strings.Contains(mirrors, " ago")
	})

	runOutfeed(t, "verify", "--addr", addr, "--db", target).expect(t, 0, "mirror: 4 rows compared, 0 differences")
	dbtest.Exec(t, local, `insert into notes values (7)`, `update users set name = 'z' where id = 1`)
	runOutfeed(t, "verify", "--addr", addr, "--db", target).expect(t, exitDiffers, "mirror: extra notes 7\n", "mirror: changed users 1: name\n")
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
