package webhooksink

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/check"
)

// Kind is `kind: webhook`. It keeps its checkpoint in the Runner's database.
var Kind = connector.SinkKind[Config]{
	Name:     "webhook",
	Defaults: Config{Partitions: 1, MaxBatch: 1},
	Open: func(_ context.Context, env connector.SinkEnv, c Config) (consumer.Sink, func(), error) {
		c.Schema = env.Schema
		c.Logger = env.Logger
		sink, err := New(env.DB, c)
		if err != nil {
			return nil, nil, err
		}
		return sink, sink.Close, nil
	},
}

// Format is the form of a request's body. Empty is [JSON].
type Format string

// The values of [Format].
const (
	// JSON is what [consumer.Event.AppendJSON] writes.
	JSON Format = "json"
	// CloudEvents is the structured mode of CloudEvents 1.0, with that JSON as its data.
	CloudEvents Format = "cloudevents"
)

// Config describes a [Sink]. Only URL is required.
type Config struct {
	// URL gets the requests. A user and a password in it are sent as basic authentication.
	URL string `json:"url" jsonschema:"The http:// or https:// URL to POST to. USER:PASSWORD@ is sent as basic authentication."`
	// Secrets each sign every request. Each is "whsec_" and at least 24 bytes in base64.
	Secrets check.OneOrMore `json:"secret,omitempty" jsonschema:"Signs each request: whsec_ and at least 24 bytes in base64. During a rotation, a list. Default: none, with a warning."`
	// Headers are added to each request.
	Headers map[string]string `json:"headers,omitempty" jsonschema:"Headers to add to each request."`
	Format  Format            `json:"format,omitempty" jsonschema:"json or cloudevents. Default: json."`
	// State adds each entity's current state to its events.
	State bool `json:"state,omitempty" jsonschema:"Adds each entity's current state to its events."`
	// MaxBatch is the most events in a request: 1 by default. Above 1, every body is an array.
	MaxBatch int `json:"batch_size,omitempty" jsonschema:"The most events in a request: 1 to 4096. Above 1, every body is an array. Default: 1."`
	// Partitions is the most requests at once: 1 by default. Events are divided by entity.
	Partitions int `json:"concurrency_limit,omitempty" jsonschema:"The most requests at once, with each entity in order: 1 to 1024. Default: 1."`
	// Timeout is the deadline of each request: 30 s by default.
	Timeout time.Duration `json:"timeout,omitempty" jsonschema:"The longest wait for an answer. Default: 30s."`
	connector.ClientTLS
	// Schema holds the tables of checkpoints and dead letters: "outfeed" by default, and under a Runner its own.
	Schema string `json:"-"`
	// Logger is slog.Default() by default, and under a Runner its own.
	Logger *slog.Logger `json:"-"`
}

// Validate reports what [Kind] would refuse, without touching a network.
func (c Config) Validate() error {
	_, urlErr := c.parseURL()
	_, secretErr := parseSecrets(c.Secrets)
	errs := []error{urlErr, secretErr, c.checkHeaders(), c.ClientTLS.Validate()}
	if c.Secrets == nil {
		errs = append(errs, check.Warning("secret: is not set, so requests are not signed"))
	}
	if c.Format != "" && c.Format != JSON && c.Format != CloudEvents {
		errs = append(errs, errors.New("format: want json or cloudevents"))
	}
	if c.MaxBatch < 1 || c.MaxBatch > 4096 {
		errs = append(errs, errors.New("batch_size: want 1 to 4096"))
	}
	if c.Partitions < 1 || c.Partitions > 1024 {
		errs = append(errs, errors.New("concurrency_limit: want 1 to 1024"))
	}
	if c.Timeout < 0 {
		errs = append(errs, errors.New("timeout: cannot be negative"))
	}
	return errors.Join(errs...)
}

func (c Config) parseURL() (*url.URL, error) {
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(c.URL, " #") {
		return nil, errors.New("url: want http://HOST/PATH or https://HOST/PATH, with any space, # or password percent-encoded")
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	if u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("url: want a port from 1 to 65535")
	}
	if u.Scheme == "http" && c.ClientTLS != (connector.ClientTLS{}) {
		return nil, errors.New("url: http:// is plaintext, but ca, cert, key or server_name is set: use https://")
	}
	return u, nil
}

// ownHeaders are those that the sink or HTTP itself sets.
var ownHeaders = []string{
	"webhook-id", "webhook-timestamp", "webhook-signature", "content-type", "content-length", "content-encoding",
	"transfer-encoding", "connection", "upgrade", "expect", "trailer", "te", "host",
}

// checkHeaders quotes no value, and no malformed name, which may be part of one.
func (c Config) checkHeaders() error {
	var errs []error
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		lower := strings.ToLower(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			errs = append(errs, errors.New("headers: a name has a character that HTTP does not allow"))
		case slices.Contains(ownHeaders, lower):
			errs = append(errs, errors.New("headers: the sink sets "+lower+" itself"))
		case seen[lower]:
			errs = append(errs, errors.New("headers: "+lower+" is there twice"))
		case !httpguts.ValidHeaderFieldValue(c.Headers[name]):
			errs = append(errs, errors.New("headers: the value of "+lower+" has a line break or another control character"))
		}
		seen[lower] = true
	}
	u, err := c.parseURL()
	if err == nil && u.User != nil && seen["authorization"] {
		errs = append(errs, errors.New("headers: set authorization or a user in the url, not both"))
	}
	return errors.Join(errs...)
}
