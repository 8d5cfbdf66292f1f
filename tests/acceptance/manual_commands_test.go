package acceptance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// terminal runs the manual's lines in bash, with the test's addresses in place of the default ones.
type terminal struct {
	t         *testing.T
	dir       string
	env       []string
	addresses *strings.Replacer
}

func (term *terminal) start(line string) *testkit.Process {
	cmd := exec.Command("bash", "-o", "pipefail", "-c", term.addresses.Replace(line))
	cmd.Dir = term.dir
	cmd.Env = slices.Concat(testkit.Command(term.t).Env, term.env)
	return testkit.Start(term.t, cmd)
}

// expect runs a line that must succeed and print a text, on stdout or stderr.
func (term *terminal) expect(line, want string) {
	term.t.Helper()
	p := term.start(line)
	code := p.Wait()
	printed := p.Stdout() + p.Stderr()
	if code != 0 || !strings.Contains(printed, want) {
		term.t.Fatalf("%s\nexited with %d, and printed %.2000s\nwant %s", line, code, printed, want)
	}
}

// await runs a line that does not end by itself, until it has printed a text.
func (term *terminal) await(line, want string) *testkit.Process {
	term.t.Helper()
	p := term.start("exec " + line)
	p.WaitFor(want)
	return p
}

// lines returns a block's commands, of which the test must know the number.
func lines(t *testing.T, block string, n int) (commands []string) {
	t.Helper()
	for line := range strings.Lines(block) {
		command, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ ")
		if prompted || !strings.HasPrefix(block, "$ ") {
			commands = append(commands, command)
		}
	}
	equal(t, "the number of commands in "+block, len(commands), n)
	return commands
}

func TestReleasedManualsCommands(t *testing.T) {
	t.Parallel()
	sh, console := readManual(t, "sh"), readManual(t, "console")
	// These build or run what is in the release's own checkout, or set up another program.
	sh.leaveOut("README.md 1", "docs/examples.md 1", "docs/examples.md 2", "docs/examples.md 3", "docs/examples.md 4",
		"docs/install.md 1", "docs/install.md 2", "docs/install.md 3", "docs/install.md 4", "docs/languages.md 1", "docs/languages.md 2",
		"docs/performance.md 1", "docs/sinks.md 1", "docs/sinks.md 2")
	console.leaveOut("docs/examples.md 1", "docs/configuration.md 1")

	const token = "a-long-secret-for-everything"
	database, consumerDB := dbtest.PostgresURL(t), dbtest.SQLitePath(t)
	addr, httpAddr, ingest := testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)
	term := &terminal{t: t, dir: t.TempDir()}
	term.addresses = strings.NewReplacer("127.0.0.1:7070", addr, "127.0.0.1:7071", httpAddr, "outfeed publish", "outfeed publish --addr "+ingest,
		"postgres://localhost/app", `"$DATABASE_URL"`, "postgres://outfeed_owner@localhost/app", `"$DATABASE_URL"`)
	bin := filepath.Join(term.dir, "bin")
	must(t, os.Mkdir(bin, 0o755))
	for name, path := range map[string]string{
		"outfeed": testkit.Binary(t), "grpcurl": testkit.Program(t, "grpcurl"), "curl": testkit.Program(t, "curl"), "psql": dbtest.ToolPath(t, "psql"),
	} {
		must(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	term.env = []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "no_proxy=127.0.0.1", "DATABASE_URL=" + database, "CONSUMER_DB=" + consumerDB,
		"OUTFEED_GRPC=" + addr, "OUTFEED_HTTP=" + httpAddr, "OUTFEED_ADDR=" + addr, "TOKEN=" + token, "ADMIN_TOKEN=" + token, "INGEST_TOKEN=" + token,
	}
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, tenantsTable, "insert into tenants (id, name) values (1, 'Acme')",
		"create table people (id integer primary key, name text)", "insert into people values (42, 'Ada')", "create table users (id integer primary key, name text)",
		"create schema billing", "create table billing.orders (id integer primary key, total integer, org_id text)")

	server := term.await(lines(t, sh.block("README.md", 2), 1)[0], "finished a backfill")
	server.WaitFor("msg=serving")
	readme := lines(t, sh.block("README.md", 3), 3)
	term.expect(readme[0], "UPDATE 1")
	term.expect(readme[1], "Acme Ltd")
	term.await(readme[2], `"updated"`).Kill()
	probes := lines(t, sh.block("docs/cli.md", 2), 2)
	term.expect(probes[0], "outfeed.v1.FeedService")
	term.expect(probes[1], `"SERVING"`)
	server.Stop()
	serves := lines(t, sh.block("docs/cli.md", 1), 3)
	term.await(serves[1], "msg=serving").Stop()
	server = term.await(serves[2], "msg=serving")

	dbtest.Exec(t, db, "insert into billing.orders values (42, 12, 'acme')", "select outfeed.append('meter', n::text, 'read') from generate_series(1, 2000) n")
	history := lines(t, sh.block("docs/consuming.md", 3), 3)
	tail := term.start("exec " + history[0])
	testkit.Eventually(t, "tail to print a state", func() bool {
		dbtest.Exec(t, db, "update billing.orders set total = total + 1")
		return strings.Contains(tail.Stdout(), `"total"`)
	})
	tail.Kill()
	term.expect(history[1], "created")
	term.expect(history[2]+"\nwc -l events.jsonl", "1000 events.jsonl")
	term.await(lines(t, console.block("docs/http.md", 2), 1)[0], `data: {"id":7,`).Kill()

	rejectEvent(t, addr, consumerDB, "billing", 1042)
	rejectEvent(t, addr, consumerDB, "old-export", 1)
	letters := lines(t, sh.block("docs/consuming.md", 2), 3)
	term.expect(letters[0], "1042")
	term.expect(letters[1], "")
	equal(t, "the letters to retry", count(t, dbtest.Open(t, consumerDB), "outfeed_dead_letters where retry"), 1)
	term.expect(letters[2], "")
	equal(t, "the letters left", column(t, dbtest.Open(t, consumerDB), "select consumer from outfeed_dead_letters"), []string{"old-export"})
	checkpoints := lines(t, sh.block("docs/consuming.md", 1), 2)
	term.expect(checkpoints[1], "")
	term.expect(checkpoints[0], "1042")
	server.Stop()

	var endpoint sinkkit.Endpoint
	endpoint.SetPosition(2000)
	must(t, os.WriteFile(filepath.Join(term.dir, "outfeed.yaml"), []byte(`
database: ${env:DATABASE_URL}
tokens: [{ name: operator, token: "${env:TOKEN}", admin: true }]
track: [{ type: tenant, table: tenants, columns: [id, name] }, { type: user, table: people, columns: [id, name], history: true }]
retention: [{ type: meter, delete_after: 720h }]
sources: [{ id: ingest, kind: grpc, config: { bind: "`+ingest+`", bearer_token: "${env:INGEST_TOKEN}" } }]
sinks:
  - { id: billing, kind: grpc, from: { types: [meter] }, config: { uri: "http://`+endpoint.Listen(t)+`" } }
  - { id: local-users, kind: mirror, from: { types: [user] }, config: { table: users } }`), 0o600))
	term.expect(lines(t, sh.block("docs/security.md", 1), 1)[0], "")
	term.await(serves[0], "msg=serving")
	term.expect(lines(t, console.block("docs/http.md", 1), 1)[0], `"entity_type":"order"`)
	term.expect(lines(t, sh.block("docs/source-grpc.md", 1), 1)[0], "published 1, refused 0")
	testkit.Eventually(t, "the mirror", func() bool { return count(t, db, "users") == 1 })
	for _, line := range lines(t, console.block("docs/mirror.md", 1), 2) {
		term.expect(line, "local-users: 1 rows compared, 0 differences")
	}

	sinks := lines(t, sh.block("docs/operations.md", 1), 2)
	delivers := func(id int64, times int) {
		t.Helper()
		testkit.Eventually(t, fmt.Sprint("delivery ", times, " of event ", id), func() bool {
			n := 0
			for _, e := range endpoint.Events() {
				if e.GetPosition() == id {
					n++
				}
			}
			return n >= times
		})
	}
	term.expect(sinks[0], "")
	delivers(2000, 1)
	term.expect(lines(t, sh.block("docs/dashboard.md", 1), 1)[0], "")
	delivers(2000, 2)
	term.expect(sinks[1], "")
	delivers(500, 1)

	term.expect(lines(t, sh.block("docs/status.md", 2), 1)[0], "")
	statuses := lines(t, sh.block("docs/status.md", 1, " | jq '.consumers[] | {name, state, lag}'", ""), 2)
	const warns = " || test $? = 3" // a warning is an answer too
	term.expect(statuses[0]+warns, "local-users")
	term.expect(statuses[1]+warns, `"lag"`)
	for _, line := range lines(t, sh.block("docs/tracking.md", 1), 2) {
		term.expect(line, "tenant")
	}
	for _, line := range lines(t, sh.block("docs/retention.md", 1), 2) {
		term.expect(line, "meter")
	}
	dbtest.Exec(t, db, `select outfeed.append('invoice', '1', 'sent', 'acme', '{"to": "Ada"}')`)
	for _, line := range lines(t, sh.block("docs/retention.md", 2), 2) {
		term.expect(line, "")
	}
	equal(t, "the payloads left", count(t, db, "outfeed.events where entity_type in ('user', 'invoice') and payload is not null"), 0)
}

// rejectEvent runs a consumer that makes a dead letter of one event, and stops.
func rejectEvent(t *testing.T, addr, database, name string, id int64) {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	config := consumer.Config{Name: name, DeadLetterAfter: 1, Logger: slog.New(slog.DiscardHandler), Observe: func(s consumer.Status) {
		if s.Checkpoint > id && s.Checkpoint == s.Head {
			cancel()
		}
	}}
	must(t, consumer.Run(ctx, dialFeed(t, addr), config, gormsink.New(dbtest.Open(t, database), func(_ *gorm.DB, e consumer.Event) error {
		if e.ID == id {
			return errors.New("rejected")
		}
		return nil
	})))
}
