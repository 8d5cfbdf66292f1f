package tlsconf_test

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/internal/tlsconf"
	"github.com/outfeed/outfeed/tests/testkit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// handshake connects over loopback, and returns the name in the server's certificate.
func handshake(server, client *tls.Config) (string, error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn := tls.Server(must(listener.Accept()), server)
		defer conn.Close()
		served <- conn.Handshake()
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err := errors.Join(err, <-served); err != nil {
		return "", err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, nil
}

func TestWhoIsAccepted(t *testing.T) {
	ca, stranger := testkit.NewCA(t), testkit.NewCA(t)
	cert, key := ca.Issue("feed.test", "127.0.0.1")
	strangerCert, strangerKey := stranger.Issue()
	server := must(tlsconf.Server{Cert: cert, Key: key, ClientCA: ca.File}.Config(nil))
	windows := testkit.WriteFile(t, "ca.pem", "\uFEFF"+strings.ReplaceAll(read(ca.File), "\n", "\r\n"))

	for name, c := range map[string]struct {
		client tlsconf.Client
		host   string
		want   string
	}{
		"by address":          {tlsconf.Client{CA: ca.File, Cert: cert, Key: key}, "127.0.0.1", ""},
		"by server_name":      {tlsconf.Client{CA: ca.File, Cert: cert, Key: key, ServerName: "feed.test"}, "localhost", ""},
		"CA saved on Windows": {tlsconf.Client{CA: windows, Cert: cert, Key: key}, "feed.test", ""},
		"another name":        {tlsconf.Client{CA: ca.File, Cert: cert, Key: key}, "localhost", "not localhost"},
		"another address":     {tlsconf.Client{CA: ca.File, Cert: cert, Key: key}, "127.0.0.2", "not 127.0.0.2"},
		"another CA":          {tlsconf.Client{CA: stranger.File, Cert: cert, Key: key}, "feed.test", "unknown authority"},
		"system CAs":          {tlsconf.Client{Cert: cert, Key: key}, "feed.test", "unknown authority"},
		"no certificate":      {tlsconf.Client{CA: ca.File}, "feed.test", "didn't provide a certificate"},
		"foreign certificate": {tlsconf.Client{CA: ca.File, Cert: strangerCert, Key: strangerKey}, "feed.test", "unknown authority"},
	} {
		_, err := handshake(server, must(c.client.Config(c.host, nil)))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestRenewalNeedsNoRestart(t *testing.T) {
	var logged testkit.Buffer
	log := slog.New(slog.NewTextHandler(&logged, nil))
	ca, nextCA := testkit.NewCA(t), testkit.NewCA(t)
	cert, key := ca.Issue("old", "feed.test")
	nextCert, nextKey := nextCA.Issue("new", "feed.test")
	server := must(tlsconf.Server{Cert: cert, Key: key, ClientCA: ca.File}.Config(log))
	client := must(tlsconf.Client{CA: ca.File, Cert: cert, Key: key}.Config("feed.test", nil))
	expect := func(step, want string, warnings int) {
		t.Helper()
		for range 2 {
			if got, err := handshake(server, client); err != nil || got != want {
				t.Fatalf("%s: served %q, %v; want %q", step, got, err, want)
			}
		}
		if got := strings.Count(logged.String(), "level=WARN"); got != warnings {
			t.Fatalf("%s: %d warnings, want %d:\n%s", step, got, warnings, &logged)
		}
	}

	expect("at first", "old", 0)
	write(t, cert, read(nextCert))
	expect("a new certificate with the old key", "old", 1)
	write(t, ca.File, read(nextCA.File)+read(ca.File)[:100])
	expect("half a bundle", "old", 2)
	write(t, ca.File, read(nextCA.File))
	write(t, key, read(nextKey))
	expect("renewed", "new", 2)
}

func TestErrorsNameTheFile(t *testing.T) {
	ca := testkit.NewCA(t)
	cert, key := ca.Issue()
	_, otherKey := ca.Issue()
	for want, server := range map[string]tlsconf.Server{
		"both cert and key":                     {Cert: cert},
		"open missing.pem":                      {Cert: cert, Key: "missing.pem"},
		otherKey + ": tls: private key does no": {Cert: cert, Key: otherKey},
		"client_ca: " + key + ": found no PEM":  {Cert: cert, Key: key, ClientCA: key},
		"not its content":                       {Cert: cert, Key: read(key)},
	} {
		if _, err := server.Config(nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "BEGIN") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
