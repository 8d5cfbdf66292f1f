package testkit

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestProxyCutsAndBlackholesOnlyOpenConnections(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer echo.Close()
	go func() {
		for {
			conn, err := echo.Accept()
			if err != nil {
				return
			}
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
	proxy := NewProxy(t, echo.Addr().String())
	ping := func(conn net.Conn, wait time.Duration) error {
		_ = conn.SetDeadline(time.Now().Add(wait))
		if _, err := conn.Write([]byte{1}); err != nil {
			return err
		}
		_, err := conn.Read(make([]byte, 1))
		return err
	}
	connect := func() net.Conn {
		conn, err := net.Dial("tcp", proxy.Addr)
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
			err = ping(conn, Patience)
		}
		if err != nil {
			t.Fatal(err)
		}
		return conn
	}

	conn := connect()
	proxy.Cut()
	if err := ping(conn, Patience); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("after Cut: %v, want a reset", err)
	}
	conn = connect()
	proxy.Blackhole()
	if err := ping(conn, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("after Blackhole: %v, want silence", err)
	}
	connect()
}
