package ingest

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// connect opens a socket, and greets the server as an HTTP/2 client unless silent.
func (r *rig) connect(silent bool) (net.Conn, *http2.Framer) {
	conn, err := net.Dial("tcp", r.addr)
	feedkit.Must(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	feedkit.Must(r, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	framer := http2.NewFramer(conn, conn)
	if !silent {
		_, err = io.WriteString(conn, http2.ClientPreface)
		feedkit.Must(r, errors.Join(err, framer.WriteSettings()))
	}
	return conn, framer
}

func nextFrame[F http2.Frame](t *testing.T, framer *http2.Framer) F {
	t.Helper()
	for {
		frame, err := framer.ReadFrame()
		feedkit.Must(t, err)
		if wanted, ok := frame.(F); ok {
			return wanted
		}
	}
}

func expectHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the server kept the connection")
	}
}

func TestConnectionLimits(t *testing.T) {
	// Each case shortens one limit, and lifts those that would hide its absence.
	only := func(t *testing.T, set func(*limits)) *rig {
		return start(t, sqlite(t), Config{}, func(l *limits) { l.preface, l.ping, l.idle = time.Hour, time.Hour, time.Hour; set(l) })
	}
	t.Run("streams", func(t *testing.T) {
		_, framer := only(t, func(*limits) {}).connect(false)
		if n, _ := nextFrame[*http2.SettingsFrame](t, framer).Value(http2.SettingMaxConcurrentStreams); n != 256 {
			t.Fatalf("a connection may have %d streams", n)
		}
	})
	t.Run("connections", func(t *testing.T) {
		r := only(t, func(l *limits) { l.connections = 1 })
		first, framer := r.connect(false)
		nextFrame[*http2.SettingsFrame](t, framer)
		second, _ := r.connect(false)
		feedkit.Must(t, second.SetDeadline(time.Now().Add(300*time.Millisecond)))
		if _, err := second.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("a connection beyond the limit was served: %v", err)
		}
		feedkit.Must(t, errors.Join(first.Close(), second.Close(), r.publish(text("there is room again"))))
	})
	t.Run("preface", func(t *testing.T) {
		conn, _ := only(t, func(l *limits) { l.preface = 100 * time.Millisecond }).connect(true)
		expectHangUp(t, conn)
	})
	t.Run("pings", func(t *testing.T) {
		conn, framer := only(t, func(l *limits) { l.ping, l.pingTimeout = time.Second, 100*time.Millisecond }).connect(false)
		nextFrame[*http2.PingFrame](t, framer)
		expectHangUp(t, conn)
	})
	t.Run("idle", func(t *testing.T) {
		_, framer := only(t, func(l *limits) { l.idle = 100 * time.Millisecond }).connect(false)
		nextFrame[*http2.GoAwayFrame](t, framer)
	})
	t.Run("a silent client does not hold up a shutdown", func(t *testing.T) {
		r := only(t, func(*limits) {})
		conn, framer := r.connect(true)
		nextFrame[*http2.SettingsFrame](t, framer)
		r.shutDown()
		expectHangUp(t, conn)
	})
}

// publicListener is on loopback, but claims an address beyond it.
type publicListener struct{ net.Listener }

func (publicListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 50051} }

func TestServeNeedsATokenBeyondLoopback(t *testing.T) {
	server, err := New(t.Context(), feedkit.Open(t, sqlite(t), feed.Config{}), Config{ID: "in"})
	feedkit.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	feedkit.Must(t, err)
	if err := server.Serve(t.Context(), publicListener{listener}); err == nil || !strings.Contains(err.Error(), "bearer token") {
		t.Fatalf("got %v", err)
	}
}
