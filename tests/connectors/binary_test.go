package connectors

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/tlsconf"
	"github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestARemoteFeedToEndpointsWithTLSAndAuthorization(t *testing.T) {
	ca := testkit.NewCA(t)
	cert, key := ca.Issue()
	secure, err := tlsconf.Server{Cert: cert, Key: key}.Config(nil)
	feedkit.Must(t, err)
	listen := func(e *sinkkit.Endpoint, want string) string {
		return e.Listen(t, grpc.Creds(credentials.NewTLS(secure)), grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if !slices.Equal(metadata.ValueFromIncomingContext(ctx, "authorization"), []string{want}) {
				return nil, status.Error(codes.Unauthenticated, "who is it?")
			}
			return next(ctx, request)
		}))
	}
	remote := newProducer(t, dbtest.SQLitePath(t))
	remote.add(feedkit.Events("room", 2)...)
	remote.add(feedkit.Events("guest", 1)...)
	from := remote.serve("tokens: [{ name: sinks, token: for-the-feed }]")

	var bearer, basic sinkkit.Endpoint
	newProducer(t, dbtest.SQLitePath(t)).serve(`sinks:
  - { id: a, kind: grpc, from: { uri: %q, token: for-the-feed }, config: { uri: "https://%s", ca: %q, token: secret } }
  - { id: b, kind: grpc, from: { uri: %[1]q, token: for-the-feed, types: [guest] }, config: { uri: "https://%[4]s", ca: %[3]q, authorization: Basic YTpi } }`,
		from.grpc, listen(&bearer, "Bearer secret"), ca.File, listen(&basic, "Basic YTpi"))
	testkit.Eventually(t, "both checkpoints", func() bool { return bearer.Position() == 3 && basic.Position() == 3 })
	if len(bearer.Events()) != 3 || len(basic.Events()) != 1 {
		t.Errorf("got %v and %v", bearer.Events(), basic.Events())
	}
}

func TestFailingSinksAreReportedAndAffectNothingElse(t *testing.T) {
	sidecar := sinkkit.Sidecar(func(_ context.Context, r *projection.ProjectionRequest) ([]*projection.ProjectionResponse, error) {
		return sinkkit.Answer(r.GetEventId(), &projection.Execute{Sql: "delete from nowhere"}), nil
	}).Listen(t)
	var healthy, ahead sinkkit.Endpoint
	ahead.SetPosition(3)
	p := newProducer(t, dbtest.SQLitePath(t))
	p.add(feedkit.Events("room", 1)...)
	gone := testkit.NewProxy(t, sidecar)
	gone.Refuse(true)
	r := p.serve(`sinks:
  - { id: healthy, kind: grpc, config: { uri: %q } }
  - { id: ahead, kind: grpc, config: { uri: %q } }
  - { id: bad-sql, kind: projector, config: { uri: %q, target: %q } }
  - { id: no-folder, kind: projector, config: { uri: %[3]q, target: missing/app.db } }
  - { id: no-endpoint, kind: grpc, config: { uri: %[5]q } }
  - { id: no-nats, kind: nats, config: { uri: "nats://%[5]s", subject: events } }
  - { id: no-mongo, kind: projector, config: { uri: %[3]q, target: "mongodb://app:hunter2@%[5]s/app?serverSelectionTimeoutMS=100", collection: c } }
  - { id: no-sqlserver, kind: projector, config: { uri: %[3]q, target: "sqlserver://app:hunter2@%[5]s?database=app" } }`,
		healthy.Listen(t), ahead.Listen(t), sidecar, dbtest.PostgresURL(t), gone.Addr)
	for id, cause := range map[string]string{
		"ahead": "resuming after id 3.*head", "bad-sql": `event 1 .*nowhere\\" does not exist`, "no-folder": "no such file", "no-endpoint": "GetCheckpoint.*Unavailable",
		"no-nats": "connecting to NATS", "no-mongo": "server selection", "no-sqlserver": "creating outfeed_checkpoints",
	} {
		line := regexp.MustCompile("level=ERROR.* sink=" + id + " .*" + cause)
		testkit.Eventually(t, line.String(), func() bool { return line.MatchString(r.Stderr()) })
	}

	// That the head has passed its checkpoint is no reason for a stopped sink to skip to there.
	p.add(feedkit.Events("room", 4)...)
	testkit.Eventually(t, "the healthy sink", func() bool { return healthy.Position() == 5 })
	ahead.SetPosition(0)
	testkit.Eventually(t, "the reset sink", func() bool { return ahead.Position() == 5 })
	if len(ahead.Events()) != 5 || !testkit.Ready(r.http) || r.Stop() != 0 || strings.Contains(r.Stderr(), "hunter2") {
		t.Errorf("the reset sink got %d events; or the server was not ready, stopped badly or logged a password", len(ahead.Events()))
	}
}

func TestMistakesInASinksConfig(t *testing.T) {
	const sidecar = "kind: projector, config: { uri: 'http://127.0.0.1:9091', "
	mistakes := [][2]string{
		{"kind: grpc", "uri: is required"},
		{"kind: grpc, config: { uri: '127.0.0.1:1', concurrency_limit: 0 }", "concurrency_limit: want 1 to 1024"},
		{"kind: grpc, config: { uri: '127.0.0.1:1', concurrencyLimit: 2 }", "concurrencyLimit: unknown key"},
		{"kind: grpc, config: { uri: '127.0.0.1:1', batch_size: 5000 }", "batch_size: want 1 to 4096"},
		{"kind: grpc, config: { uri: '127.0.0.1:1', token: hunter2, authorization: Basic hunter2 }", "authorization: set it or token"},
		{`kind: grpc, config: { uri: '127.0.0.1:1', authorization: "Basic hunter2\n" }`, "authorization: may hold only"},
		{sidecar + "timeout: 1s }", "target: is required"},
		{sidecar + "target: 'mysql://app:hunter2@127.0.0.1/app' }", "target: want a postgres://, sqlserver://"},
		{sidecar + "target: 'Server=db;Password=hunter2' }", "target: key=value"},
		{sidecar + "target: 'mongodb://app:hunter2@127.0.0.1', collection: c }", "target: want mongodb://"},
		{sidecar + "target: 'mongodb://app:hunter2/@127.0.0.1/app', collection: c }", "target: want mongodb://"},
		{sidecar + "target: 'mongodb://127.0.0.1/app' }", "collection: is required"},
		{sidecar + "target: 'mongodb://127.0.0.1/app', collection: outfeed_checkpoints }", "collection: cannot be"},
		{sidecar + "target: app.db, collection: c }", "collection: is only for"},
		{sidecar + "target: 'sqlserver://app:hunter2@127.0.0.1:port' }", "target: want sqlserver://"},
		{"kind: nats, config: { uri: 'http://app:hunter2@127.0.0.1', subject: events }", "uri: want nats://"},
		{"kind: nats, config: { uri: 'nats://127.0.0.1', subject: events, ca: ca.pem }", "uri: nats:// is plaintext"},
		{"kind: nats, config: { uri: 'nats://127.0.0.1', subject: 'events.>' }", "subject: want a prefix"},
		{"kind: nats, config: { subject: events }", "uri: is required"},
	}
	file := "sinks:\n"
	for i, mistake := range mistakes {
		file += fmt.Sprintf("  - { id: s%d, %s }\n", i, mistake[0])
	}
	file += "  - { id: fine, " + sidecar + "target: 'mongodb://127.0.0.1:1,127.0.0.1:2/app?replicaSet=a', collection: c } }\n"
	p := testkit.Outfeed(t, "validate", "--config", testkit.WriteFile(t, "outfeed.yaml", file))
	code := p.Wait()
	output := p.Stdout() + p.Stderr()
	for i, mistake := range mistakes {
		if want := fmt.Sprintf(":%d: sinks[%d].config.%s", i+2, i, mistake[1]); !strings.Contains(output, want) {
			t.Errorf("no %q", want)
		}
	}
	if t.Failed() || code == 0 || strings.Contains(output, "hunter2") || strings.Count(output, "sinks[") != len(mistakes) {
		t.Errorf("exit code %d:\n%s", code, output)
	}
}

func TestTheExampleEndpoint(t *testing.T) {
	t.Parallel()
	dir, program, addr, checkpoints := filepath.Join(testkit.Root(), "examples", "sink-endpoint"), filepath.Join(t.TempDir(), "endpoint"), testkit.FreeAddr(t), t.TempDir()
	build := exec.Command("go", "build", "-trimpath", "-o", program, dir) // as a release is built, so that nothing is compiled twice
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	config, err := os.ReadFile(filepath.Join(dir, "outfeed.yaml"))
	feedkit.Must(t, err)
	p := newProducer(t, dbtest.SQLitePath(t))
	for id := 1; id <= 2; id++ { // The second time, both sides resume.
		p.add(feed.Event{EntityType: "booking", EntityID: "a", Type: "created", Payload: []byte(`{"room": 7}`)})
		endpoint := testkit.Start(t, exec.Command(program, "-addr", addr, "-dir", checkpoints))
		r := p.serve("%s", strings.ReplaceAll(string(config), "127.0.0.1:5001", addr))
		testkit.Eventually(t, "the checkpoint", func() bool {
			stored, _ := os.ReadFile(filepath.Join(checkpoints, "printer.checkpoint"))
			return string(stored) == fmt.Sprint(id)
		})
		r.Stop()
		endpoint.Kill()
		if want := fmt.Sprintf("%d \"V1.RoomBooked\" \"booking-a\" {\"room\":7}\n", id); endpoint.Stdout() != want {
			t.Errorf("it printed %q, want %q", endpoint.Stdout(), want)
		}
	}
}

func TestASinkLinksNoOtherSinksDriver(t *testing.T) {
	drivers := map[string]string{"projector/mongotarget": "mongo-driver", "projector/mssqltarget": "go-mssqldb", "natssink": "nats-io", "kafkasink": "franz-go", "": "modernc.org/sqlite"}
	for _, name := range []string{"grpcsink", "kafkasink", "webhooksink", ".", "../feed", "../api", "../consumer", "natssink", "projector", "projector/sqltarget", "projector/mssqltarget", "projector/mongotarget"} {
		linked, err := exec.Command("go", "list", "-deps", "../../connector/"+name).Output()
		feedkit.Must(t, err)
		for owner, driver := range drivers {
			if strings.Contains(string(linked), driver) != (owner == name) {
				t.Errorf("%s and %s: only %q should link it", name, driver, owner)
			}
		}
	}
}
