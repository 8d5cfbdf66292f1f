// Package config reads and checks the configuration file.
//
// The schema is the Go types. To add a section, add a field to [File]:
//
//   - Its json tag is its key, and without omitempty the key is required.
//   - Its jsonschema tag describes it, also in docs/configuration.md, which `make generate` writes.
//   - A struct's method Validate() error, if it has one, is called once the
//     struct is decoded. Join several errors with [errors.Join]. An error that
//     begins with a key and a colon ("bind: ...", "from.types: ...") is reported
//     on that key's line. One made by [check.Warning] does not fail the file.
//
// Validation touches no network and opens no database, and its messages must
// not quote a secret.
package config

import (
	"time"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/internal/tlsconf"
)

// What applies where neither a flag, a variable nor the file says otherwise.
const (
	DefaultDatabase = "outfeed.db"
	DefaultGRPC     = "127.0.0.1:7070"
	DefaultHTTP     = "127.0.0.1:7071"
)

// File is a whole configuration.
type File struct {
	Name                 string             `json:"name,omitempty" jsonschema:"The feed's name, as consumers and operators see it. Default: outfeed."`
	Database             string             `json:"database,omitempty" jsonschema:"A postgres:// URL, or the path of a SQLite file. Default: outfeed.db."`
	Standby              string             `json:"standby,omitempty" jsonschema:"The postgres:// URL of a streaming standby, from which replays read old history."`
	Schema               string             `json:"schema,omitempty" jsonschema:"The schema of Outfeed's tables; on SQLite, their prefix. Default: outfeed."`
	GRPC                 GRPC               `json:"grpc,omitzero" jsonschema:"The gRPC listener."`
	HTTP                 Listener           `json:"http,omitzero" jsonschema:"The HTTP listener."`
	Tokens               []Token            `json:"tokens,omitempty" jsonschema:"Bearer tokens. If there are any, every reader needs one. See docs/security.md#tokens-and-scopes."`
	AllowUnauthenticated bool               `json:"allow_unauthenticated,omitempty" jsonschema:"Allows a listener beyond loopback that has neither tokens nor client certificates."`
	Track                []Track            `json:"track,omitempty" jsonschema:"Tables whose changes become events. See docs/tracking.md."`
	Retention            []Retention        `json:"retention,omitempty" jsonschema:"When events are removed. A type that is not listed keeps them all. See docs/retention.md."`
	Limits               Limits             `json:"limits,omitzero" jsonschema:"Bounds on what readers may use."`
	Telemetry            Telemetry          `json:"telemetry,omitzero" jsonschema:"Traces. Metrics are always at /metrics."`
	Sources              []connector.Source `json:"sources,omitempty" jsonschema:"Where further events come from. See docs/sources.md."`
	Sinks                []connector.Sink   `json:"sinks,omitempty" jsonschema:"Where events are delivered. See docs/sinks.md."`
}

// Listener is an address that serves the feed.
type Listener struct {
	Bind string          `json:"bind,omitempty" jsonschema:"HOST:PORT, or :PORT for every interface. Default: 127.0.0.1:7070 for gRPC, 127.0.0.1:7071 for HTTP."`
	TLS  *tlsconf.Server `json:"tls,omitempty" jsonschema:"If set, the listener speaks only TLS."`
}

// GRPC is the gRPC listener.
type GRPC struct {
	Listener
	ServiceAliases []string `json:"service_aliases,omitempty" jsonschema:"Further full names for outfeed.v1.EventService, such as EventService."`
}

// Token is a bearer token and what it may read.
type Token struct {
	Name    string   `json:"name" jsonschema:"Names the holder in logs and status. Unique."`
	Token   string   `json:"token" jsonschema:"The secret: printable ASCII without spaces. Unique."`
	Types   []string `json:"types,omitempty" jsonschema:"The entity types that it may read: 1 to 256, and no *. Default: all."`
	Tenants []string `json:"tenants,omitempty" jsonschema:"The tenants that it may read: 1 to 1024, and no *. Default: all."`
	Admin   bool     `json:"admin,omitempty" jsonschema:"Allows changes, such as retrying a dead letter."`
}

// Track is a table whose changes become events, or a pattern of such tables.
type Track struct {
	Type       string   `json:"type,omitempty" jsonschema:"The entity type of the events. Unique. Required, except with a pattern."`
	Table      string   `json:"table" jsonschema:"The exact, unquoted name, such as User or billing.orders; or a pattern, such as public.*."`
	Columns    []string `json:"columns,omitempty" jsonschema:"The published columns. Required, except with a pattern."`
	Exclude    []string `json:"exclude,omitempty" jsonschema:"With a pattern, the tables and columns that stay private, such as sessions or users.notes."`
	Tenant     string   `json:"tenant,omitempty" jsonschema:"The column that holds the tenant's id."`
	SoftDelete string   `json:"soft_delete,omitempty" jsonschema:"The column that marks a row as deleted."`
	Where      string   `json:"where,omitempty" jsonschema:"A condition in SQL. Only the rows that meet it are published. Not with a pattern."`
	Changes    bool     `json:"changes,omitempty" jsonschema:"Gives events the changed columns and their previous values."`
	History    bool     `json:"history,omitempty" jsonschema:"Stores the published columns in each event's payload."`
	Backfill   *bool    `json:"backfill,omitempty" jsonschema:"Whether rows that exist already get snapshot events. Default: true."`
}

// Retention says when the events of one type are removed.
type Retention struct {
	Type         string        `json:"type" jsonschema:"An entity type. Unique. It needs one of the two ages, or both."`
	CompactAfter time.Duration `json:"compact_after,omitempty" jsonschema:"Past this age, only each entity's newest event is kept."`
	DeleteAfter  time.Duration `json:"delete_after,omitempty" jsonschema:"Past this age, events are dropped; in a compacted type, only tombstones and events appended to a tracked type. A tracked type needs compact_after with it."`
}

// Limits are bounds on readers. Zero is the library's default.
type Limits struct {
	Subscribers       int `json:"subscribers,omitempty" jsonschema:"The most subscriptions open at once in one process. Default: 10000."`
	ReplayConnections int `json:"replay_connections,omitempty" jsonschema:"How many of the 16 database connections replays share, up to 7. Reads of state get as many again. Default: 4."`
}
