package projector

import (
	"fmt"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// sortingCodec is protobuf with the keys of each map in order. Go would shuffle them, and a sidecar that
// makes an _id of a payload's object would name another document each time.
type sortingCodec struct{}

// Name leaves the content type at application/grpc.
func (sortingCodec) Name() string { return "" }

func (sortingCodec) Marshal(v any) (mem.BufferSlice, error) {
	message, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("cannot encode a %T", v)
	}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (sortingCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return encoding.GetCodecV2(grpcproto.Name).Unmarshal(data, v)
}
