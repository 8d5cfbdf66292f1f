// Package rawgrpc is a gRPC server that also sends messages which are encoded already.
//
// It is the binary's. A host's server may have another codec, or interceptors that read messages, and so
// needs real ones.
package rawgrpc

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// Message is the protobuf encoding of a response. A stream of a [Server] sends it as it is, and keeps it.
type Message []byte

// Server is a server whose streams take a *[Message] in place of a response.
type Server struct{ *grpc.Server }

// NewServer is [grpc.NewServer]. Give it no codec, and nothing that reads responses.
func NewServer(options ...grpc.ServerOption) Server {
	force := grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)})
	return Server{grpc.NewServer(append(options, force)...)}
}

type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	encoded, ok := v.(*Message)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	return mem.BufferSlice{mem.SliceBuffer(*encoded)}, nil
}
