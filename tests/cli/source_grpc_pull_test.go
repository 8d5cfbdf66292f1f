package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/tlsconf"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// pullExample returns the file of a documented pull source that calls addr.
func pullExample(t testing.TB, marker, addr string) string {
	return configFile(t, strings.ReplaceAll(sourceExample(t, "sources.md", marker), "127.0.0.1:7080", addr))
}

func eventNames(events []feed.Event) (names []string) {
	for _, e := range events {
		names = append(names, strings.TrimSpace(strings.Join([]string{e.EntityType, e.EntityID, e.Type, e.TenantID}, " ")))
	}
	return names
}

func TestACopyOfAnotherOutfeedIsExactAcrossKillsOfBothEnds(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"subscribeEvents", "FeedService/Subscribe"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			from, to, addr := dbtest.PostgresURL(t), dbtest.PostgresURL(t), testkit.FreeAddr(t)
			startUpstream := func() served { return startServe(t, "--db", from, "--grpc", addr) }
			startCopy := func() served { return startServe(t, "--db", to, "--config", pullExample(t, method, addr)) }
			copier := startCopy() // before there is anything to reflect on
			upstream := startUpstream()
			original, copied := feedReader(t, from), feedReader(t, to)

			db := dbtest.Open(t, from)
			producer := feedkit.Open(t, db, feed.Config{Attach: true})
			writing, stopWriting := context.WithCancel(t.Context())
			var writer sync.WaitGroup
			defer writer.Wait()
			defer stopWriting()
			writer.Go(func() {
				for n := 0; writing.Err() == nil; n++ {
					events := feedkit.Events(fmt.Sprint("type-", n%7), 3)
					events[1].TenantID, events[2].EntityID = "acme", fmt.Sprint(n)
					if err := producer.Append(db, events...); err != nil {
						t.Error(err)
					}
					time.Sleep(20 * time.Millisecond)
				}
			})
			waitForProgress := func() {
				t.Helper()
				before := len(copied())
				testkit.Eventually(t, "the copy to grow", func() bool {
					time.Sleep(100 * time.Millisecond)
					return len(copied()) > before+20
				})
			}

			waitForProgress()
			upstream.Kill()
			startUpstream()
			waitForProgress()
			copier.Kill()
			copier = startCopy()
			waitForProgress()

			standby := startCopy()
			copier.Signal(syscall.SIGSTOP)
			standby.WaitFor("msg=pulling")
			waitForProgress()
			copier.Signal(syscall.SIGCONT)
			copier.WaitFor("lost a lease")
			waitForProgress()

			stopWriting()
			writer.Wait()
			want := eventNames(original())
			testkit.Eventually(t, "the copy to catch up", func() bool { return len(copied()) >= len(want) })
			if got := eventNames(copied()); !slices.Equal(got, want) {
				t.Fatalf("the copy's %d events differ from the original's %d", len(got), len(want))
			}
		})
	}
}

func TestFollowingHealthFromTheDocumentedConfiguration(t *testing.T) {
	t.Parallel()
	server, states := grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(server, states)
	reflection.Register(server)
	database := dbtest.SQLitePath(t)
	startServe(t, "--db", database, "--config", pullExample(t, "Health/Watch", feedkit.Listen(t, server)))
	events := feedReader(t, database)
	testkit.Eventually(t, "both first states", func() bool { return len(events()) == 2 })
	states.SetServingStatus("outfeed.v1.FeedService", healthpb.HealthCheckResponse_NOT_SERVING)
	testkit.Eventually(t, "the change", func() bool { return len(events()) == 3 })
	got, want := eventNames(events()), []string{"health feed SERVICE_UNKNOWN", "health server SERVING", "health feed NOT_SERVING"}
	if slices.Sort(got[:2]); !slices.Equal(got, want) || string(events()[2].Payload) != `{"status":"NOT_SERVING"}` {
		t.Fatalf("got %q, the last with %s", got, events()[2].Payload)
	}
}

func TestAPullSourceThatDoesNotFitTheServerIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	upstream := startIngest(t, dbtest.SQLitePath(t), "")
	for keys, want := range map[string]string{
		`method: thadam.ingest.v1.Ingest/PublishStream`:                       "PublishStream is client-streaming; the methods of thadam.ingest.v1.Ingest that can be pulled are Publish",
		`method: thadam.Ingest/Publish`:                                       "ServerReflection, thadam.ingest.v1.Ingest",
		`method: thadam.ingest.v1.Ingest/Publish, request: {streams: orders}`: "stream, payload, content_type, attributes",
	} {
		file := configFile(t, `sources: [{id: up, kind: grpc_pull, config: {uri: "`+upstream.addr+`", `+keys+`}}]`)
		s := launchServe(t, "--config", file)
		s.WaitFor(want)
		// On a machine too busy to answer during the start, the source stops instead.
		if !strings.Contains(s.Stderr(), "msg=serving") {
			finished(s.Process).expect(t, 1, "source up")
		}
	}
}

func TestAPullSourceWithTLSAndHeadersShowsItsFailures(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	cert, key := ca.Issue()
	secure, err := tlsconf.Server{Cert: cert, Key: key}.Config(nil)
	feedkit.Must(t, err)
	answers := make(chan codes.Code)
	gate := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if md, _ := metadata.FromIncomingContext(ctx); fmt.Sprint(md["x-api-key"], md["authorization"]) != "[007] [Bearer abc]" {
			t.Errorf("the headers are %v", md)
		}
		select {
		case code := <-answers:
			if code != codes.OK {
				return nil, status.Error(code, "scripted")
			}
		case <-ctx.Done():
		}
		return next(ctx, request)
	}
	upstream := grpc.NewServer(grpc.Creds(credentials.NewTLS(secure)), grpc.UnaryInterceptor(gate))
	healthpb.RegisterHealthServer(upstream, health.NewServer())
	reflection.Register(upstream)

	database := dbtest.SQLitePath(t)
	s := startServe(t, "--config", configFile(t, fmt.Sprintf(`
database: %q
sources: [{id: up, kind: grpc_pull, config: {uri: "https://%s", ca: %q, token: abc, headers: {X-Api-Key: 007},
  method: grpc.health.v1.Health/Check, interval: 1ms, dedup_key: $}}]`, database, feedkit.Listen(t, upstream), ca.File)))

	for _, step := range []struct {
		answer    codes.Code
		state     connector.State
		lastError codes.Code
	}{
		{codes.Unavailable, connector.Retrying, codes.Unavailable},
		{codes.OK, connector.Running, codes.Unavailable},
		{codes.OK, connector.Running, codes.Unavailable},
		{codes.PermissionDenied, connector.Stopped, codes.PermissionDenied},
	} {
		select {
		case answers <- step.answer:
		case <-time.After(testkit.Patience):
			t.Fatal("the source made no call")
		}
		testkit.Eventually(t, "the source to be "+string(step.state), func() bool {
			var all connector.Status
			feedkit.Must(t, json.Unmarshal([]byte(s.text(t, "/v1/status")), &all))
			return all.Sources[0].State == step.state && strings.Contains(all.Sources[0].LastError, step.lastError.String())
		})
	}
	if events := feedReader(t, database)(); len(events) != 1 || !testkit.Ready(s.http) {
		t.Fatalf("two equal answers made %d events, and readiness is %v", len(events), testkit.Ready(s.http))
	}
}
