package tlsconf

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
)

// watched is the last good value parsed from some files.
type watched[T any] struct {
	what  string
	paths []string
	parse func(contents [][]byte) (T, error)
	log   *slog.Logger

	mu       sync.Mutex
	value    T
	contents [][]byte // what value was parsed from
	problem  string   // the last one logged
}

func watch[T any](what string, log *slog.Logger, parse func([][]byte) (T, error), paths ...string) (*watched[T], error) {
	// A key given in place of its path must not end up in "no such file".
	if slices.ContainsFunc(paths, func(path string) bool { return strings.Contains(path, "-----BEGIN") }) {
		return nil, fmt.Errorf("%s: want the path of a PEM file, not its content", what)
	}
	w := &watched[T]{what: what, paths: paths, parse: parse, log: cmp.Or(log, slog.Default())}
	_, err := w.load()
	return w, err
}

func (w *watched[T]) get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed, err := w.load()
	switch {
	case err == nil:
		w.problem = ""
		if changed {
			w.log.Info("reloaded TLS files", "files", w.paths)
		}
	case err.Error() != w.problem:
		w.problem = err.Error()
		w.log.Warn("TLS files are unusable; keeping the previous ones", "error", err)
	}
	return w.value
}

func (w *watched[T]) load() (changed bool, err error) {
	contents := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return false, fmt.Errorf("%s: %w", w.what, err)
		}
		contents[i] = bytes.TrimPrefix(content, []byte("\uFEFF"))
	}
	if slices.EqualFunc(contents, w.contents, bytes.Equal) {
		return false, nil
	}
	value, err := w.parse(contents)
	if err != nil {
		return false, fmt.Errorf("%s: %s: %w", w.what, strings.Join(w.paths, ", "), err)
	}
	w.value, w.contents = value, contents
	return true, nil
}

func watchPair(cert, key string, log *slog.Logger) (*watched[*tls.Certificate], error) {
	return watch("cert and key", log, func(contents [][]byte) (*tls.Certificate, error) {
		if _, err := certificates(contents[0]); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(contents[0], contents[1])
		return &pair, err
	}, cert, key)
}

func watchCAs(what, path string, log *slog.Logger) (*watched[*x509.CertPool], error) {
	return watch(what, log, func(contents [][]byte) (*x509.CertPool, error) {
		certs, err := certificates(contents[0])
		pool := x509.NewCertPool()
		for _, cert := range certs {
			pool.AddCert(cert)
		}
		return pool, err
	}, path)
}

// certificates parses a PEM bundle. Unlike the standard library, it refuses one
// that ends in mid-certificate.
func certificates(bundle []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certs = append(certs, cert)
	}
	if len(certs) < bytes.Count(bundle, []byte("-----BEGIN CERTIFICATE-----")) {
		return nil, errors.New("a certificate is incomplete")
	}
	if len(certs) == 0 {
		return nil, errors.New("found no PEM certificate")
	}
	return certs, nil
}
