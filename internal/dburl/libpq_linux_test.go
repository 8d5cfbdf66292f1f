package dburl

import (
	"crypto/tls"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestLibpqParametersTakeEffect(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for query, want := range map[string]struct{ level, option, value int }{
		"keepalives=0":       {syscall.SOL_SOCKET, syscall.SO_KEEPALIVE, 0},
		"keepalives=1":       {syscall.SOL_SOCKET, syscall.SO_KEEPALIVE, 1},
		"keepalives_count=3": {syscall.IPPROTO_TCP, syscall.TCP_KEEPCNT, 3},
	} {
		config, err := pgconn.ParseConfig("postgres://127.0.0.1/app?sslmode=require&ssl_min_protocol_version=TLSv1.3&" + query)
		if err != nil {
			t.Fatal(err)
		}
		if err := applyLibpqOptions(config); err != nil || config.TLSConfig.MinVersion != tls.VersionTLS13 {
			t.Fatalf("%s: the least TLS version is %x, %v", query, config.TLSConfig.MinVersion, err)
		}
		conn, err := config.DialFunc(t.Context(), "tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		socket, err := conn.(*net.TCPConn).SyscallConn()
		if err != nil {
			t.Fatal(err)
		}
		got := -1
		_ = socket.Control(func(fd uintptr) { got, _ = syscall.GetsockoptInt(int(fd), want.level, want.option) })
		if got != want.value {
			t.Errorf("%s: the socket has %d", query, got)
		}
	}
}

func TestAnUnsupportedParameterIsNamed(t *testing.T) {
	for _, pair := range []string{"gssencmode=require", "sslcrl=hunter2", "oauth_client_secret=hunter2", "keepalives=hunter2", "ssl_max_protocol_version=hunter2"} {
		name, value, _ := strings.Cut(pair, "=")
		err := Check("postgres://127.0.0.1/app?sslmode=require&" + pair)
		if err == nil || !strings.Contains(err.Error(), "parameter "+name+" ") || strings.Contains(err.Error(), value) {
			t.Errorf("%s: %v", pair, err)
		}
	}
}
