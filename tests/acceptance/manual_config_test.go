package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const tenantsTable = "create table tenants (id integer primary key, name text, url text, org_id text, deleted_at timestamp)"

func TestReleasedManualsYAML(t *testing.T) {
	t.Setenv("DATABASE_URL", dbtest.SQLitePath(t))
	for _, variable := range []string{"I18N_TOKEN", "OPERATOR_TOKEN", "INGEST_TOKEN"} {
		t.Setenv(variable, "a-long-secret-in-"+variable)
	}
	m := readManual(t, "yaml")
	m.leaveOut("docs/telemetry.md 1") // Prometheus's

	// These name servers that a test does not have, and validate connects to none.
	certificates := writeCertificates(t)
	for name, config := range map[string]string{
		"traces":    m.block("docs/configuration.md", 2),
		"projector": m.block("docs/eventuous.md", 1),
		"standby":   m.block("docs/scaling.md", 1),
		"TLS":       m.block("docs/security.md", 1),
	} {
		t.Run(name, func(t *testing.T) {
			validate := testkit.Command(t, "validate", "--config", testkit.WriteFile(t, "outfeed.yaml", config))
			validate.Dir = certificates
			run(t, validate)
		})
	}

	upstreamPath := dbtest.SQLitePath(t)
	dbtest.Exec(t, dbtest.Open(t, upstreamPath), "create table people (id integer primary key, name text, email text)", "insert into people values (1, 'Ada', null)")
	upstream := serve(t, "--db", upstreamPath, "--track", "people:type=user").addr
	var endpoint sinkkit.Endpoint
	endpointAddr, ingest := endpoint.Listen(t), testkit.FreeAddr(t)
	const firstEvent = "select entity_type || ' ' || entity_id || ' ' || event_type from outfeed_events order by 1 limit 1"

	for _, c := range []struct{ name, config, query, want string }{
		{"a whole file", m.block("docs/configuration.md", 1), firstEvent, "tenant 1 snapshot"},
		{
			"tracking, retention and tokens",
			m.block("docs/tracking.md", 1) + m.block("docs/retention.md", 1) +
				m.block("docs/security.md", 2, "/run/secrets/prometheus", testkit.WriteFile(t, "token", "a-long-secret-in-a-file")),
			firstEvent, "tenant 1 snapshot",
		},
		{"mirror", m.block("docs/mirror.md", 1, "127.0.0.1:7080", upstream), "select name from users", "Ada"},
		{"pull by id", m.block("docs/source-grpc-pull.md", 1, "127.0.0.1:7080", upstream), firstEvent, "user 1 snapshot"},
		{"pull by cursor", m.block("docs/source-grpc-pull.md", 2, "127.0.0.1:7080", upstream), firstEvent, "user 1 snapshot"},
		{"pull in partitions", m.block("docs/source-grpc-pull.md", 3, "127.0.0.1:7080", upstream), firstEvent, "health feed SERVING"},
	} {
		t.Run(c.name, func(t *testing.T) {
			db := dbtest.Open(t, serveConfig(t, c.config))
			testkit.Eventually(t, c.want, func() bool { return strings.Join(column(t, db, c.query), "") == c.want })
		})
	}

	t.Run("from a source to a sink", func(t *testing.T) {
		serveConfig(t, m.block("docs/source-grpc.md", 1, "127.0.0.1:50051", ingest)+
			m.block("docs/sinks.md", 1, "127.0.0.1:5001", endpointAddr, "rename: { created: V1.RoomBooked }\n", m.block("docs/sinks.md", 2)))
		publish := testkit.Command(t, "publish", "--addr", ingest, "--token", os.Getenv("INGEST_TOKEN"), "--stream", "booking", "--attr", "event_type=created")
		publish.Stdin = strings.NewReader("{}")
		run(t, publish)
		testkit.Eventually(t, "the endpoint to get the event", func() bool { return len(endpoint.Events()) > 0 })
		equal(t, "its type", endpoint.Events()[0].GetEventType(), "V1.RoomBooked")
	})
}

// serveConfig serves a new database with the manual's tables, and returns its path.
func serveConfig(t *testing.T, config string) string {
	path := dbtest.SQLitePath(t)
	dbtest.Exec(t, dbtest.Open(t, path), tenantsTable, "insert into tenants (id, org_id) values (1, 'acme')",
		"create table users (id bigint primary key, name text, email text)")
	serve(t, "--db", path, "--config", testkit.WriteFile(t, "outfeed.yaml", config))
	return path
}

// writeCertificates returns a folder with the files that the manual names.
func writeCertificates(t *testing.T) string {
	dir, ca := t.TempDir(), testkit.NewCA(t)
	cert, key := ca.Issue("127.0.0.1")
	for name, target := range map[string]string{
		"ca.pem": ca.File, "clients.pem": ca.File, "server.pem": cert, "server.key": key, "client.pem": cert, "client.key": key,
	} {
		must(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	return dir
}
