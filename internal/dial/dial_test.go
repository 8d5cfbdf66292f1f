package dial

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/outfeed/outfeed/internal/tlsconf"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) {
	silenceLimit = 300 * time.Millisecond
	goleak.VerifyTestMain(m)
}

// serve starts a server that answers with its address and the caller's authorization.
func serve(t *testing.T, options ...grpc.ServerOption) (*grpc.Server, string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := listener.Addr().String()
	server := grpc.NewServer(append(options, grpc.UnaryInterceptor(
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			_ = grpc.SetHeader(ctx, metadata.MD{"echo": append([]string{addr}, metadata.ValueFromIncomingContext(ctx, "authorization")...)})
			return next(ctx, req)
		}))...)
	healthpb.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener)
	t.Cleanup(server.Stop)
	return server, addr
}

func connect(t *testing.T, c Config) func(timeout time.Duration) (string, error) {
	t.Helper()
	conn, err := c.Dial(nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return func(timeout time.Duration) (string, error) {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		var header metadata.MD
		_, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{}, grpc.Header(&header))
		return strings.Join(header["echo"], " "), err
	}
}

func TestPlaintextTLSAndTokens(t *testing.T) {
	ca := testkit.NewCA(t)
	cert, key := ca.Issue("feed.test", "127.0.0.1")
	config, err := tlsconf.Server{Cert: cert, Key: key, ClientCA: ca.File}.Config(nil)
	if err != nil {
		t.Fatal(err)
	}
	_, plain := serve(t)
	_, secure := serve(t, grpc.Creds(credentials.NewTLS(config)))
	byName := strings.Replace(secure, "127.0.0.1", "localhost", 1)
	files := tlsconf.Client{CA: ca.File, Cert: cert, Key: key}
	named := files
	named.ServerName = "feed.test"

	for _, c := range []struct {
		config Config
		want   string // empty if the call must fail
	}{
		{Config{URI: URIs{plain}}, plain},
		{Config{URI: URIs{"http://" + plain + "/"}, Token: "s3"}, plain + " Bearer s3"},
		{Config{URI: URIs{"https://" + secure}, Token: "s3", Client: files}, secure + " Bearer s3"},
		{Config{URI: URIs{secure}, Client: files}, secure},
		{Config{URI: URIs{"https://" + byName}, Client: named}, secure},
		{Config{URI: URIs{"https://" + byName, "https://" + secure}, Client: files}, secure},
		{Config{URI: URIs{"https://" + byName}, Client: files}, ""},
		{Config{URI: URIs{"https://" + secure}}, ""},
		{Config{URI: URIs{"https://" + plain}}, ""},
		{Config{URI: URIs{secure}}, ""},
	} {
		if got, err := connect(t, c.config)(testkit.Patience); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%+v: got %q, %v; want %q", c.config, got, err, c.want)
		}
	}
}

func TestCallsFailOverBetweenReplicas(t *testing.T) {
	first, firstAddr := serve(t)
	_, secondAddr := serve(t)
	call := connect(t, Config{URI: URIs{testkit.FreeAddr(t), firstAddr, secondAddr}})
	reaches := func(addr string) func() bool {
		return func() bool { got, _ := call(testkit.Patience); return got == addr }
	}
	testkit.Eventually(t, "the first replica", reaches(firstAddr))
	first.Stop()
	testkit.Eventually(t, "the second replica", reaches(secondAddr))
}

func TestASilentSocketIsReplaced(t *testing.T) {
	_, addr := serve(t)
	proxy := testkit.NewProxy(t, addr)
	call := connect(t, Config{URI: URIs{proxy.Addr}})
	if _, err := call(testkit.Patience); err != nil {
		t.Fatal(err)
	}
	proxy.Blackhole()
	testkit.Eventually(t, "a retry to get through", func() bool {
		_, err := call(200 * time.Millisecond)
		return err == nil
	})
}

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, "uri: is required"},
		{Config{URI: URIs{"localhost"}}, "want HOST:PORT"},
		{Config{URI: URIs{"grpc://localhost:1"}}, "want HOST:PORT"},
		{Config{URI: URIs{"http://u:hunter2@localhost:1"}}, "want HOST:PORT"},
		{Config{URI: URIs{"http://localhost:1/feed"}}, "want HOST:PORT"},
		{Config{URI: URIs{"localhost:70700"}}, "port"},
		{Config{URI: URIs{"localhost:1", "https://localhost:2"}}, "mixes"},
		{Config{URI: URIs{"http://localhost:1"}, Client: tlsconf.Client{CA: "ca.pem"}}, "use https://"},
		{Config{URI: URIs{"localhost:1"}, Client: tlsconf.Client{Cert: "cert.pem"}}, "both cert and key"},
		{Config{URI: URIs{"localhost:1"}, Token: "hunter2\n"}, "printable"},
	} {
		if err := c.config.Validate(); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q", c.config, err, c.want)
		}
	}
}
