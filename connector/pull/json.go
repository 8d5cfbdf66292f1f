package pull

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// codec is protobuf's JSON form, with the types inside an Any looked up in a catalog when first met.
type codec struct {
	catalog catalog
	known   *sync.Map // protoreflect.MessageType or nil, by full name
}

// lookupError means that the catalog could not be asked, which is no fault of the message.
type lookupError struct{ error }

func (e lookupError) Unwrap() error { return e.error }

// resolver serves one conversion. It keeps the catalog's error, of which protojson passes on only the text.
type resolver struct {
	*protoregistry.Types
	codec
	ctx context.Context
	err error
}

func (c codec) resolver(ctx context.Context) *resolver {
	return &resolver{Types: protoregistry.GlobalTypes, codec: c, ctx: ctx}
}

func (r *resolver) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	name := protoreflect.FullName(url[strings.LastIndex(url, "/")+1:])
	known, asked := r.known.Load(name)
	if !asked && name.IsValid() {
		found, err := r.catalog.find(r.ctx, name)
		if err != nil {
			r.err = lookupError{err}
			return nil, err
		}
		if message, ok := found.(protoreflect.MessageDescriptor); ok {
			known = dynamicpb.NewMessageType(message)
		}
		r.known.Store(name, known)
	}
	if message, ok := known.(protoreflect.MessageType); ok {
		return message, nil
	}
	return r.FindMessageByName(name)
}

// marshal gives the same bytes for the same message, which protojson alone does not promise.
func (c codec) marshal(ctx context.Context, m protoreflect.Message) ([]byte, error) {
	r := c.resolver(ctx)
	text, err := protojson.MarshalOptions{Resolver: r, EmitDefaultValues: true, AllowPartial: true}.Marshal(m.Interface())
	if r.err != nil {
		return nil, r.err
	} else if err != nil {
		return nil, err
	}
	compact := bytes.NewBuffer(make([]byte, 0, len(text)))
	err = json.Compact(compact, text)
	return compact.Bytes(), err
}

func (c codec) unmarshal(ctx context.Context, text []byte, m protoreflect.Message) error {
	r := c.resolver(ctx)
	err := protojson.UnmarshalOptions{Resolver: r}.Unmarshal(text, m.Interface())
	if r.err != nil {
		return r.err
	}
	return err
}
