// Package testkit helps tests run real parts: processes, sockets and
// certificates. Whatever it starts ends with the test that asked for it.
package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen. It is
// generous because only a failing test ever uses it up.
const Patience = 60 * time.Second

// Eventually polls done until it is true, and fails the test after [Patience].
// what completes the sentence "timed out waiting for".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("timed out waiting for %s", what)
	}
}

func poll(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

var handedOut sync.Map

// FreeAddr returns a loopback host:port on which nothing listens. The port lies
// below the range that the kernel gives to clients, so it stays free while a
// server restarts.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 100 {
		addr := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(22000))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil {
			_ = l.Close()
			return addr
		}
	}
	t.Fatal("found no free port on loopback")
	return ""
}

// WriteFile writes a file into a new temporary folder and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
