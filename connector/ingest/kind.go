package ingest

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/fault"
)

// Kind is `kind: grpc` under sources.
var Kind = connector.SourceKind[Config]{
	Name:     "grpc",
	Defaults: Config{Bind: DefaultBind, MaxMessageBytes: DefaultMaxMessageBytes, QueueCapacity: DefaultQueueCapacity},
	Check:    checkBind,
	Prepare:  prepare,
}

func checkBind(_ connector.Source, c Config) error {
	loopback, err := check.Loopback(c.Bind)
	switch {
	case err != nil || loopback:
		return check.Under("bind", err)
	case c.BearerToken == "":
		return errors.New("bind: anyone who can reach this address beyond loopback could publish; set bearer_token")
	case c.TLS == nil && c.TLSFiles == nil:
		return check.Warning("bind: the token and the messages reach this address beyond loopback unencrypted; set tls")
	}
	return nil
}

func prepare(ctx context.Context, env connector.SourceEnv, c Config) (connector.Task, func(), error) {
	c.ID, c.Logger, c.OnHealth = env.ID, env.Logger, env.Health
	server, err := New(ctx, env.Feed, c)
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", c.Bind)
	if err != nil {
		// Not wrapped, since a caller could take a network error for the database's.
		return nil, nil, fmt.Errorf("%v; choose another address with bind", err)
	}
	env.Logger.Info("accepting messages", "bind", listener.Addr().String())
	serve := func(ctx context.Context) error { return fault.Permanent(server.Serve(ctx, listener)) }
	return serve, func() { _ = listener.Close() }, nil
}
