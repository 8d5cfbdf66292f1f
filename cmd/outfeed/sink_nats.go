package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector/natssink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/tlsconf"
)

func init() {
	addConsumerKind(consumerKind[natsConfig]{
		name: "nats",
		build: func(_ context.Context, s *server, sink config.Sink, c natsConfig) (consumer.Sink, func(), error) {
			conn, err := c.connect(s, sink)
			if err != nil {
				return nil, nil, fmt.Errorf("connecting to NATS: %w", err)
			}
			settings := natssink.Config{Subject: c.Subject, State: c.State, Timeout: c.Timeout, Schema: s.config.Schema}
			return natssink.New(conn, s.db, settings), conn.Close, nil
		},
	})
}

type natsConfig struct {
	URI         dial.URIs     `json:"uri" jsonschema:"nats://HOST:PORT, or tls://HOST:PORT for TLS, optionally with USER:PASSWORD@. A list names nodes of one cluster."`
	Subject     string        `json:"subject" jsonschema:"The prefix of the subjects, which are SUBJECT.ENTITY_TYPE.EVENT_TYPE."`
	State       bool          `json:"state,omitempty" jsonschema:"Adds each entity's current state to its messages."`
	Timeout     time.Duration `json:"timeout,omitempty" jsonschema:"The longest wait for an acknowledgement. Default: 5s."`
	Token       string        `json:"token,omitempty" jsonschema:"A NATS authentication token."`
	Credentials string        `json:"credentials,omitempty" jsonschema:"The path of a NATS .creds file."`
	tlsconf.Client
}

func (c natsConfig) Validate() error {
	errs := []error{c.Client.Validate()}
	if c.Subject != "" {
		errs = append(errs, natssink.Config{Subject: c.Subject}.Validate())
	}
	if c.URI != nil && len(c.URI) == 0 {
		errs = append(errs, errors.New("uri: is empty"))
	}
	for _, uri := range c.URI {
		u, err := url.Parse(uri)
		switch {
		case err != nil || u.Scheme != "nats" && u.Scheme != "tls" || u.Hostname() == "" ||
			strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" || strings.Contains(uri, ","):
			errs = append(errs, errors.New("uri: want nats://HOST:PORT or tls://HOST:PORT, with any password percent-encoded; for several nodes, a list"))
		case u.Scheme == "nats" && c.Client != tlsconf.Client{}:
			errs = append(errs, errors.New("uri: nats:// is plaintext, but ca, cert, key or server_name is set: use tls://"))
		}
	}
	return errors.Join(errs...)
}

func (c natsConfig) connect(s *server, sink config.Sink) (*nats.Conn, error) {
	log := s.sinkLog(sink)
	options := []nats.Option{
		nats.Name("outfeed " + sink.ID), nats.Token(c.Token),
		nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), nats.IgnoreAuthErrorAbort(),
		// A message that waited in the client for a connection would only be a duplicate of its retry.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(5 * time.Second), nats.FlusherTimeout(10 * time.Second),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reported an error", "error", err) }),
	}
	if c.Credentials != "" {
		options = append(options, nats.UserCredentials(c.Credentials))
	}
	if c.ServerName != "" {
		options = append(options, nats.Secure(&tls.Config{ServerName: c.ServerName}))
	}
	// The client reads these files again whenever it connects, and checks each node under its own name.
	if c.CA != "" {
		options = append(options, nats.RootCAs(c.CA))
	}
	if c.Cert != "" {
		options = append(options, nats.ClientCert(c.Cert, c.Key))
	}
	return nats.Connect(strings.Join(c.URI, ","), options...)
}
