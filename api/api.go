// Package api serves a feed to other processes.
//
// [Register] adds the gRPC services to the host's own server, behind its interceptors and its TLS.
// [Handler] is the same for HTTP.
// Without [WithAuthorizer], whoever reaches that server reads everything.
package api

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/rawgrpc"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// Option configures a transport.
type Option func(*options)

type options struct {
	metrics    http.Handler
	aliases    []string
	authorize  Authorizer
	connectors Connectors
	recheck    time.Duration
}

// WithAliases also serves outfeed.v1.EventService under other full names, such as "EventService", for
// clients that were generated with another package name.
func WithAliases(names ...string) Option {
	return func(o *options) { o.aliases = append(o.aliases, names...) }
}

// WithAuthorizer makes every call ask a what the caller may see.
func WithAuthorizer(a Authorizer) Option { return func(o *options) { o.authorize = a } }

// WithRecheck sets how long an open stream goes on before the Authorizer is asked again: a minute by
// default. With 0 it is asked before each message, so that a revoked caller gets no further event.
func WithRecheck(after time.Duration) Option { return func(o *options) { o.recheck = after } }

func collect(opts []Option) options {
	o := options{recheck: time.Minute}
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Register adds outfeed.v1.EventService and outfeed.v1.FeedService to server. Call it once, before
// the server starts. It fails, registering nothing, only if an alias is not a service name or is taken.
//
// Streams end when the feed's Run does, so end that before the server's GracefulStop. A client that has
// stopped reading can still hold GracefulStop up: follow it with Stop after a deadline.
func Register(server grpc.ServiceRegistrar, f *feed.Feed, opts ...Option) error {
	o := collect(opts)
	names := append([]string{outfeedv1.EventService_ServiceDesc.ServiceName}, o.aliases...)
	slices.Sort(names)
	names = slices.Compact(names)
	var events sender = messageSender{}
	if raw, ok := server.(rawgrpc.Server); ok {
		server, events = raw.Server, rawSender{}
	}
	var taken map[string]grpc.ServiceInfo
	if s, ok := server.(*grpc.Server); ok {
		taken = s.GetServiceInfo()
	}
	for _, name := range names {
		if !protoreflect.FullName(name).IsValid() {
			return fmt.Errorf("service alias %q is not a protobuf name such as EventService or acme.v1.EventService", name)
		}
		// gRPC would end the process.
		if _, ok := taken[name]; ok || name == outfeedv1.FeedService_ServiceDesc.ServiceName {
			return fmt.Errorf("the gRPC service name %q is taken", name)
		}
	}
	g := gate{feed: f, authorize: o.authorize, recheck: o.recheck}
	for _, name := range names {
		desc := outfeedv1.EventService_ServiceDesc
		desc.ServiceName = name
		server.RegisterService(&desc, eventService{gate: g, sender: events})
	}
	outfeedv1.RegisterFeedServiceServer(server, feedService{gate: g, sender: events, clients: newClients()})
	return nil
}
