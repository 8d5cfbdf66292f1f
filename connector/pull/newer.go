package pull

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// askAgainAfter paces the questions about a field that reflection does not explain, as when an older
// replica has answered.
const askAgainAfter = 5 * time.Second

// newer reads messages with the fields that their server has gained since the plan was made, which JSON
// would otherwise leave out. It is safe for concurrent use.
type newer struct {
	codec codec

	mu sync.Mutex
	// descriptor is nil until the server has been asked again.
	descriptor protoreflect.MessageDescriptor
	asked      map[string]time.Time // by unknownField
}

// read returns m as the server describes it. All its calls are for one type.
func (n *newer) read(ctx context.Context, m protoreflect.Message) (protoreflect.Message, error) {
	if unknownField(m) == "" {
		return m, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	known := decodeAs(n.descriptor, m)
	field := unknownField(known)
	if field == "" || time.Since(n.asked[field]) < askAgainAfter {
		return known, nil
	}
	found, err := n.codec.catalog.find(ctx, m.Descriptor().FullName())
	if err != nil {
		return nil, lookupError{err}
	}
	n.asked[field] = time.Now()
	n.descriptor, _ = found.(protoreflect.MessageDescriptor)
	n.codec.known.Clear()
	return decodeAs(n.descriptor, m), nil
}

// decodeAs returns m itself if there is no descriptor, or m does not fit it.
func decodeAs(descriptor protoreflect.MessageDescriptor, m protoreflect.Message) protoreflect.Message {
	if descriptor == nil {
		return m
	}
	decoded := dynamicpb.NewMessage(descriptor)
	data, err := proto.MarshalOptions{AllowPartial: true}.Marshal(m.Interface())
	if err == nil {
		err = proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, decoded)
	}
	if err != nil {
		return m
	}
	return decoded
}

// unknownField names a field in m, at any depth, that its descriptor lacks. It is "" if there is none.
func unknownField(m protoreflect.Message) (found string) {
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return fmt.Sprint(m.Descriptor().FullName(), " ", number)
	}
	visit := func(value protoreflect.Value) bool {
		if nested, ok := value.Interface().(protoreflect.Message); ok {
			found = unknownField(nested)
		}
		return found == ""
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, value protoreflect.Value) bool { return visit(value) })
		case field.IsList():
			for i := 0; i < value.List().Len() && found == ""; i++ {
				visit(value.List().Get(i))
			}
		default:
			visit(value)
		}
		return found == ""
	})
	return found
}
