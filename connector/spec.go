package connector

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/shard"
	"github.com/outfeed/outfeed/internal/tlsconf"
)

// Source brings events into this feed.
type Source struct {
	ID   string `json:"id" jsonschema:"Up to 128 letters, digits, dots, dashes and underscores, unique among sources and sinks."`
	Kind string `json:"kind" jsonschema:"What it is, which decides the keys of config."`
	// Config is a value of its kind's config type, or nil for the defaults.
	Config any `json:"config,omitempty" jsonschema:"The settings of its kind."`
}

// Sink delivers the events of this feed or of another.
type Sink struct {
	ID          string            `json:"id" jsonschema:"A unique name, formed like a source's. It is also the id of its checkpoint."`
	Kind        string            `json:"kind" jsonschema:"What it is, which decides the keys of config."`
	From        From              `json:"from,omitzero" jsonschema:"Which events it gets: those that match every list. Without uri it reads this feed. Default: all of this feed."`
	DeadLetters bool              `json:"dead_letters,omitempty" jsonschema:"Sets aside an event that keeps failing, instead of blocking on it."`
	Shards      int               `json:"shards,omitempty" jsonschema:"Splits a projector into PostgreSQL or SQLite by entity, into up to 256 parts that the replicas divide. Default: 1."`
	Rename      map[string]string `json:"rename,omitempty" jsonschema:"Maps event types to the names that the destination expects."`
	// Config is a value of its kind's config type, or nil for the defaults.
	Config any `json:"config,omitempty" jsonschema:"The settings of its kind."`
}

// clone lets the caller change its lists in place, and give them to [Runner.Update].
func (s Sink) clone() Sink {
	s.Rename = maps.Clone(s.Rename)
	for _, list := range []*[]string{&s.From.Types, &s.From.EventTypes, &s.From.Changed, &s.From.Tenants} {
		*list = slices.Clone(*list)
	}
	return s
}

// From is the feed that a sink reads: this one if there is no URI.
type From struct {
	Endpoint
	Service    string    `json:"service,omitempty" jsonschema:"The full name of the producer's EventService, for a producer that serves only that."`
	Types      []string  `json:"types,omitempty" jsonschema:"Entity types. Default: all."`
	EventTypes []string  `json:"event_types,omitempty" jsonschema:"Event types. Default: all."`
	Changed    []string  `json:"changed,omitempty" jsonschema:"Published columns, of which an update must have changed one. Default: any event."`
	Tenants    []string  `json:"tenants,omitempty" jsonschema:"Tenants. Default: all."`
	Start      Beginning `json:"start,omitempty" jsonschema:"Where to begin when there is no checkpoint: beginning or now. Default: beginning."`
}

// Beginning is where a sink without a checkpoint begins. Empty is [StartBeginning].
type Beginning string

// The values of [Beginning].
const (
	StartBeginning Beginning = "beginning"
	StartNow       Beginning = "now"
)

// Validate checks the id.
func (s Source) Validate() error { return check.Under("id", check.Name(s.ID)) }

// Validate checks the id and the number of shards.
func (s Sink) Validate() error {
	err := check.Under("id", check.Name(s.ID))
	if s.Shards < 0 || s.Shards > shard.MaxCount {
		err = errors.Join(err, fmt.Errorf("shards: is %d; want 1 to %d", s.Shards, shard.MaxCount))
	}
	return err
}

// Validate reports what is wrong, without touching a network.
func (f From) Validate() error {
	errs := []error{check.Filter("types", f.Types, check.MaxTypes), check.Filter("event_types", f.EventTypes, check.MaxTypes), check.Filter("tenants", f.Tenants, check.MaxTenants)}
	errs = append(errs, check.Filter("changed", f.Changed, check.MaxTypes))
	if len(f.Changed) > 0 && f.Service != "" {
		errs = append(errs, errors.New("changed: does not go with service, whose events name no columns"))
	}
	if f.URI != nil {
		errs = append(errs, f.Endpoint.Validate())
	} else if f.Token != "" || f.Service != "" || f.Client != (tlsconf.Client{}) {
		errs = append(errs, errors.New("uri: is required with token, service or TLS settings; without it the sink reads this feed"))
	}
	if f.Service != "" {
		errs = append(errs, check.Under("service", check.ServiceName(f.Service)))
	}
	if f.Start != "" && f.Start != StartBeginning && f.Start != StartNow {
		errs = append(errs, errors.New("start: want beginning or now"))
	}
	return errors.Join(errs...)
}

// Endpoint says how to reach a gRPC server: its fields are URI, Token and those of [ClientTLS].
type Endpoint = dial.Config

// ClientTLS names the files with which a client speaks TLS: its fields are CA, Cert, Key and ServerName.
type ClientTLS = tlsconf.Client

// ServerTLS names the files with which a listener speaks TLS: its fields are Cert, Key and ClientCA.
type ServerTLS = tlsconf.Server

// Mapping is a mapping whose keys are not the schema's to know, such as a request to another service.
// Its values are nil, string, []any, map[string]any, or [json.Number] for a number or a boolean without
// quotes. That keeps its text as it was typed, so that the reader decides what 007 means.
type Mapping map[string]any
