package cli_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/tlsconf"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var paidOrder = feed.Event{EntityType: "order", EntityID: "42", Type: "paid", TenantID: "acme", Payload: []byte(`{"total":9007199254740993,"note":"\u001b[2J` + "\u009b\u202e" + `"}`)}

func TestServeAnswersGrpcurlAndGet(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		s := startServe(t, "--db", database, "--config", configFile(t, "grpc: { service_aliases: [EventService, acme.v2.Events] }"))
		appendEvents(t, database, paidOrder, feed.Event{EntityType: "order", EntityID: "43", Type: "seen"})

		grpcurl(t, "-plaintext", s.grpc, "list").expect(t, 0, "outfeed.v1.FeedService", "acme.v2.Events")
		grpcurl(t, "-plaintext", s.grpc, "describe").expect(t, 0, "service Events")
		for _, service := range []string{"outfeed.v1.EventService", "EventService", "acme.v2.Events"} {
			grpcurl(t, "-plaintext", "-d", `{"id": 1}`, s.grpc, service+"/getEvent").expect(t, 0, `"tenantId": "acme"`)
			grpcurl(t, "-plaintext", "-d", `{"service": "`+service+`"}`, s.grpc, "grpc.health.v1.Health/Check").expect(t, 0, `"SERVING"`)
		}

		runOutfeed(t, "get", "1", "--addr", s.grpc).expect(t, 0, `"total": 9007199254740993`, `\u001b[2J\u009b\u202e`)
		runOutfeed(t, "get", "2", "--addr", testkit.FreeAddr(t)+","+s.grpc).expect(t, exitNoState, "NO_STATE")
		runOutfeed(t, "get", "3", "--addr", s.grpc).expect(t, exitNoState, "EVENT_NOT_FOUND")
		if code := s.Stop(); code != 0 || s.Stdout() != "" {
			t.Errorf("exit code %d, stdout %q", code, s.Stdout())
		}
		runOutfeed(t, "get", "1", "--addr", s.grpc).expect(t, exitFailure, "check that the server runs")
	})
}

func TestStopEndsEveryStreamWithUnavailable(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	s := startServe(t, "--db", database)
	const backlog = 20_000 // far more than the stalled client's window holds
	appendEvents(t, database, feedkit.Events("order", backlog)...)
	stalled := subscribeAll(t, feedkit.Dial(t, s.grpc, grpc.WithInitialWindowSize(1<<16)))
	conn := feedkit.Dial(t, s.grpc)
	caughtUp := subscribeAll(t, conn)
	for range backlog {
		_, err := caughtUp.Recv()
		feedkit.Must(t, err)
	}
	watch, err := healthpb.NewHealthClient(conn).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	feedkit.Must(t, err)
	_, err = watch.Recv()
	feedkit.Must(t, err)

	if code := s.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if _, err := caughtUp.Recv(); status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "shutting down") {
		t.Errorf("the idle stream ended with %v", err)
	}
	for err = nil; err == nil; {
		_, err = stalled.Recv()
	}
	if status.Code(err) != codes.Unavailable {
		t.Errorf("the stalled stream ended with %v", err)
	}
	if last, err := watch.Recv(); last.GetStatus() != healthpb.HealthCheckResponse_NOT_SERVING {
		t.Errorf("health's last word was %v, %v", last, err)
	}
}

func TestServeRidesOutItsDatabase(t *testing.T) {
	t.Parallel()
	postgres := dbtest.StartServer(t)
	database := strings.Replace(postgres.NewDatabase(), "postgres@", "postgres:hunter2@", 1)
	postgres.Stop()

	impatient := launchServe(t, "--db", database)
	impatient.WaitFor("waiting for the database")
	if code := impatient.Stop(); code != 0 {
		t.Errorf("stopped while waiting: exit code %d", code)
	}

	s := launchServe(t, "--db", database)
	s.WaitFor("waiting for the database")
	conn := feedkit.Dial(t, s.grpc)
	expectReady := func(code int, health healthpb.HealthCheckResponse_ServingStatus) {
		t.Helper()
		testkit.Eventually(t, fmt.Sprint("/readyz to answer ", code), func() bool { return s.status("/readyz") == code })
		testkit.Eventually(t, "health to be "+health.String(), func() bool {
			response, _ := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{})
			return response.GetStatus() == health
		})
		if got := s.status("/healthz"); got != http.StatusOK {
			t.Errorf("/healthz answered %d", got)
		}
	}
	expectReady(http.StatusServiceUnavailable, healthpb.HealthCheckResponse_UNKNOWN)
	postgres.Start()
	expectReady(http.StatusOK, healthpb.HealthCheckResponse_SERVING)
	appendEvents(t, database, paidOrder)
	postgres.Kill()
	expectReady(http.StatusServiceUnavailable, healthpb.HealthCheckResponse_NOT_SERVING)
	postgres.Start()
	expectReady(http.StatusOK, healthpb.HealthCheckResponse_SERVING)
	appendEvents(t, database, paidOrder)

	stream := subscribeAll(t, conn)
	var last int64
	for range 2 {
		event, err := stream.Recv()
		if event.GetId() <= last {
			t.Fatalf("got %v, %v", event, err)
		}
		last = event.GetId()
	}
	if s.Stop() != 0 || strings.Contains(s.Stderr(), "hunter2") {
		t.Error("the server failed, or logged the password")
	}
}

func TestServeRefusesAtOnceWhatWaitingCannotCure(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	feedkit.Must(t, err)
	defer taken.Close()
	for want, args := range map[string][]string{
		"does not exist":                     {"--db", strings.Replace(database, "outfeed_test_", "missing_", 1)},
		"mysql:// is not supported":          {"--db", "mysql://u:hunter2@127.0.0.1/app"},
		"not a database":                     {"--db", testkit.WriteFile(t, "notes.txt", strings.Repeat("notes\n", 100))},
		"another address with --grpc":        {"--grpc", taken.Addr().String()},
		"another address with --http":        {"--http", taken.Addr().String()},
		"--grpc: grpc.bind: anyone":          {"--grpc", "0.0.0.0:0"},
		"grpc.tls: cert and key: open c.pem": {"--config", configFile(t, "grpc: { tls: { cert: c.pem, key: k.pem } }")},
	} {
		if got := finished(launchServe(t, args...).Process).expect(t, exitFailure, want); strings.Contains(got.stderr, "hunter2") {
			t.Errorf("the password is shown: %s", got.stderr)
		}
	}
}

func TestServeWithMutualTLSAndTokens(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	cert, key := ca.Issue()
	database := dbtest.SQLitePath(t)
	s := startServe(t, "--db", database, "--log-level", "debug", "--config", configFile(t, fmt.Sprintf(`
grpc: { tls: &tls { cert: %s, key: %s, client_ca: %s } }
http: { tls: *tls }
tokens:
  - { name: acme, token: "${file:%s}", tenants: [acme] }
  - { name: other, token: hunter3, tenants: [other] }
`, cert, key, ca.File, testkit.WriteFile(t, "token", "hunter2\n"))))
	appendEvents(t, database, paidOrder)

	get := func(args ...string) outcome {
		return runOutfeed(t, append([]string{"get", "1", "--addr", "https://" + s.grpc, "--ca", ca.File}, args...)...)
	}
	get("--cert", cert, "--key", key, "--token", "hunter2").expect(t, 0, "total")
	get("--cert", cert, "--key", key, "--token", "hunter3").expect(t, exitNoState, "EVENT_NOT_FOUND")
	get("--cert", cert, "--key", key).expect(t, exitFailure, "Unauthenticated", "--token")
	get("--token", "hunter2").expect(t, exitFailure, "Unavailable")

	for want, files := range map[int]tlsconf.Client{http.StatusOK: {CA: ca.File, Cert: cert, Key: key}, 0: {CA: ca.File}} {
		config, err := files.Config("127.0.0.1", nil)
		feedkit.Must(t, err)
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		if got := httpStatus(client, "https://"+s.http+"/readyz"); got != want {
			t.Errorf("/readyz answered %d, want %d", got, want)
		}
	}
	if s.Stop() != 0 || strings.Contains(s.Stderr(), "hunter") {
		t.Error("the server failed, or logged a token")
	}
}
