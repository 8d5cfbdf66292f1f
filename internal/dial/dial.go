// Package dial makes the gRPC client connections that a user configures.
package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/tlsconf"
)

// MaxMessageBytes is the largest message that a connection receives.
const MaxMessageBytes = 64 << 20

// URIs are the addresses of one server's replicas.
type URIs = check.OneOrMore

// Config says how to reach a server.
type Config struct {
	URI   URIs   `json:"uri,omitempty" jsonschema:"http://HOST:PORT, or https://HOST:PORT for TLS. A list names replicas of one server. A bare HOST:PORT has TLS only with ca, cert or server_name. Required, except in from."`
	Token string `json:"token,omitempty" jsonschema:"A bearer token to send with every call."`
	tlsconf.Client
}

type endpoint struct {
	host, hostPort string
	tls            bool
}

// Validate reports what is wrong, without touching a network or a file.
func (c Config) Validate() error {
	_, err := c.endpoints()
	return errors.Join(err, CheckToken(c.Token), c.Client.Validate())
}

// CheckToken reports, without showing it, whether a header can carry token.
func CheckToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("token: may hold only printable ASCII, without spaces")
	}
	return nil
}

func (c Config) endpoints() ([]endpoint, error) {
	if len(c.URI) == 0 {
		return nil, errors.New("uri: is required")
	}
	hasTLSSettings := c.Client != tlsconf.Client{}
	endpoints := make([]endpoint, len(c.URI))
	for i, uri := range c.URI {
		e, err := parse(uri, hasTLSSettings)
		switch {
		case err != nil:
			return nil, fmt.Errorf("uri: %w", err)
		case hasTLSSettings && !e.tls:
			return nil, errors.New("uri: http:// is plaintext, but ca, cert, key or server_name is set: use https://")
		case i > 0 && e.tls != endpoints[0].tls:
			return nil, errors.New("uri: mixes plaintext and TLS addresses")
		}
		endpoints[i] = e
	}
	return endpoints, nil
}

// parse never quotes uri, which may hold a password by mistake.
func parse(uri string, bareIsTLS bool) (endpoint, error) {
	bare := !strings.Contains(uri, "://")
	if bare {
		uri = "http://" + uri
	}
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		u.User != nil || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" || bare && u.Port() == "" {
		return endpoint{}, errors.New("want HOST:PORT, http://HOST:PORT or https://HOST:PORT")
	}
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return endpoint{}, errors.New("the port must be between 1 and 65535")
	}
	return endpoint{u.Hostname(), net.JoinHostPort(u.Hostname(), port), u.Scheme == "https" || bare && bareIsTLS}, nil
}

// Dial returns a connection that the caller closes. It connects at first use,
// and again whenever it has to. A bare HOST:PORT is plaintext unless a TLS
// setting is given. Calls take turns among the addresses that are up, so a
// retry goes to another replica. A nil log is [slog.Default].
func (c Config) Dial(log *slog.Logger, extra ...grpc.DialOption) (*grpc.ClientConn, error) {
	target, options, err := c.Target(log)
	if err != nil {
		return nil, err
	}
	return grpc.NewClient(target, append(options, extra...)...)
}

// Target returns the arguments that Dial gives to [grpc.NewClient], for a caller
// that replaces a connection which has gone silent.
func (c Config) Target(log *slog.Logger) (string, []grpc.DialOption, error) {
	if err := c.Validate(); err != nil {
		return "", nil, err
	}
	endpoints, _ := c.endpoints() // validated
	transport := &transport{TransportCredentials: insecure.NewCredentials(), byAddress: map[string]*tls.Config{}}
	var state resolver.State
	for _, e := range endpoints {
		if e.tls {
			config, err := c.Config(e.host, log)
			if err != nil {
				return "", nil, err
			}
			transport.TransportCredentials = credentials.NewTLS(nil)
			transport.byAddress[e.hostPort] = config
		}
		state.Addresses = append(state.Addresses, resolver.Address{Addr: e.hostPort, ServerName: e.hostPort})
	}
	addresses := manual.NewBuilderWithScheme("outfeed")
	addresses.InitialState(state)

	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 100*time.Millisecond, 5*time.Second
	options := []grpc.DialOption{
		grpc.WithResolvers(addresses),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 10 * time.Second}),
		grpc.WithTransportCredentials(transport),
		grpc.WithStatsHandler(transport),
		// A default server hangs up on pings less than five minutes apart, or without a call.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 20 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
	}
	if c.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(Bearer(c.Token)))
	}
	return "outfeed:///" + url.PathEscape(endpoints[0].hostPort), options, nil
}

// Bearer sends a token with every call, also without TLS.
type Bearer string

func (b Bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (Bearer) RequireTransportSecurity() bool { return false }
