package ingest

import (
	"cmp"
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
)

type service struct {
	ingestv1.UnimplementedIngestServer
	config    Config
	nextSend  time.Duration
	queue     *queue
	receivers sync.WaitGroup
}

func (s *service) Publish(ctx context.Context, request *ingestv1.PublishRequest) (*ingestv1.PublishResponse, error) {
	c := &call{results: make(chan error, 1)}
	if err := s.submit(c, request, "Publish", peerOf(ctx)); err != nil {
		return nil, err
	}
	select {
	case err := <-c.results:
		return &ingestv1.PublishResponse{}, err
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

// submit queues a request as an event. Whatever the store would refuse is refused here, so that it
// cannot fail the commit that others share.
func (s *service) submit(c *call, request *ingestv1.PublishRequest, method, peer string) error {
	if size := len(request.Payload); size > s.config.MaxMessageBytes {
		return status.Errorf(codes.InvalidArgument, "the payload has %d bytes; max_message_bytes is %d", size, s.config.MaxMessageBytes)
	}
	attributes := request.Attributes
	event := feed.Event{
		EntityType:  cmp.Or(request.Stream, s.config.ID),
		EntityID:    attributes["entity_id"],
		Type:        cmp.Or(attributes["event_type"], "published"),
		TenantID:    attributes["tenant_id"],
		Payload:     request.Payload,
		ContentType: request.ContentType,
		Metadata:    map[string]string{"grpc.method": method, "grpc.stream": request.Stream, "grpc.peer": peer},
	}
	if event.EntityID == "" {
		event.EntityID = sourcedb.EntityID()
	}
	if request.ContentType != "" {
		event.Metadata["grpc.content_type"] = request.ContentType
	}
	for name, value := range attributes {
		event.Metadata["grpc.attr."+name] = value
	}
	if err := event.Validate(); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	key := sourcedb.NewKey(attributes["idempotency_key"], s.config.ID, event.EntityType, event.TenantID)
	return s.queue.put(message{call: c, event: event, key: key})
}

func peerOf(ctx context.Context) string {
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		return p.Addr.String()
	}
	return ""
}
