// Package pull is `kind: grpc_pull`, which makes a grpcpull source from configuration alone:
// it finds the method's descriptors,
// builds its requests, and picks events out of its responses by field paths.
package pull

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/check"
)

// Config is the config of kind grpc_pull.
type Config struct {
	connector.Endpoint
	Headers map[string]string `json:"headers,omitempty" jsonschema:"Metadata to send with every call."`

	Method        string   `json:"method" jsonschema:"A server-streaming or unary method, as package.Service/Method."`
	Protos        []string `json:"protos,omitempty" jsonschema:".proto files that describe the method. Default: ask the server's reflection."`
	ImportPaths   []string `json:"import_paths,omitempty" jsonschema:"Folders in which protos and their imports are found. Default: the files' folders, then the working folder."`
	DescriptorSet string   `json:"descriptor_set,omitempty" jsonschema:"A binary FileDescriptorSet, with its imports, instead of protos."`

	Request    connector.Mapping `json:"request,omitempty" jsonschema:"The request, in protobuf's JSON form."`
	Partitions []Partition       `json:"partitions,omitempty" jsonschema:"Requests that run side by side, each with its own offset."`
	Offset     *Offset           `json:"offset,omitempty" jsonschema:"How a call resumes where the last one ended."`

	Unpack      string        `json:"unpack,omitempty" jsonschema:"The path of a repeated message field, each of whose elements is an event."`
	Fields      Names         `json:"fields,omitzero" jsonschema:"The paths of the fields that name an event."`
	Defaults    Names         `json:"defaults,omitzero" jsonschema:"The names of an event whose field is empty or has no path."`
	Format      string        `json:"format,omitempty" jsonschema:"How the payload is encoded: json (default) or protobuf."`
	DedupKey    string        `json:"dedup_key,omitempty" jsonschema:"The path of a field whose repeated value drops an event."`
	DedupWindow time.Duration `json:"dedup_window,omitempty" jsonschema:"How long a key is remembered after it was last seen. Default: 24h."`

	QueueCapacity int           `json:"queue_capacity,omitempty" jsonschema:"How many responses of a partition may wait for a commit, within 32 MiB. Default: 1024."`
	Interval      time.Duration `json:"interval,omitempty" jsonschema:"The pause after a call that ended with OK. Default: 1s."`
	Timeout       time.Duration `json:"timeout,omitempty" jsonschema:"The longest wait for a response. Default: 30s for a unary method, none for a stream."`
	MaxBackoff    time.Duration `json:"max_backoff,omitempty" jsonschema:"What the pause between failed attempts grows to. Default: 10s."`
}

// Partition is one of several requests.
type Partition struct {
	Name    string            `json:"name" jsonschema:"The name under which its offset is kept."`
	Request connector.Mapping `json:"request,omitempty" jsonschema:"Fields that replace those of the source's request."`
}

// Offset leads from a response to the next request.
type Offset struct {
	From      string `json:"from" jsonschema:"The path of the offset in a response."`
	To        string `json:"to" jsonschema:"The path in the request at which it is written."`
	Inclusive bool   `json:"inclusive,omitempty" jsonschema:"The server starts at the offset, not after it, so one is added."`
}

// Names holds something for each of the fields that name an event.
type Names struct {
	EntityType string `json:"entity_type,omitempty" jsonschema:"For the entity type, which is otherwise the source's id."`
	EntityID   string `json:"entity_id,omitempty" jsonschema:"For the entity's id. With neither path nor default, each event is an entity of its own."`
	EventType  string `json:"event_type,omitempty" jsonschema:"For the event type, which is otherwise received."`
	TenantID   string `json:"tenant_id,omitempty" jsonschema:"For the tenant's id."`
}

var headerName = regexp.MustCompile(`^[0-9a-z_.-]+$`)

// Validate checks what needs no descriptors.
func (c Config) Validate() error {
	errs := []error{c.Endpoint.Validate()}
	fail := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if len(c.Protos) > 0 && c.DescriptorSet != "" {
		fail("descriptor_set: set either this or protos")
	}
	if len(c.ImportPaths) > 0 && len(c.Protos) == 0 {
		fail("import_paths: has no effect without protos")
	}
	if c.Format != "" && c.Format != "json" && c.Format != "protobuf" {
		fail("format: want json or protobuf")
	}
	if c.DedupWindow != 0 && c.DedupKey == "" {
		fail("dedup_window: has no effect without dedup_key")
	}
	if c.Partitions != nil && len(c.Partitions) == 0 {
		fail("partitions: is empty; leave the key out for a single request")
	}
	for i, p := range c.Partitions {
		if err := check.Name(p.Name); err != nil {
			fail("partitions[%d].name: %w", i, err)
		} else if first := slices.IndexFunc(c.Partitions, func(q Partition) bool { return q.Name == p.Name }); first < i {
			fail("partitions[%d].name: is the same as partitions[%d].name", i, first)
		}
	}
	for _, given := range slices.Sorted(maps.Keys(c.Headers)) {
		switch name := strings.ToLower(given); {
		case !headerName.MatchString(name):
			fail("headers: a name may hold only letters, digits, dots, dashes and underscores")
		case strings.HasPrefix(name, "grpc-") || slices.Contains([]string{"content-type", "user-agent", "te", "host", "connection"}, name):
			fail("headers: %s is gRPC's own", name)
		case name == "authorization" && c.Token != "":
			fail("headers: set either authorization or token")
		case !strings.HasSuffix(name, "-bin") && strings.ContainsFunc(c.Headers[given], func(r rune) bool { return r < ' ' || r > '~' }):
			fail("headers: the value of %s may hold only printable ASCII", name)
		}
	}
	sample := feed.Event{EntityType: "-", EntityID: "-", Type: "-"}
	c.Defaults.apply(&sample)
	if err := sample.Validate(); err != nil {
		fail("defaults: %v", err)
	}
	return errors.Join(errs...)
}

// apply sets the names that are not empty.
func (n Names) apply(e *feed.Event) {
	for i, target := range [...]*string{&e.EntityType, &e.EntityID, &e.Type, &e.TenantID} {
		if name := *n.all()[i]; name != "" {
			*target = name
		}
	}
}

var nameKeys = [...]string{"entity_type", "entity_id", "event_type", "tenant_id"}

func (n *Names) all() [len(nameKeys)]*string {
	return [...]*string{&n.EntityType, &n.EntityID, &n.EventType, &n.TenantID}
}
