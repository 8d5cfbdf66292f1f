package natssink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dial"
)

// Kind is `kind: nats`. It keeps its checkpoint in the Runner's database.
var Kind = connector.SinkKind[Config]{
	Name: "nats",
	Check: func(_ connector.Sink, c Config) error {
		if c.URI == nil {
			return errors.New("uri: is required")
		}
		return nil
	},
	Open: func(_ context.Context, env connector.SinkEnv, c Config) (consumer.Sink, func(), error) {
		conn, err := c.connect(env.Sink.ID, env.Logger)
		if err != nil {
			return nil, nil, fmt.Errorf("connecting to NATS: %w", err)
		}
		c.Schema = env.Schema
		return New(conn, env.DB, c), conn.Close, nil
	},
}

// Config describes a [Sink]. [New] needs only Subject, and [Kind] also URI.
type Config struct {
	// URI, Token, Credentials and ClientTLS say how Kind connects.
	URI dial.URIs `json:"uri" jsonschema:"nats://HOST:PORT, or tls://HOST:PORT for TLS, optionally with USER:PASSWORD@. A list names nodes of one cluster."`
	// Subject is the prefix of each message's subject, which is SUBJECT.ENTITY_TYPE.EVENT_TYPE.
	Subject string `json:"subject" jsonschema:"The prefix of the subjects, which are SUBJECT.ENTITY_TYPE.EVENT_TYPE."`
	// State adds each entity's current state to its messages.
	State bool `json:"state,omitempty" jsonschema:"Adds each entity's current state to its messages."`
	// Timeout is the longest wait for an acknowledgement: 5 s by default.
	Timeout     time.Duration `json:"timeout,omitempty" jsonschema:"The longest wait for an acknowledgement. Default: 5s."`
	Token       string        `json:"token,omitempty" jsonschema:"A NATS authentication token."`
	Credentials string        `json:"credentials,omitempty" jsonschema:"The path of a NATS .creds file."`
	connector.ClientTLS
	// Schema holds the tables of checkpoints and dead letters: "outfeed" by default, and under a Runner its own.
	Schema string `json:"-"`
}

// Validate reports what is wrong with c, without touching a network.
func (c Config) Validate() error {
	errs := []error{c.ClientTLS.Validate()}
	if c.Timeout < 0 {
		errs = append(errs, errors.New("timeout: cannot be negative"))
	}
	if !validPrefix.MatchString(c.Subject) || len(c.Subject) > 255 {
		errs = append(errs, errors.New("subject: want a prefix such as events or acme.events: up to 255 bytes, with no wildcard, space or empty part"))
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
		case u.Scheme == "nats" && c.ClientTLS != connector.ClientTLS{}:
			errs = append(errs, errors.New("uri: nats:// is plaintext, but ca, cert, key or server_name is set: use tls://"))
		}
	}
	return errors.Join(errs...)
}

func (c Config) connect(id string, log *slog.Logger) (*nats.Conn, error) {
	options := []nats.Option{
		nats.Name("outfeed " + id), nats.Token(c.Token),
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
