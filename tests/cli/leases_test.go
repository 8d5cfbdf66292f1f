package cli_test

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestAReadOnlyDefaultIsRefusedWhereALeaseIsNeeded(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	dbtest.Exec(t, dbtest.Open(t, url),
		`do $$ begin execute format('alter database %I set default_transaction_read_only = on', current_database()); end $$`)
	peer := `uri: "` + testkit.FreeAddr(t) + `"`
	for _, connector := range []string{
		`sinks: [{ id: out, kind: grpc, config: { ` + peer + ` } }]`,
		`sources: [{ id: in, kind: grpc_pull, config: { method: a/b, ` + peer + ` } }]`,
	} {
		server := testkit.Outfeed(t, "serve", "--db", url, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0",
			"--config", testkit.WriteFile(t, "outfeed.yaml", connector))
		if code := server.Wait(); code != 1 || !strings.Contains(server.Stderr(), "SET default_transaction_read_only = off") {
			t.Errorf("%s: exited with %d after %s", connector, code, server.Stderr())
		}
	}
}
