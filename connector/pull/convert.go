package pull

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/check"
)

// scope is what the paths of one event can see.
type scope struct {
	partition         string
	response, element protoreflect.Message
}

func (p *plan) convert(ctx context.Context, at grpcpull.Position, response *message) (grpcpull.Page, error) {
	page, s := grpcpull.Page{Offset: at.Offset}, scope{partition: at.Partition, response: response}
	advance := func(ofResponse bool) error {
		if p.offset == nil || p.offset.ofResponse != ofResponse {
			return nil
		}
		offset, err := p.read(ctx, p.offset, s)
		// proto3 cannot tell 0 from a heartbeat that has no offset, and no stream goes back to 0.
		// So 0 counts only as the offset of a first event.
		if offset != "" && (offset != "0" || page.Offset == "" && len(page.Items) > 0) {
			page.Offset = offset
		}
		return check.Under("offset.from", err)
	}
	for _, s.element = range p.elements(response) {
		item := p.item(ctx, s)
		if errors.As(item.Err, new(lookupError)) {
			return page, item.Err
		}
		if item.Key != "" && p.dedupKey.ofResponse && len(page.Items) > 0 {
			// The elements share the response's key, but are no repeats of each other.
			item.Key = fmt.Sprintf("%s\x00%d", item.Key, len(page.Items))
		}
		page.Items = append(page.Items, item)
		if err := advance(false); err != nil {
			return page, err
		}
	}
	err := advance(true)
	page.More = p.unpack != nil && len(page.Items) > 0 && page.Offset != at.Offset
	return page, err
}

// elements returns the messages of a response that become events.
func (p *plan) elements(response protoreflect.Message) []protoreflect.Message {
	switch found := p.unpack.get(response).Interface().(type) {
	case protoreflect.Message:
		return []protoreflect.Message{found}
	case protoreflect.List:
		elements := make([]protoreflect.Message, found.Len())
		for i := range elements {
			elements[i] = found.Get(i).Message()
		}
		return elements
	}
	return nil
}

func (p *plan) item(ctx context.Context, s scope) grpcpull.Item {
	event := feed.Event{EntityType: p.id, Type: "received", Metadata: map[string]string{
		"grpc.method":    p.fullName[1:],
		"grpc.partition": s.partition,
	}}
	if p.config.Fields.EntityID == "" {
		event.EntityID = sourcedb.EntityID()
	}
	var names Names
	var failure error
	for i, name := range names.all() {
		var err error
		*name, err = p.read(ctx, p.names[i], s)
		failure = cmp.Or(failure, err)
	}
	p.config.Defaults.apply(&event)
	names.apply(&event)
	key, keyErr := p.key(ctx, s)

	var jsonErr, binaryErr error
	if p.config.Format != "protobuf" {
		event.ContentType = "application/json"
		if event.Payload, jsonErr = p.json(ctx, s.element); jsonErr != nil {
			jsonErr = fmt.Errorf("the message has no JSON form, so it is kept as protobuf: %w", jsonErr)
		}
	}
	if p.config.Format == "protobuf" || jsonErr != nil {
		event.ContentType = "application/protobuf"
		event.Metadata["grpc.message_type"] = string(s.element.Descriptor().FullName())
		event.Payload, binaryErr = proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(s.element.Interface())
	}
	return grpcpull.Item{Event: event, Key: key, Err: cmp.Or(jsonErr, binaryErr, failure, keyErr)}
}

// key returns "" for a key that is unset. A plain proto3 field does not tell that from 0 or false.
func (p *plan) key(ctx context.Context, s scope) (string, error) {
	from := p.dedupKey
	if from == nil || from.unset(from.root(s)) {
		return "", nil
	}
	return p.read(ctx, from, s)
}

func (p *plan) json(ctx context.Context, m protoreflect.Message) (_ []byte, err error) {
	if !p.config.local() {
		m, err = p.newer.read(ctx, m)
	}
	if err != nil {
		return nil, err
	}
	return p.codec.marshal(ctx, m)
}

// root returns the message at which the pick's path starts.
func (p *pick) root(s scope) protoreflect.Message {
	if p.ofResponse {
		return s.response
	}
	return s.element
}

// read returns "" for no pick, and for a value that is absent.
func (p *plan) read(ctx context.Context, from *pick, s scope) (string, error) {
	switch {
	case from == nil:
		return "", nil
	case from.partition:
		return s.partition, nil
	case len(from.path) == 0:
		return p.codec.text(ctx, nil, protoreflect.ValueOfMessage(s.response))
	}
	return p.codec.text(ctx, from.last().target(), from.get(from.root(s)))
}
