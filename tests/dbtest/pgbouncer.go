package dbtest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/outfeed/outfeed/tests/testkit"
)

// PgBouncer starts PgBouncer in transaction mode in front of a database, and
// returns the URL that leads through it. Its few server connections take turns,
// so code that relies on a connection's state fails soon.
func PgBouncer(t testing.TB, postgresURL string) string {
	t.Helper()
	server, err := pgx.ParseConfig(postgresURL)
	if err != nil {
		t.Fatal(err)
	}
	upstream := fmt.Sprintf("host=%s port=%d user=%s", server.Host, server.Port, server.User)
	if server.Password != "" {
		upstream += " password='" + server.Password + "'"
	}
	addr := testkit.FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	ini := filepath.Join(scratch(t), "pgbouncer.ini")
	config := fmt.Sprintf(`[databases]
%s = %s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
log_connections = 0
log_disconnections = 0
`, server.Database, upstream, host, port)
	if err := os.WriteFile(ini, []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	testkit.Start(t, unprivileged(t, testkit.Program(t, "pgbouncer"), ini)).WaitFor("process up")

	u := parse(t, postgresURL)
	u.Host = addr
	return WithParam(t, u.String(), "sslmode", "disable")
}
