// Package tlsconf builds TLS configurations from PEM files.
//
// The files are read again at each handshake, so renewing a certificate or a CA
// needs no restart. While they are unusable, as in the middle of a renewal, the
// last good ones stay in use and the problem is logged once.
package tlsconf

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
)

// Server names a listener's files.
type Server struct {
	Cert     string `json:"cert" jsonschema:"PEM file with the certificate chain."`
	Key      string `json:"key" jsonschema:"PEM file with the private key."`
	ClientCA string `json:"client_ca,omitempty" jsonschema:"PEM file with the CAs of clients. If set, every client needs a certificate."`
}

// Validate reports what is missing, without reading a file.
func (s Server) Validate() error {
	if s.Cert == "" || s.Key == "" {
		return errors.New("TLS needs both cert and key")
	}
	return nil
}

// Config fails unless the files are usable now. A nil log is [slog.Default].
func (s Server) Config(log *slog.Logger) (*tls.Config, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	pair, err := watchPair(s.Cert, s.Key, log)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.get(), nil },
	}
	if s.ClientCA != "" {
		cas, err := watchCAs("client_ca", s.ClientCA, log)
		if err != nil {
			return nil, err
		}
		// ClientCAs cannot change, so the check is made here, for resumed sessions too.
		config.ClientAuth = tls.RequireAnyClientCert
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verify(state, x509.VerifyOptions{Roots: cas.get(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		}
	}
	return config, nil
}

// Client names a client's files. The zero value trusts the system's CAs.
type Client struct {
	CA         string `json:"ca,omitempty" jsonschema:"PEM file with the CAs to trust instead of the system's."`
	Cert       string `json:"cert,omitempty" jsonschema:"PEM file with the client's certificate chain, for mutual TLS."`
	Key        string `json:"key,omitempty" jsonschema:"PEM file with the client's private key."`
	ServerName string `json:"server_name,omitempty" jsonschema:"The name in the server's certificate, if it is not the host's."`
}

// Validate reports what is missing, without reading a file.
func (c Client) Validate() error {
	if (c.Cert == "") != (c.Key == "") {
		return errors.New("a client certificate needs both cert and key")
	}
	return nil
}

// Config returns the configuration for connecting to host, a name or an IP
// address without a port. It fails unless the files are usable now. A nil log
// is [slog.Default].
func (c Client) Config(host string, log *slog.Logger) (*tls.Config, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	name := cmp.Or(c.ServerName, host)
	if name == "" {
		return nil, errors.New("TLS needs the server's name")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: name}
	if c.Cert != "" {
		pair, err := watchPair(c.Cert, c.Key, log)
		if err != nil {
			return nil, err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.get(), nil }
	}
	if c.CA != "" {
		cas, err := watchCAs("ca", c.CA, log)
		if err != nil {
			return nil, err
		}
		// RootCAs cannot change, so the built-in check gives way to an equal one.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verify(state, x509.VerifyOptions{Roots: cas.get(), DNSName: name})
		}
	}
	return config, nil
}

func verify(state tls.ConnectionState, options x509.VerifyOptions) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("the peer sent no certificate")
	}
	options.Intermediates = x509.NewCertPool()
	for _, cert := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := state.PeerCertificates[0].Verify(options)
	return err
}
