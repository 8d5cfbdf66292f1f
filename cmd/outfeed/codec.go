package main

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// serverCodec spares subscribeEvents a walk over each message and a copy of it. Package api encodes
// an event itself, as the unknown fields of an empty message; one built in the usual way has an id.
type serverCodec struct{ encoding.CodecV2 }

func newServerCodec() serverCodec { return serverCodec{encoding.GetCodecV2(proto.Name)} }

func (c serverCodec) Marshal(v any) (mem.BufferSlice, error) {
	if e, ok := v.(*outfeedv1.EventResponse); ok && e.GetId() == 0 {
		return mem.BufferSlice{mem.SliceBuffer(e.ProtoReflect().GetUnknown())}, nil
	}
	return c.CodecV2.Marshal(v)
}
