package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func load(t *testing.T, yaml string, kinds ...connector.Kind) *config.File {
	t.Helper()
	file, _, err := config.Load(testkit.WriteFile(t, "outfeed.yaml", yaml), kinds,
		config.Override{Key: "grpc.bind", Value: "127.0.0.1:0", Default: true},
		config.Override{Key: "http.bind", Value: "127.0.0.1:0", Default: true})
	feedkit.Must(t, err)
	return file
}

func logTo(w io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// serve runs a server in this process, on free ports, until the test ends.
func serve(t *testing.T, log io.Writer, yaml string, kinds ...connector.Kind) *Server {
	t.Helper()
	s, err := Start(t.Context(), load(t, yaml, kinds...), kinds, logTo(log))
	feedkit.Must(t, err)
	t.Cleanup(func() {
		if err := s.Wait(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func expectFree(t *testing.T, addrs ...string) {
	t.Helper()
	for _, addr := range addrs {
		listener, err := net.Listen("tcp", addr)
		feedkit.Must(t, err)
		feedkit.Must(t, listener.Close())
	}
}

func TestAStartThatFailsAtItsLastStepReleasesEverything(t *testing.T) {
	t.Parallel()
	released := false
	kind := connector.SourceKind[struct{}]{
		Name: "fussy",
		Prepare: func(_ context.Context, env connector.SourceEnv, _ struct{}) (connector.Task, func(), error) {
			if env.ID == "second" {
				return nil, nil, errors.New("not today")
			}
			return func(context.Context) error { return nil }, func() { released = true }, nil
		},
	}
	grpcAddr, httpAddr := testkit.FreeAddr(t), testkit.FreeAddr(t)
	file := load(t, fmt.Sprintf(`{ database: %q, grpc: { bind: %q }, http: { bind: %q },
		telemetry: { traces: { exporter: otlp_grpc, endpoint: "http://%s" } },
		sources: [{ id: first, kind: fussy }, { id: second, kind: fussy }] }`, dbtest.PostgresURL(t), grpcAddr, httpAddr, testkit.FreeAddr(t)), kind)
	_, err := Start(t.Context(), file, []connector.Kind{kind}, logTo(t.Output()))
	if err == nil || !strings.Contains(err.Error(), "source second: not today") || !released {
		t.Errorf("got %v; the first source is released: %t", err, released)
	}
	expectFree(t, grpcAddr, httpAddr)
}

func TestAStopWhileWaitingForTheDatabase(t *testing.T) {
	t.Parallel()
	proxy, database := dbtest.Proxy(t, dbtest.PostgresURL(t))
	proxy.Refuse(true)
	httpAddr := testkit.FreeAddr(t)
	file := load(t, fmt.Sprintf(`{ database: %q, http: { bind: %q } }`, database, httpAddr))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var log testkit.Buffer
	ended := make(chan error, 1)
	go func() {
		_, err := Start(ctx, file, nil, logTo(&log))
		ended <- err
	}()
	testkit.Eventually(t, "the wait", func() bool { return strings.Contains(log.String(), "waiting for the database") })
	stop()
	if err := <-ended; !errors.Is(err, ErrStopped) {
		t.Errorf("got %v", err)
	}
	expectFree(t, httpAddr)
}

func TestAStartLeavesAConnectionThatFallsSilent(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	feedkit.Open(t, db, feed.Config{})
	blocker := db.Begin()
	defer blocker.Rollback()
	dbtest.Exec(t, blocker, "lock table outfeed.migrations")
	proxy, database := dbtest.Proxy(t, url)
	httpAddr := testkit.FreeAddr(t)
	file := load(t, fmt.Sprintf(`{ database: %q, http: { bind: %q } }`, database, httpAddr))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if s, err := Start(t.Context(), file, nil, logTo(t.Output())); err == nil {
			_ = s.Wait() // other tests check how it stops
		}
	})
	testkit.Eventually(t, "its first query", func() (waiting bool) {
		feedkit.Must(t, db.Raw("select exists (select from pg_stat_activity where datname = current_database() and wait_event = 'relation')").Scan(&waiting).Error)
		return waiting
	})
	proxy.Blackhole()
	blocker.Rollback()
	testkit.Eventually(t, "the server to be ready", func() bool { return testkit.Ready(httpAddr) })
}

func TestAStartOutlivesACutAtAnyMoment(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	dbtest.Exec(t, dbtest.Open(t, url), "create table a (id int primary key)", "create table b (id int primary key)")
	proxy, database := dbtest.Proxy(t, url)
	file := load(t, fmt.Sprintf(`{ database: %q, track: [{ table: a, type: a, columns: [id] }, { table: b, type: b, columns: [id] }] }`, database))
	start := func(cutAfter time.Duration) time.Duration {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		began := time.Now()
		cut := time.AfterFunc(cutAfter, proxy.Cut)
		s, err := Start(ctx, file, nil, slog.New(slog.DiscardHandler))
		took := time.Since(began)
		cut.Stop()
		feedkit.Must(t, err)
		stop()
		feedkit.Must(t, s.Wait())
		return took
	}
	start(time.Hour)
	whole := start(time.Hour)
	const cuts = 25
	for i := range cuts {
		start(whole * time.Duration(i) / cuts)
	}
}

func TestAPartThatFailsStopsTheServer(t *testing.T) {
	t.Parallel()
	s, err := Start(t.Context(), load(t, fmt.Sprintf("database: %q", dbtest.SQLitePath(t))), nil, logTo(t.Output()))
	feedkit.Must(t, err)
	feedkit.Must(t, s.grpc.listener.Close())
	if err := s.Wait(); !errors.Is(err, net.ErrClosed) || !strings.HasPrefix(err.Error(), "gRPC: ") {
		t.Errorf("got %v", err)
	}
	if testkit.Ready(s.HTTPAddr()) {
		t.Error("HTTP still answers")
	}
}
