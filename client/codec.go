package client

import (
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/podwire"
)

// A codec is gRPC's own, but encodes and decodes a spec that pods share only once.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	return c.CodecV2.Marshal(podwire.Pack(v.(proto.Message)))
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return podwire.Unmarshal(buffer.ReadOnlyData(), v.(proto.Message))
}
